// Whole flights through the public interface, on threads, with every effect switched on.
#include <gtest/gtest.h>

#include <stdexcept>

#include "fixtures.hpp"
#include "flybots/api/network.hpp"

namespace flybots::fixtures {
namespace {

constexpr std::size_t kDrones = 291;  // three pieces of work, the last block not full

OptionValues every_effect() {
  return {{"obs_noise", true},    {"randomize", 0.1},        {"gust_speed", 1.0},
          {"action_delay", 0.03}, {"action_smoothing", 0.7}, {"max_episode_steps", 20.0}};
}

std::vector<std::pair<std::string, OptionValues>> every_task() {
  std::vector<std::pair<std::string, OptionValues>> tasks;
  for (const TaskSummary& task : list_tasks()) tasks.emplace_back(task.name, every_effect());
  tasks.emplace_back("race", every_effect()).second.emplace("track", Track{});
  tasks.emplace_back("hover", every_effect()).second["action_mode"] = std::string("velocity");
  tasks.emplace_back("race", every_effect())
      .second.insert({{"history", 7.0}, {"observation_delay", 0.05}, {"observe_obstacles", true}});
  OptionValues& moving = tasks.emplace_back("race", every_effect()).second;
  Track cluttered = loop_track();
  cluttered.obstacles.push_back({ObstacleShape::kCylinder, {1, 2, 1}, 0, {0.1, 0.1, 1}});
  const std::vector<double> jitter{0.1, 0.1, 0.1};
  moving.erase("action_delay");
  moving.insert({{"track", cluttered},
                 {"gate_jitter", jitter},
                 {"obstacle_jitter", jitter},
                 {"sensor_range", 1.0},
                 {"guide_weight", 1.0},
                 {"observe_obstacles", true},
                 {"action_delay_range", std::vector{0.01, 0.05}}});
  tasks.emplace_back("hover", every_effect())
      .second.insert({{"obstacles", cluttered}, {"obstacle_jitter", jitter}});
  OptionValues crowded = tasks[tasks.size() - 2].second;
  for (int i = 0; i < 40; ++i)  // so many that they are searched
    cluttered.obstacles.push_back(
        {ObstacleShape::kSphere, {0.3 * i - 6, 3, 4}, 0, {0.1, 0.1, 0.1}});
  crowded["track"] = cluttered;
  tasks.emplace_back("race", crowded);
  for (const char* controller : {"betaflight", "crazyflie-pid", "crazyflie-mellinger"}) {
    OptionValues& real = tasks.emplace_back("race", every_effect()).second;
    Track posted = loop_track();
    posted.gates[0].stand = 0.1;
    Vehicle boxed = lopsided_vehicle();
    boxed.body = {0.3, 0.3, 0.1};
    real.insert({{"controller", std::string(controller)},
                 {"track", posted},
                 {"vehicle", boxed},
                 {"floor", true},
                 {"pose_dropout", 0.1},
                 {"centre_of_mass_jitter", 0.005},
                 {"gate_tilt_jitter_deg", 5.0}});
  }
  return tasks;
}

template <class T>
bool starts_with(const std::vector<T>& whole, const std::vector<T>& part) {
  return std::equal(part.begin(), part.end(), whole.begin());
}

void no_poll() {}

TEST(SimulatorApi, ThreadsAndBatchSizeChangeNoBit) {
  for (const auto& [task, options] : every_task()) {
    const Batch threaded(task, options, kDrones, 3);
    const Batch serial(task, options, kDrones, 1);
    const Batch few(task, options, 7, 1);
    for (unsigned step = 0; step < 30; ++step) {
      const std::vector<float> actions = uniform_floats(kDrones * kActionSize, 1.2F, step);
      for (const Batch* batch : {&threaded, &serial, &few}) batch->step(actions);
      ASSERT_TRUE(threaded.observation == serial.observation) << task;
      ASSERT_TRUE(threaded.reward == serial.reward) << task;
      ASSERT_TRUE(starts_with(threaded.final_observation, few.final_observation)) << task;
      ASSERT_TRUE(starts_with(threaded.reason, few.reason)) << task;
    }
  }
}

TEST(SimulatorApi, ASnapshotResumesTheFlight) {
  const std::vector<float> actions = uniform_floats(kDrones * kActionSize, 1, 0);
  for (const auto& [task, options] : every_task()) {
    const Batch original(task, options, kDrones, 3);
    const Batch copy(task, options, kDrones, 2);
    for (int step = 0; step < 13; ++step) original.step(actions, Autoreset::kNextStep);
    copy.restore(original.stored());
    for (int step = 0; step < 13; ++step) {
      original.step(actions, Autoreset::kNextStep);
      copy.step(actions, Autoreset::kNextStep);
    }
    EXPECT_TRUE(original.observation == copy.observation) << task;
    EXPECT_THROW(Batch(task, options, 3, 1).restore(copy.stored()), std::invalid_argument);
  }
}

TEST(SimulatorApi, FlyEqualsSteppingTheCascadedController) {
  const Batch inside("trajectory", every_effect(), kDrones, 3);
  const Batch outside("trajectory", every_effect(), kDrones, 3);
  const Episodes episodes = inside.sim->fly({}, no_poll);

  std::vector<float> actions(kDrones * kActionSize);
  std::vector<double> returns(kDrones);
  for (int step = 0; step < 20; ++step) {
    outside.sim->cascaded_actions(actions.data());
    outside.step(actions, Autoreset::kNever);
    for (std::size_t i = 0; i < kDrones; ++i) returns[i] += outside.reward[i];
  }
  EXPECT_EQ(episodes.reasons, outside.reason);
  const std::vector<Column>& columns = inside.sim->layout().columns;
  Worst worst;
  for (std::size_t i = 0; i < kDrones; ++i) {
    for (std::size_t j = 0; j < columns.size(); ++j) {
      if (columns[j].kind != Column::Kind::kReward) continue;
      returns[i] -= episodes.columns[i * columns.size() + j];
    }
    worst.add(returns[i]);
  }
  EXPECT_LT(worst.value, 1e-4);  // measured 4.3e-6
}

TEST(SimulatorApi, EachDroneFliesItsOwnPolicy) {
  constexpr std::size_t kPolicies = 3;  // 97 drones each, so some blocks hold two policies
  const Mlp shape = unscaled_mlp({31, 21, 4}, Activation::kTanh);
  const std::vector<float> all = uniform_floats(kPolicies * shape.parameter_count(), 0.1F, 0);
  const auto fly = [&](const float* parameters, std::size_t count) {
    return Batch("race", every_effect(), kDrones, 3)
        .sim->fly({&shape, parameters, count}, no_poll)
        .columns;
  };
  const std::vector<double> together = fly(all.data(), kPolicies);
  const std::size_t share = together.size() / kPolicies;
  for (std::size_t i = 0; i < kPolicies; ++i) {
    const std::vector<double> alone = fly(&all[i * shape.parameter_count()], 1);
    EXPECT_TRUE(std::equal(&alone[i * share], &alone[i * share] + share, &together[i * share]));
    EXPECT_FALSE(alone == together);
  }
}

TEST(SimulatorApi, CollectRecordsWhatSteppingWouldGive) {
  constexpr int kSteps = 25;
  constexpr std::size_t kWidth = 31;
  constexpr std::size_t kRows = kSteps * kDrones;
  const Mlp shape = unscaled_mlp({kWidth, 19, 4}, Activation::kRectifier);
  const std::vector<float> parameters = uniform_floats(shape.parameter_count(), 0.1F, 0);
  const std::array<float, kActionSize> deviation{0.1F, 0.2F, 0.3F, 0.4F};
  const Batch inside("race", every_effect(), kDrones, 3);
  std::vector<float> seen((kRows + kDrones) * kWidth);
  std::vector<float> finals(kRows * kWidth);
  std::vector<float> actions(kRows * kActionSize);
  std::vector<float> noise(actions.size());
  std::vector<float> rewards(kRows);
  std::vector<std::uint8_t> reasons(kRows);
  std::vector<double> terms(kDrones * inside.sim->layout().columns.size());
  inside.sim->collect({&shape, parameters.data(), 1}, deviation, kSteps,
                      {seen.data(), finals.data(), actions.data(), noise.data(), rewards.data(),
                       reasons.data(), terms.data()},
                      no_poll);

  std::vector<float> means(actions.size());
  make_network(shape, 3, false)
      ->forward(parameters.data(), seen.data(), nullptr, kRows, false, means.data());
  Worst worst;
  for (std::size_t i = 0; i < actions.size(); ++i) {
    worst.add(means[i] + deviation[i % 4] * noise[i] - actions[i]);
  }
  EXPECT_LT(worst.value, 2e-6);  // measured 1.5e-7

  const Batch outside("race", every_effect(), kDrones, 1);
  Worst drift;
  for (std::size_t row = 0; row < kRows; row += kDrones) {
    outside.sim->step(&actions[row * kActionSize], Autoreset::kSameStep, outside.output);
    ASSERT_TRUE(std::equal(outside.reason.begin(), outside.reason.end(), &reasons[row]));
    for (std::size_t i = 0; i < kDrones * kWidth; ++i) {
      drift.add(outside.observation[i] - seen[(row + kDrones) * kWidth + i]);
      drift.add(outside.reward[i / kWidth] - rewards[row + i / kWidth]);
      if (outside.truncated[i / kWidth]) {
        drift.add(outside.final_observation[i] - finals[row * kWidth + i]);
      }
    }
  }
  EXPECT_LT(drift.value,
            1e-5);  // `reference` steps on the action before it is rounded to float; measured 0
}

TEST(SimulatorApi, BpttGivesTheSameGradientOnAnyThreads) {
  for (const auto& [task, options] : every_task()) {
    if (task == "free") continue;
    const Batch threaded(task, options, 37, 3);
    const Batch serial(task, options, 37, 1);
    const Mlp shape =
        unscaled_mlp({size_of(serial.sim->layout().observation), 7, 4}, Activation::kRectifier);
    const std::vector<float> parameters = uniform_floats(shape.parameter_count(), 0.05F, 0);
    std::vector<float> first(parameters.size());
    std::vector<float> second(parameters.size());
    for (int horizon = 0; horizon < 2; ++horizon) {
      EXPECT_EQ(
          threaded.sim->policy_gradient(shape, parameters.data(), {.steps = 15}, first.data()),
          serial.sim->policy_gradient(shape, parameters.data(), {.steps = 15}, second.data()))
          << task;
      EXPECT_TRUE(first == second) << task;
      EXPECT_TRUE(std::ranges::any_of(first, [](float x) { return std::abs(x) > 1e-4; })) << task;
    }
  }
}

TEST(SimulatorApi, AnUnrolledFlightLeavesTheSimulatorAsItWas) {
  constexpr std::size_t kRows = 9 * kDrones;
  const std::vector<float> floats = uniform_floats(kRows * kActionSize, 1, 0);
  const std::vector<double> actions(floats.begin(), floats.end());
  const Batch batch("race", every_effect(), kDrones, 3);
  const Batch::Stored before = batch.stored();
  std::vector<double> positions(kRows * 3);
  const Unrolled flight = batch.sim->unroll(actions, {.position = positions.data()});
  std::vector<double> in_actions(actions.size());
  std::vector<double> in_factors(kDrones * (kFactorCount + kExtraFactorCount));
  batch.sim->backward(flight, {.position = positions.data()},
                      {in_actions.data(), {}, in_factors.data()});
  EXPECT_TRUE(batch.stored() == before);
  EXPECT_TRUE(std::ranges::all_of(in_actions, [](double x) { return std::isfinite(x); }));
  EXPECT_NE(in_actions[0], 0);
}

TEST(SimulatorApi, ADivergedDroneStaysFinite) {
  const std::vector<float> actions(kDrones * kActionSize);
  for (const auto& [task, options] : every_task()) {
    const Batch batch(task, options, kDrones, 3);
    std::vector<double> rates(kDrones * 3);
    rates[3 * 5] = rates[3 * 5 + 1] = 1e30;
    batch.sim->set_state({.body_rates = rates.data()}, nullptr);
    batch.step(actions, Autoreset::kNever);
    EXPECT_EQ(std::count(batch.reason.begin(), batch.reason.end(), kDiverged), 1) << task;
    EXPECT_EQ(batch.reason[5], kDiverged) << task;
    EXPECT_TRUE(std::all_of(batch.observation.begin(), batch.observation.end(),
                            [](float x) { return std::isfinite(x); }));
  }
}

TEST(SimulatorApi, BadInputThrowsAndChangesNothing) {
  EXPECT_THROW(Batch("hovre", {}, 1, 1), std::invalid_argument);
  EXPECT_THROW(Batch("hover", {{"gravty", 1.0}}, 1, 1), std::invalid_argument);
  EXPECT_THROW(Batch("hover", {{"gravity", true}}, 1, 1), std::invalid_argument);
  EXPECT_THROW(Batch("hover", {}, 0, 1), std::invalid_argument);
  EXPECT_THROW(make_simulator("hover", {}, {}), std::invalid_argument);

  const Batch batch("race", {}, kDrones, 3);
  const Batch::Stored before = batch.stored();
  std::vector<float> actions(kDrones * kActionSize);
  actions.back() = NAN;
  EXPECT_THROW(batch.step(actions), std::invalid_argument);
  EXPECT_TRUE(batch.stored() == before);
}

}  // namespace
}  // namespace flybots::fixtures
