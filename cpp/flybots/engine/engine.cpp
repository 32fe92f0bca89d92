// The Simulator: spreads a batch's blocks over threads, and moves numbers in and out of lanes.
#include <algorithm>
#include <bit>
#include <stdexcept>

#include "flybots/api/simulator.hpp"
#include "flybots/course/random_track.hpp"
#include "flybots/engine/fleet.hpp"
#include "flybots/engine/rollouts.hpp"
#include "flybots/lanes/rows.hpp"
#include "flybots/support/parallel.hpp"
#include "flybots/support/text.hpp"
#include "flybots/tasks/registry.hpp"

namespace flybots {
namespace {

/// Calls `visit(rows, columns)` for each part of the state that has an array.
template <class T, class DroneState, class Visit>
void for_each_part(const StateArrays<T>& arrays, DroneState& state, Visit visit) {
  if (arrays.position) visit(arrays.position, state.position);
  if (arrays.velocity) visit(arrays.velocity, state.velocity);
  if (arrays.quaternion) visit(arrays.quaternion, state.attitude.coeffs());
  if (arrays.body_rates) visit(arrays.body_rates, state.body_rates);
  if (arrays.rotor_speeds) visit(arrays.rotor_speeds, state.rotor_speeds);
}

void check_finite(const float* actions, std::size_t drones) {
  const auto is_bad = [](float x) {
    return (std::bit_cast<std::uint32_t>(x) & 0x7F800000U) == 0x7F800000U;
  };
  const std::span<const float> all(actions, drones * kActionSize);
  std::uint32_t found = 0;
  for (const float x : all) found |= is_bad(x) ? 1U : 0U;  // no early exit, so that it vectorises
  if (found == 0) return;
  const auto at = std::find_if(all.begin(), all.end(), is_bad) - all.begin();
  throw std::invalid_argument(text("actions must be finite; drone ", at / kActionSize, " has ",
                                   all[at], " at index ", at % kActionSize));
}

class Engine final : public Simulator {
 public:
  Engine(const Settings& settings, std::unique_ptr<Task> task, std::vector<Option> options,
         std::size_t size, int threads)
      : fleet_(settings, std::move(task), size),
        options_(std::move(options)),
        threads_(threads),
        is_large_(size * fleet_.storage().bytes_per_drone() > kCacheBytes) {}

  [[nodiscard]] std::size_t size() const override { return fleet_.size(); }
  [[nodiscard]] const Layout& layout() const override { return fleet_.layout(); }
  [[nodiscard]] const std::vector<Option>& options() const override { return options_; }

  void reset(const std::uint64_t* seeds, const bool* mask) override {
    for_each_block([&](std::size_t block) {
      const Mask who = chosen(block, mask);
      if (any(who)) fleet_.restart(block, who, seeds ? seeds + block * kWidth : nullptr);
    });
  }

  void observe(float* observation) override {
    for_each_block([&](std::size_t block) { write_observation(block, observation); });
  }

  void step(const float* actions, Autoreset autoreset, const StepOutput& output) override {
    check_finite(actions, size());
    for_each_block([&](std::size_t block) { step_block(block, actions, autoreset, output); });
  }

  void halt(const bool* mask) override {
    for_each_block([&](std::size_t block) { fleet_.halt(block, chosen(block, mask)); });
  }

  void get_state(const StateArrays<double>& state, bool estimated) override {
    for_each_block([&](std::size_t block) {
      const State<Real>& truth = fleet_[block].state;
      const State<Real> source = estimated ? fleet_.estimate(block, truth) : truth;
      for_each_part(state, source,
                    [&](double* rows, const auto& columns) { write(block, columns, rows); });
    });
  }

  void set_state(const StateArrays<const double>& state, const bool* mask) override {
    for_each_block([&](std::size_t block) {
      const Mask who = chosen(block, mask);
      if (!any(who)) return;
      State<Real> changed = fleet_[block].state;
      for_each_part(state, changed, [&](const double* rows, auto& columns) {
        for_each_lane(who, [&](int lane) {
          const double* row = rows + (block * kWidth + lane) * columns.size();
          for (int i = 0; i < columns.size(); ++i) set_lane(columns[i], lane, row[i]);
        });
      });
      fleet_.set_state(block, who, changed);
    });
  }

