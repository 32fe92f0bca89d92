#pragma once

#include <algorithm>

#include "flybots/physics/airframe.hpp"

namespace flybots {

/// The roll and pitch gain, 1/s, of a rate loop that runs every `period` seconds.
///
/// Against a first-order motor lag T, a gain of 0.66 / T gives a damping ratio of 0.62. The other
/// two limits keep the loop stable when the motors are faster than the loop itself.
inline double rate_gain(const Vehicle& vehicle, double period) {
  const double up = vehicle.motor_time_constant;
  const double lag = (up + vehicle.motor_time_constant_down.value_or(up)) / 2;
  return std::min(0.66 / std::max(lag, 0.011), 0.5 / period);
}

/// The yaw gain over that one. Rotors have far less authority in yaw, and the torque that spins
/// them up acts at once: one period of it must not undo more than the error.
inline double yaw_share(const Vehicle& vehicle, double period) {
  constexpr double kUsual = 0.4;
  const double slow_rotor = vehicle.max_rotor_speed / 4;
  const double lead = vehicle.rotor_inertia / (2 * vehicle.torque_per_thrust *
                                               vehicle.thrust_coefficient * slow_rotor);  // s
  const double up = vehicle.motor_time_constant;
  const double lag = std::min(up, vehicle.motor_time_constant_down.value_or(up));
  const double undone = rate_gain(vehicle, period) * lead * period / std::max(lag, period);
  return undone * kUsual > 1 ? 1 / undone : kUsual;
}

/// Proportional control of the body rates, with the gyroscopic torque fed forward.
template <class S>
class RateLoop {
 public:
  RateLoop(const Vehicle& vehicle, double period)
      : moments_(gyroscopic_moments(vehicle).cast<S>()),
        stiffness_(broadcast<S>(vehicle.inertia)
                       .cwiseProduct(Vec3<S>(S(1.0), S(1.0), S(yaw_share(vehicle, period)))) *
                   S(rate_gain(vehicle, period))) {}

  [[nodiscard]] Vec3<S> torque(const Vec3<S>& wanted, const Vec3<S>& rates, S gain = 1.0) const {
    return (stiffness_ * gain).cwiseProduct(wanted - rates) -
           moments_.cwiseProduct(rate_products(rates));
  }

 private:
  Vec3<S> moments_;
  Vec3<S> stiffness_;  // N m per rad/s
};

}  // namespace flybots
