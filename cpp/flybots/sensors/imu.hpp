#pragma once

#include "flybots/api/options.hpp"
#include "flybots/lanes/random.hpp"
#include "flybots/lanes/real.hpp"
#include "flybots/physics/rigid_body.hpp"

namespace flybots {

/// What an IMU reads beside its drone's state. All but the wind are in the body frame.
template <class S>
struct ImuInputs {
  static constexpr Role kRole = Role::kHeld;

  Vec3<S> wind;
  Vec3<S> other_force;  // than thrust and linear drag
  Vec3<S> gyro_error = Vec3<S>::Zero();
  Vec3<S> accelerometer_error = Vec3<S>::Zero();
};

/// Body rates, and specific force.
template <class S>
auto see_imu(const Airframe<S>& airframe, const ImuInputs<S>& inputs, const State<S>& state) {
  const Vec3<S> force = force_on(airframe, state, inputs.wind, inputs.other_force);
  return in_a_row(state.body_rates + inputs.gyro_error,
                  force * airframe.inverse_mass + inputs.accelerometer_error);
}

/// White noise, and a bias for each episode. Both follow from the key, so nothing is stored.
class ImuErrors {
 public:
  ImuErrors(Options& options, double control_rate)
      : gyro_noise_(std::sqrt(control_rate) *
                    options.number("gyro_noise_density", 0, {0, 10}, "rad/s per root Hz")),
        accelerometer_noise_(std::sqrt(control_rate) * options.number("accelerometer_noise_density",
                                                                      0, {0, 100},
                                                                      "m/s^2 per root Hz")),
        gyro_bias_(options.number("gyro_bias", 0, {0, 10},
                                  "deviation of each episode's bias on each axis, rad/s")),
        accelerometer_bias_(options.number("accelerometer_bias", 0, {0, 100}, "the same, m/s^2")) {}

  [[nodiscard]] ImuInputs<Real> added_to(ImuInputs<Real> inputs, const EpisodeKey<Real>& key,
                                         Word steps) const {
    const auto add = [&](Word draw, double gyro, double accelerometer) {
      if (gyro == 0 && accelerometer == 0) return;
      Random<Real> random(key, Stream::kImu, draw * 4U);
      inputs.gyro_error += random.normal3() * Real(gyro);
      inputs.accelerometer_error += random.normal3() * Real(accelerometer);
    };
    add(Word{}, gyro_bias_, accelerometer_bias_);
    add(steps + 1U, gyro_noise_, accelerometer_noise_);
    return inputs;
  }

 private:
  double gyro_noise_;  // deviations
  double accelerometer_noise_;
  double gyro_bias_;
  double accelerometer_bias_;
};

}  // namespace flybots
