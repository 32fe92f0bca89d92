// What tests and benchmarks share. It sees only the public interface.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <memory>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "flybots/api/simulator.hpp"

namespace flybots::fixtures {

/// No two arms, moments or drags are alike, so that a swapped index shows.
inline Vehicle lopsided_vehicle() {
  return {.mass = 0.9,
          .inertia = {0.0031, 0.0044, 0.0063},
          .rotor_positions =
              {{{0.11, -0.09, 0.01}, {-0.08, -0.12, 0}, {-0.10, 0.10, 0.02}, {0.09, 0.13, 0}}},
          .rotor_spins = {1, -1, 1, -1},
          .thrust_coefficient = 1.7e-6,
          .torque_per_thrust = 0.02,
          .max_rotor_speed = 2200,
          .motor_time_constant = 0.03,
          .drag = {0.2, 0.3, 0.45},
          .radius = 0.15,
          .max_body_rates = {12, 10, 4}};
}

inline Track loop_track() {
  return {{0, 0, 0.5},
          {{{0, 4, 1.5}, 0},
           {{6, 6, 2}, -1.3},
           {{9, 2, 1.2}, -2.6},
           {{6, -3, 1.8}, 2.2},
           {{1, -3, 1.5}, 1}}};
}

inline std::vector<float> uniform_floats(std::size_t count, float limit, unsigned seed) {
  std::mt19937 engine(seed);
  std::uniform_real_distribution<float> draw(-limit, limit);
  std::vector<float> values(count);
  for (float& value : values) value = draw(engine);
  return values;
}

inline Mlp unscaled_mlp(const std::vector<int>& sizes, Activation activation) {
  Mlp shape;
  shape.sizes = sizes;
  shape.activation = activation;
  shape.leak = 0.2F;
  shape.input_centre.assign(sizes[0], 0);
  shape.input_gain.assign(sizes[0], 1);
  shape.input_limit = 10;
  return shape;
}

/// The largest error so far. Unlike std::max, it keeps a NaN.
struct Worst {
  void add(double error) {
    if (std::isnan(error) || std::abs(error) > value) value = std::abs(error);
  }

  double value = 0;
};

/// A simulator, reset with the seeds 0, 1, ..., and arrays of exactly the size that it writes.
struct Batch {
  Batch(const std::string& task, OptionValues options, std::size_t size, int threads) {
    options.emplace("vehicle", lopsided_vehicle());
    if (task == "race") options.emplace("track", loop_track());
    sim = make_simulator(task, std::move(options), {size, threads});
    std::vector<std::uint64_t> seeds(size);
    std::iota(seeds.begin(), seeds.end(), 0);
    sim->reset(seeds.data(), nullptr);

    observation.resize(size * size_of(sim->layout().observation));
    final_observation = observation;
    reward.resize(size);
    reason.resize(size);
    terminated = std::make_unique<bool[]>(size);
    truncated = std::make_unique<bool[]>(size);
    output = {observation.data(), final_observation.data(), reward.data(),
              terminated.get(),   truncated.get(),          reason.data()};
    for (std::size_t i = 0; i < sim->layout().columns.size(); ++i) {
      if (sim->layout().columns[i].kind == Column::Kind::kCount) {
        output.columns.push_back(counts.emplace_back(size).data());
      } else if (sim->layout().columns[i].kind == Column::Kind::kFlag) {
        output.columns.push_back(flags.emplace_back(std::make_unique<bool[]>(size)).get());
      } else {
        output.columns.push_back(reals.emplace_back(size).data());
      }
    }
  }

  void step(const std::vector<float>& actions, Autoreset autoreset = Autoreset::kSameStep) const {
    sim->step(actions.data(), autoreset, output);
  }

  using Stored = std::map<std::string, std::vector<double>>;

  [[nodiscard]] Stored stored() const {
    Stored arrays;
    for (const StoredArray& array : sim->stored()) {
      arrays[array.name].resize(array.width * sim->size());
      sim->read(array.name, arrays[array.name].data());
    }
    return arrays;
  }

  void restore(const Stored& arrays) const { sim->restore({arrays.begin(), arrays.end()}); }

  std::unique_ptr<Simulator> sim;
  std::vector<float> observation;
  std::vector<float> final_observation;
  std::vector<float> reward;
  std::vector<std::uint8_t> reason;
  std::unique_ptr<bool[]> terminated;
  std::unique_ptr<bool[]> truncated;
  std::vector<std::vector<std::int32_t>> counts;
  std::vector<std::vector<float>> reals;
  std::vector<std::unique_ptr<bool[]>> flags;
  StepOutput output;
};

}  // namespace flybots::fixtures
