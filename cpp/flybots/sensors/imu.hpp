#pragma once

#include "flybots/api/options.hpp"
#include "flybots/simd/random.hpp"
#include "flybots/simd/real.hpp"

namespace flybots {

/// In the body frame.
struct Imu {
  Vec3<Real> gyro;           // rad/s
  Vec3<Real> accelerometer;  // specific force, m/s^2
};

/// White noise, and a bias for each episode. Both follow from the key, so nothing is stored.
class ImuErrors {
 public:
  ImuErrors(Options& options, double control_rate)
      : gyro_noise_(std::sqrt(control_rate) *
                    options.number("gyro_noise_density", 0, {0, 10},
                                   "density of the gyro's white noise, rad/s/sqrt(Hz)")),
        accelerometer_noise_(
            std::sqrt(control_rate) *
            options.number("accelerometer_noise_density", 0, {0, 100},
                           "density of the accelerometer's white noise, m/s^2/sqrt(Hz)")),
        gyro_bias_(options.number(
            "gyro_bias", 0, {0, 10},
            "standard deviation of the gyro's bias, drawn for each episode and axis, rad/s")),
        accelerometer_bias_(options.number("accelerometer_bias", 0, {0, 100},
                                           "standard deviation of the accelerometer's bias, drawn "
                                           "for each episode and axis, m/s^2")) {}

  [[nodiscard]] Imu added_to(Imu reading, const EpisodeKey<Real>& key, Word steps) const {
    const auto add = [&](Word draw, double gyro, double accelerometer) {
      if (gyro == 0 && accelerometer == 0) return;
      Random<Real> random(key, Stream::kImu, draw * 4U);
      reading.gyro += random.normal3() * Real(gyro);
      reading.accelerometer += random.normal3() * Real(accelerometer);
    };
    add(Word{}, gyro_bias_, accelerometer_bias_);
    add(steps + 1U, gyro_noise_, accelerometer_noise_);
    return reading;
  }

 private:
  double gyro_noise_;  // deviations
  double accelerometer_noise_;
  double gyro_bias_;
  double accelerometer_bias_;
};

}  // namespace flybots
