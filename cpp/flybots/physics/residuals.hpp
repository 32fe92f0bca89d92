// Random errors in what a drone senses and in how it flies: smooth functions of
// its speed, angular rate and tilt, drawn anew for each episode.
#pragma once

#include <array>

#include "flybots/api/vehicle.hpp"
#include "flybots/physics/random_function.hpp"
#include "flybots/physics/rotation.hpp"
#include "flybots/physics/state.hpp"

namespace flybots {

/// A state, as the residual models see it.
template <class S>
struct Regime {
  static constexpr double kSpeedScale = 5;  // the kernel's length scales
  static constexpr double kRateScale = 3;
  static constexpr double kTiltScale = 0.8;

  explicit Regime(const State<S>& state)
      : speed(state.velocity.norm()),
        rate(state.body_rates.norm()),
        lean(tilt(state.attitude)),
        features(
            Vec3<S>(speed * (1 / kSpeedScale), rate * (1 / kRateScale), lean * (1 / kTiltScale))) {}

  /// The function's value here, with standard deviation `amplitude`, clamped.
  [[nodiscard]] Vec3<S> sample(const RandomFunction<S>& function, S amplitude, S limit) const {
    return clamp_each<S, 3>(features(function) * amplitude, limit);
  }

  S speed;  // m/s
  S rate;   // rad/s
  S lean;   // tilt, rad
  Features<S> features;
};

/// How far the state estimate is from the truth.
template <class S>
struct Drift {
  Vec3<S> position;  // world frame, m
  Vec3<S> velocity;  // world frame, m/s
  Vec3<S> attitude;  // a rotation vector in the body frame, rad

  [[nodiscard]] State<S> applied_to(State<S> state) const {
    state.position += position;
    state.velocity += velocity;
    state.attitude = state.attitude * small_rotation(attitude);
    return state;
  }
};

template <class S>
struct ObservationResidual {
  std::array<RandomFunction<S>, 3> functions;
  Drift<S> drift;  // at the present state

  void draw(const EpisodeKey<S>& key, int lane) {
    for (int i = 0; i < 3; ++i) functions[i].draw(key, lane, i);
  }

  void update(const Regime<S>& at, double scale) {
    drift = {at.sample(functions[0], scale * (0.015 + 0.006 * at.speed + 0.002 * at.rate), 0.15),
             at.sample(functions[1], scale * (0.04 + 0.01 * at.speed + 0.003 * at.rate), 0.5),
             at.sample(functions[2], scale * (0.004 + 0.002 * at.rate + 0.001 * at.lean), 0.15)};
  }
};

template <class S>
struct DynamicsResidual {
  std::array<RandomFunction<S>, 2> functions;
  Wrench<S> wrench;  // at the present state

  void draw(const EpisodeKey<S>& key, int lane) {
    for (int i = 0; i < 2; ++i) functions[i].draw(key, lane, 3 + i);
  }

  void update(const Regime<S>& at, double scale, const Vehicle& vehicle) {
    wrench = {at.sample(functions[0], scale * (0.1 + 0.06 * at.speed + 0.02 * at.rate), 3.0) *
                  S(vehicle.mass),
              at.sample(functions[1], scale * (0.5 + 0.3 * at.speed + 0.2 * at.rate), 10.0)
                  .cwiseProduct(broadcast<S>(vehicle.inertia))};
  }
};

}  // namespace flybots
