// Random errors in what a drone senses and in how it flies: smooth functions of
// its speed, angular rate and tilt, drawn anew for each episode.
#pragma once

#include <array>
#include <span>

#include "flybots/api/vehicle.hpp"
#include "flybots/physics/random_function.hpp"
#include "flybots/physics/rotation.hpp"
#include "flybots/physics/state.hpp"

namespace flybots {

inline constexpr int kDriftFunctions = 3;  // of position, velocity and attitude
inline constexpr int kPriorFunctions = 5;  // and then those of force and torque

/// A state, as the residual models see it.
template <class S>
struct Regime {
  Vec4<S> values;  // speed (m/s), angular rate (rad/s), tilt (rad) and 0
  Vec3<S> scaled;  // in the length scales of the prior's kernel
};

template <class S>
void find_regime(const State<S>& state, Regime<S>& regime) {
  const S speed = state.velocity.norm();
  const S rate = state.body_rates.norm();
  const S lean = tilt(state.attitude);
  regime = {{speed, rate, lean, S(0.0)}, {speed * (1 / 5.0), rate * (1 / 3.0), lean * (1 / 0.8)}};
}
FLYBOTS_DIFFERENTIATE(find_regime);

/// The values of a drone's functions, each of unit variance.
template <class S>
using PriorSample = std::array<Vec3<S>, kPriorFunctions>;

template <class S, class Run>
void sample_prior(std::span<const RandomFunction<S>> functions, const Regime<S>& regime,
                  Vec3<S>* values, Run& run) {
  const auto evaluate = [&](const auto& wave, Vec3<S>* result) {
    const Features<S> features(wave);
    for (const RandomFunction<S>& function : functions) *result++ = features(function);
  };
  run_on_waves<S>(kFrequencies, regime.scaled.data(), {values, functions.size()}, evaluate, run);
}

/// With `scale` times the prior's standard deviation here, clamped.
template <class S>
Vec3<S> scaled_to(const Prior& prior, S scale, const Regime<S>& regime, const Vec3<S>& value) {
  const auto [still, per_speed, per_rate, per_tilt] = prior.amplitude;
  const Vec4<S>& at = regime.values;
  const S amplitude = still + per_speed * at[0] + per_rate * at[1] + per_tilt * at[2];
  return clamp_each<S, 3>(value * (scale * amplitude), prior.limit);
}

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
void scale_drift(S scale, const Regime<S>& regime, const PriorSample<S>& sample, Drift<S>& drift) {
  drift = {scaled_to(kPositionPrior, scale, regime, sample[0]),
           scaled_to(kVelocityPrior, scale, regime, sample[1]),
           scaled_to(kAttitudePrior, scale, regime, sample[2])};
}
FLYBOTS_DIFFERENTIATE(scale_drift);

/// The nominal vehicle's.
template <class S>
struct Inertia {
  static constexpr Role kRole = Role::kConstant;

  S mass;
  Vec3<S> moments;
};

template <class S>
void scale_wrench(S scale, const Inertia<S>& inertia, const Regime<S>& regime,
                  const PriorSample<S>& sample, Wrench<S>& wrench) {
  wrench = {scaled_to(kForcePrior, scale, regime, sample[3]) * inertia.mass,
            scaled_to(kTorquePrior, scale, regime, sample[4]).cwiseProduct(inertia.moments)};
}
FLYBOTS_DIFFERENTIATE(scale_wrench);

}  // namespace flybots
