#pragma once

#include <algorithm>

#include "flybots/physics/airframe.hpp"

namespace flybots {

/// The roll and pitch gain, 1/s, of a rate loop that runs every `period` seconds.
///
/// Against a first-order motor lag T, a gain of 0.66 / T gives a damping ratio of 0.62. The other
/// two limits keep the loop stable when the motors are faster than the loop itself.
inline double rate_gain(const Vehicle& vehicle, double period) {
  return std::min(0.66 / std::max(vehicle.motor_time_constant, 0.011), 0.5 / period);
}

/// Proportional control of the body rates, with the gyroscopic torque fed forward.
template <class S>
class RateLoop {
 public:
  RateLoop(const Vehicle& vehicle, double period)
      : moments_(gyroscopic_moments(vehicle).cast<S>()),
        stiffness_(
            broadcast<S>(vehicle.inertia).cwiseProduct(Vec3<S>(S(1.0), S(1.0), S(kYawShare))) *
            S(rate_gain(vehicle, period))) {}

  [[nodiscard]] Vec3<S> torque(const Vec3<S>& wanted, const Vec3<S>& rates) const {
    return stiffness_.cwiseProduct(wanted - rates) - moments_.cwiseProduct(rate_products(rates));
  }

 private:
  static constexpr double kYawShare = 0.4;  // rotors have far less authority in yaw

  Vec3<S> moments_;
  Vec3<S> stiffness_;  // N m per rad/s
};

}  // namespace flybots