  void get_conditions(const ConditionArrays& conditions) override {
    for_each_block([&](std::size_t block) {
      const auto [factor, wind, wrench] = fleet_.conditions(block);
      write(block,
            std::array{factor.mass, factor.inertia, factor.thrust, factor.motor_lag, factor.drag},
            conditions.factors);
      write(block, wind, conditions.wind);
      write(block, wrench.force, conditions.force);
      write(block, wrench.torque, conditions.torque);
    });
  }

  void draw_uniform(std::size_t drone, std::uint32_t first, std::span<double> out) override {
    Random<double> random(key_of(drone), Stream::kUser, first);
    for (double& value : out) value = random.uniform(0, 1);
  }

  Track random_track(std::size_t drone) override { return flybots::random_track(key_of(drone)); }

  void cascaded_actions(float* actions) override {
    fleet_.check_has_goal();
    for_each_block(
        [&](std::size_t block) { write(block, fleet_.cascaded_action(block), actions); });
  }

  Episodes fly(const Policies& policies, const Poll& poll) override {
    return fly_episodes(fleet_, threads_, policies, poll);
  }

  void collect(const Policies& policies, const std::array<float, kActionSize>& deviation, int steps,
               const Experience& experience, const Poll& poll) override {
    collect_experience(fleet_, threads_, policies, deviation, steps, experience, poll);
  }

  [[nodiscard]] std::vector<std::byte> snapshot() const override {
    return fleet_.storage().snapshot();
  }

  void restore(std::span<const std::byte> snapshot) override { fleet_.storage().restore(snapshot); }

 private:
  /// Fewer drones than this step faster than another thread can join in.
  static constexpr std::size_t kDronesPerPiece = 128;

  /// A larger batch does not stay in a core's cache, and its many arrays defeat the CPU's own
  /// prefetching.
  static constexpr std::size_t kCacheBytes = std::size_t{2} << 20U;

  template <class Work>
  void for_each_block(const Work& work) {
    parallel_for(fleet_.blocks(), kDronesPerPiece / kWidth, threads_,
                 [&work](std::size_t begin, std::size_t end) {
                   for (std::size_t block = begin; block < end; ++block) work(block);
                 });
  }

  [[nodiscard]] EpisodeKey<double> key_of(std::size_t drone) const {
    if (drone >= size()) throw std::out_of_range(text("there is no drone ", drone));
    return fleet_[drone / kWidth].key.of_lane<double>(static_cast<int>(drone % kWidth));
  }

  [[nodiscard]] Mask chosen(std::size_t block, const bool* mask) const {
    if (mask == nullptr) return fleet_.occupied(block);
    std::uint32_t lanes = 0;
    for (int lane = 0; lane < fleet_.drones_in(block); ++lane) {
      if (mask[block * kWidth + lane]) lanes |= 1U << lane;
    }
    return mask_from<Real>(lanes);
  }

  template <class Columns, class T>
  void write(std::size_t block, const Columns& columns, T* rows) const {
    const int count = static_cast<int>(columns.size());
    for (int lane = 0; lane < fleet_.drones_in(block); ++lane) {
      store_row(columns.data(), count, lane, rows + (block * kWidth + lane) * count);
    }
  }

  void write_observation(std::size_t block, float* rows, float* copy = nullptr) const {
    const int count = fleet_.observation_size();
    const std::size_t first = block * kWidth * count;
    Observation observation;
    fleet_.observe(block, observation);
    store_rows(observation.data(), count, fleet_.drones_in(block), rows + first,
               copy != nullptr ? copy + first : nullptr);
  }

