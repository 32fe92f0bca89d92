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

  /// The function's value here, with `scale` times the prior's standard deviation, clamped.
  [[nodiscard]] Vec3<S> sample(const RandomFunction<S>& function, const Prior& prior,
                               double scale) const {
    const auto [still, per_speed, per_rate, per_tilt] = prior.amplitude;
    const S amplitude = still + per_speed * speed + per_rate * rate + per_tilt * lean;
    return clamp_each<S, 3>(features(function) * (scale * amplitude), prior.limit);
  }

  S speed;  // m/s
  S rate;   // rad/s
  S lean;   // tilt, rad
  Features<S> features;
};

/// How far the state estimate is from the truth.
template <class S>
struct Drift {
  static constexpr Role kRole = Role::kHeld;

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
    drift = {at.sample(functions[0], kPositionPrior, scale),
             at.sample(functions[1], kVelocityPrior, scale),
             at.sample(functions[2], kAttitudePrior, scale)};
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
    wrench = {
        at.sample(functions[0], kForcePrior, scale) * S(vehicle.mass),
        at.sample(functions[1], kTorquePrior, scale).cwiseProduct(broadcast<S>(vehicle.inertia))};
  }
};

}  // namespace flybots
