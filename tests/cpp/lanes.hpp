// Puts a different case in every lane, and reads each back as doubles.
#pragma once

#include <gtest/gtest.h>

#include <random>

#include "fixtures.hpp"
#include "flybots/physics/rotation.hpp"
#include "flybots/physics/state.hpp"

namespace flybots::fixtures {

class Sampler {
 public:
  Lane uniform(double low, double high) {
    Lane result = 0.0;
    std::uniform_real_distribution<double> draw(low, high);
    for (int lane = 0; lane < kLaneWidth; ++lane) set_lane(result, lane, draw(engine_));
    return result;
  }

  Vec3<Lane> vector(double limit) {
    return {uniform(-limit, limit), uniform(-limit, limit), uniform(-limit, limit)};
  }

  Vec4<Lane> four(double low, double high) {
    return {uniform(low, high), uniform(low, high), uniform(low, high), uniform(low, high)};
  }

  State<Lane> state() {
    return {vector(5), vector(8), unit(Quat<Lane>(four(-1, 1))), vector(8), four(600, 1800)};
  }

 private:
  std::mt19937 engine_{1};
};

template <int N>
Eigen::Matrix<double, N, 1> pick(const Eigen::Matrix<Lane, N, 1>& vector, int lane) {
  Eigen::Matrix<double, N, 1> result;
  for (int i = 0; i < N; ++i) result[i] = get_lane(vector[i], lane);
  return result;
}

inline State<double> pick(const State<Lane>& state, int lane) {
  return {pick(state.position, lane), pick(state.velocity, lane),
          Quat<double>(pick<4>(state.attitude.coeffs(), lane)), pick(state.body_rates, lane),
          pick(state.rotor_speeds, lane)};
}

inline bool is_set(LaneMask mask, int lane) { return ((bits(mask) >> lane) & 1U) != 0; }

}  // namespace flybots::fixtures