  void step_block(std::size_t block, const float* actions, Autoreset autoreset,
                  const StepOutput& output) {
    const std::size_t first = block * kWidth;
    const int drones = fleet_.drones_in(block);
    const Mask waiting = fleet_.ended(block);

    const bool look_ahead = is_large_ && block + 2 < fleet_.blocks();
    if (look_ahead) fleet_.storage().prefetch(block + 1);
    Score score;
    const Real reward =
        fleet_.step(block, load_rows4<Real>(actions + first * kActionSize, drones), score);
    if (autoreset == Autoreset::kNextStep && any(waiting)) {
      fleet_.restart(block, waiting);
      score.end(waiting, kFlying);
    }
    if (look_ahead) prefetch_arrays(first + kWidth, actions, output);
    write_score(block, reward, score, output);

    write_observation(block, output.observation, output.final_observation);
    if (const Mask ended = fleet_.ended(block); autoreset == Autoreset::kSameStep && any(ended)) {
      fleet_.restart(block, ended);
      write_observation(block, output.observation);
    }
  }

  void prefetch_arrays(std::size_t first, const float* actions, const StepOutput& output) const {
    const auto rows = [first](const float* array, std::size_t width) {
      if (array != nullptr) prefetch(array + first * width, kWidth * width * sizeof(float));
    };
    rows(actions, kActionSize);
    rows(output.observation, fleet_.observation_size());
    rows(output.final_observation, fleet_.observation_size());
    rows(output.reward, 1);
    for (const void* column : output.columns) rows(static_cast<const float*>(column), 1);
  }

  void write_score(std::size_t block, Real reward, const Score& score,
                   const StepOutput& output) const {
    const std::size_t first = block * kWidth;
    const int drones = fleet_.drones_in(block);
    store_column(reward, drones, output.reward + first);
    store_column(score.reason, drones, output.reason + first);
    std::fill_n(output.terminated + first, drones, false);
    std::fill_n(output.truncated + first, drones, false);
    for_each_lane(fleet_.ended(block), [&](int lane) {
      const bool truncates = layout().reasons[output.reason[first + lane]].truncates;
      (truncates ? output.truncated : output.terminated)[first + lane] = true;
    });
    for (std::size_t i = 0; i < layout().columns.size(); ++i) {
      if (layout().columns[i].kind == Column::Kind::kCount) {
        store_column(score.columns[i], drones,
                     static_cast<std::int32_t*>(output.columns[i]) + first);
      } else if (layout().columns[i].kind == Column::Kind::kFlag) {
        store_column(score.columns[i], drones, static_cast<bool*>(output.columns[i]) + first);
      } else {
        store_column(score.columns[i], drones, static_cast<float*>(output.columns[i]) + first);
      }
    }
  }

  Fleet fleet_;
  std::vector<Option> options_;
  int threads_;
  bool is_large_;
};

}  // namespace

std::vector<TaskSummary> list_tasks() {
  std::vector<TaskSummary> tasks;
  for (const TaskKind& kind : kTasks) {
    Options options;
    kind.create(options);
    [[maybe_unused]] const Settings settings(options, kind.defaults);
    tasks.push_back({kind.name, kind.description, options.declared()});
  }
  return tasks;
}

std::vector<Option> resolve_options(const std::string& task, OptionValues values) {
  return make_simulator(task, std::move(values), 1, 1)->options();
}

std::unique_ptr<Simulator> make_simulator(const std::string& task, OptionValues values,
                                          std::size_t size, int threads) {
  if (size < 1 || size > kMaxDrones) {
    throw std::invalid_argument(text("num_envs must be from 1 to ", kMaxDrones, "; got ", size));
  }
  std::vector<std::string> names;
  for (const TaskKind& kind : kTasks) {
    names.emplace_back(kind.name);
    if (task != kind.name) continue;
    Options options(std::move(values));
    std::unique_ptr<Task> created = kind.create(options);
    const Settings settings(options, kind.defaults);
    options.check_complete();
    return std::make_unique<Engine>(settings, std::move(created), options.declared(), size,
                                    threads);
  }
  throw std::invalid_argument(text("unknown task '", task, "'; choose from ", joined(names)));
}

}  // namespace flybots
