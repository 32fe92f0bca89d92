#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>

namespace flybots {

using Triple = std::array<double, 3>;

/// A flight controller's settings, under its firmware's own names.
using Tune = std::map<std::string, double>;

/// How many of a drone's randomised factors belong to the fields that every vehicle has, and how
/// many to the optional ones.
inline constexpr int kFactorCount = 5;
inline constexpr int kExtraFactorCount = 8;

struct Battery {
  int cells = 1;
  double capacity_ah = 1;
  double efficiency = 1;  // the rotors' shaft power over the power drawn
};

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

  // Optional, and off as they stand.
  std::array<double, 2> rotor_drag{};  // edgewise and axial, N / (rad/s) / (m/s)
  double translational_lift = 0;       // of each rotor, N / (m/s)^2
  Triple quadratic_drag{};             // body frame, N / (m/s)^2
  double rotor_inertia = 0;            // of each, kg m^2
  std::optional<double> motor_time_constant_down = {};
  double rotor_radius = 0;  // m
  std::optional<Battery> battery = {};
  std::optional<Triple> body = {};  // the sides of a box that collides in place of the sphere, m
  std::string controller = "ideal";
  Tune tune = {};  // where it differs from the firmware's defaults

  [[nodiscard]] bool has_airflow() const {
    return rotor_drag != std::array<double, 2>{} || translational_lift != 0 ||
           quadratic_drag != Triple{};
  }

  [[nodiscard]] double max_rotor_thrust() const {
    return thrust_coefficient * max_rotor_speed * max_rotor_speed;
  }
};

}  // namespace flybots
