// The parameters of a vehicle's optional fields, as `airframe.hpp` has those of the others.
#pragma once

#include <algorithm>

#include "flybots/physics/airframe.hpp"

namespace flybots {

inline constexpr double kFullCellVolts = 4.12;
inline constexpr double kCellEnergy = 3.7 * 3.6;  // kJ for each Ah, at the nominal 3.7 V
inline constexpr double kCellLag = 3.3;           // s, of its polarisation

template <class S>
struct ExtraFactors {
  S rotor_drag = 1.0;
  S translational_lift = 1.0;
  S quadratic_drag = 1.0;
  S rotor_inertia = 1.0;
  S motor_lag_down = 1.0;
  S rotor_radius = 1.0;
  S capacity = 1.0;
  S charge = 1.0;  // at the episode's start

  [[nodiscard]] Eigen::Matrix<S, kExtraFactorCount, 1> as_vector() const {
    return {rotor_drag,     translational_lift, quadratic_drag, rotor_inertia,
            motor_lag_down, rotor_radius,       capacity,       charge};
  }
};

template <class S>
struct AirCoefficients {
  AirCoefficients() = default;
  explicit AirCoefficients(const Vehicle& vehicle)
      : edgewise_drag(vehicle.rotor_drag[0]),
        axial_drag(vehicle.rotor_drag[1]),
        lift(vehicle.translational_lift),
        frame_drag(broadcast<S>(vehicle.quadratic_drag)),
        top_airspeed(1e30) {}

  S edgewise_drag;
  S axial_drag;
  S lift;
  Vec3<S> frame_drag;
  S top_airspeed;  // beyond it, the frame's drag grows only in proportion
};

/// From the centre of mass, in the body frame.
template <class S>
using Hubs = std::array<Vec3<S>, 4>;

template <class S>
Hubs<S> hubs_of(const Vehicle& vehicle) {
  Hubs<S> hubs;
  for (int i = 0; i < 4; ++i) hubs[i] = broadcast<S>(vehicle.rotor_positions[i]);
  return hubs;
}

/// The most that rotor drag can damp any motion, 1/s.
inline double most_rotor_damping(const Vehicle& vehicle) {
  double mobility = 0;  // of the four hubs, 1/kg
  for (const Vec3<double>& hub : hubs_of<double>(vehicle)) {
    mobility += 1 / vehicle.mass + hub.squaredNorm() / std::ranges::min(vehicle.inertia);
  }
  return std::ranges::max(vehicle.rotor_drag) * vehicle.max_rotor_speed * mobility;
}

template <class S>
struct ExtraConstants {
  static constexpr Role kRole = Role::kConstant;

  ExtraConstants(const Vehicle& vehicle, double physics_step)
      : hubs(hubs_of<S>(vehicle)),
        spins(broadcast<S>(vehicle.rotor_spins)),
        air(vehicle),
        rotor_damping(most_rotor_damping(vehicle)),
        frame_damping(2 * std::ranges::max(vehicle.quadratic_drag) / vehicle.mass),
        rotor_inertia(vehicle.rotor_inertia),
        inverse_step(1 / physics_step),
        own_lag_down(vehicle.motor_time_constant_down.value_or(0)),
        shared_lag(vehicle.motor_time_constant_down ? 0 : vehicle.motor_time_constant),
        rotor_radius(vehicle.rotor_radius),
        speed_per_volt(vehicle.max_rotor_speed / kFullCellVolts),
        cell_settling(-std::expm1(-physics_step / kCellLag)) {
    if (const auto& battery = vehicle.battery) {
      cell_load =
          vehicle.torque_per_thrust / (battery->efficiency * battery->cells * battery->capacity_ah);
    }
  }

  Hubs<S> hubs;
  Vec4<S> spins;
  AirCoefficients<S> air;
  S rotor_damping;  // at most, 1/s
  S frame_damping;  // the same for each m/s
  S rotor_inertia;
  S inverse_step;
  S own_lag_down;  // s. A vehicle has this or the next, and the other is 0
  S shared_lag;
  S rotor_radius;
  S ground = 0.0;     // its height, m
  S speed_per_volt;   // the top rotor speed over a cell's voltage
  S cell_settling;    // the share of the way that the polarisation goes in a step
  S cell_load = 0.0;  // W for each cell and Ah, over the sum of thrust times rotor speed
};

/// One drone's.
template <class S>
struct Extras {
  AirCoefficients<S> air;
  S rotor_inertia;
  S motor_decay_down;  // as `Airframe::motor_decay`
  S rotor_radius;
  S cell_load;
  S spent_before;  // the episode, kJ for each cell and Ah
};

template <class S>
void build_extras(const Constants<S>& constants, const ExtraConstants<S>& nominal,
                  const Variation<S>& usual, const ExtraFactors<S>& factor, Extras<S>& extras) {
  // Each drag is cut to what takes half of a motion in one step. More could overshoot, and so add
  // energy.
  const S rotor_stiffness = 2.0 * constants.step * nominal.rotor_damping * factor.rotor_drag /
                            min(usual.mass, usual.inertia);
  const S frame_stiffness =
      2.0 * constants.step * nominal.frame_damping * factor.quadratic_drag / usual.mass;
  const S rotor_drag = factor.rotor_drag / max(S(1.0), rotor_stiffness);
  extras.air.top_airspeed = 1.0 / max(S(1e-12), frame_stiffness);
  extras.air.edgewise_drag = nominal.air.edgewise_drag * rotor_drag;
  extras.air.axial_drag = nominal.air.axial_drag * rotor_drag;
  extras.air.lift = nominal.air.lift * factor.translational_lift;
  extras.air.frame_drag = nominal.air.frame_drag * factor.quadratic_drag;
  extras.rotor_inertia = nominal.rotor_inertia * factor.rotor_inertia;
  extras.motor_decay_down = motor_decay<S>(constants, nominal.own_lag_down * factor.motor_lag_down +
                                                          nominal.shared_lag * usual.motor_lag);
  extras.rotor_radius = nominal.rotor_radius * factor.rotor_radius;
  extras.cell_load = nominal.cell_load / factor.capacity;
  extras.spent_before = (1.0 - factor.charge) * kCellEnergy;
}
FLYBOTS_DIFFERENTIATE(build_extras);

}  // namespace flybots
