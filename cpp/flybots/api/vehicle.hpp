#pragma once

#include <array>

namespace flybots {

using Triple = std::array<double, 3>;

/// The default camera looks along body x, tilted up, and its image is square.
inline constexpr double kCameraTiltDeg = 30;
inline constexpr double kCameraFieldDeg = 90;

/// A quadrotor as its builder describes it. Body axes are forward, left, up.
struct Vehicle {
  double mass = 0;                          // kg
  Triple inertia{};                         // principal moments, kg m^2
  std::array<Triple, 4> rotor_positions{};  // body frame, m
  std::array<double, 4> rotor_spins{};      // +1 is counter-clockwise from above
  double thrust_coefficient = 0;            // N / (rad/s)^2
  double torque_per_thrust = 0;             // m
  double max_rotor_speed = 0;               // rad/s
  double motor_time_constant = 0;           // s; 0 is no lag
  Triple drag{};                            // body frame, N s/m
  double radius = 0;                        // of the collision sphere, m
  Triple max_body_rates{};                  // what an action of 1 commands, rad/s

  [[nodiscard]] double max_rotor_thrust() const {
    return thrust_coefficient * max_rotor_speed * max_rotor_speed;
  }
};

}  // namespace flybots
