// The parameters that the physics reads. They may differ from drone to drone.
#pragma once

#include "flybots/api/vehicle.hpp"
#include "flybots/autodiff/stage.hpp"
#include "flybots/physics/rotation.hpp"

namespace flybots {

/// How one drone differs from its nominal vehicle, as factors.
template <class S>
struct Variation {
  S mass = 1.0;
  S inertia = 1.0;
  S thrust = 1.0;
  S motor_lag = 1.0;
  S drag = 1.0;

  [[nodiscard]] Eigen::Matrix<S, kFactorCount, 1> as_vector() const {
    return {mass, inertia, thrust, motor_lag, drag};
  }
};

/// Rotor thrusts to collective thrust and the three body torques.
inline Eigen::Matrix4d allocation_matrix(const Vehicle& vehicle) {
  Eigen::Matrix4d matrix;
  for (int rotor = 0; rotor < 4; ++rotor) {
    const Triple& position = vehicle.rotor_positions[rotor];
    matrix.col(rotor) << 1, position[1], -position[0],
        -vehicle.rotor_spins[rotor] * vehicle.torque_per_thrust;
  }
  return matrix;
}

/// About principal axes, -w x (I w) is these moments times `rate_products(w)`, axis by axis.
inline Eigen::Vector3d gyroscopic_moments(const Vehicle& vehicle) {
  const auto [x, y, z] = vehicle.inertia;
  return {y - z, z - x, x - y};
}

template <class S>
Vec3<S> rate_products(const Vec3<S>& w) {
  return {w.y() * w.z(), w.z() * w.x(), w.x() * w.y()};
}

/// What every drone of a batch shares: the world, and the vehicle as its builder describes it.
template <class S>
struct Constants {
  static constexpr Role kRole = Role::kConstant;

  Constants(const Vehicle& vehicle, double physics_step, double gravity_strength)
      : step(physics_step),
        half_step(physics_step / 2),
        half_fall(gravity_strength * physics_step / 2),
        half_turn(physics_step / 2),
        fast_spin2(square(0.15 / physics_step)),
        wild_spin2(square(kPi / physics_step)),
        levers(allocation_matrix(vehicle).bottomRows<3>().cast<S>()),
        half_coupling((gyroscopic_moments(vehicle) * (physics_step / 2))
                          .cwiseQuotient(broadcast<double>(vehicle.inertia))
                          .cast<S>()),
        mass(vehicle.mass),
        inertia(broadcast<S>(vehicle.inertia)),
        thrust_coefficient(vehicle.thrust_coefficient),
        motor_time_constant(vehicle.motor_time_constant),
        drag(broadcast<S>(vehicle.drag)) {}

  S step;  // of the physics, s
  S half_step;
  S half_fall;                    // the speed that gravity adds in that, m/s
  SmallRotation<S> half_turn;     // and what body rates do
  S fast_spin2;                   // (rad/s)^2 beyond which a step takes more care
  S wild_spin2;                   // and beyond which it cannot follow
  Eigen::Matrix<S, 3, 4> levers;  // rotor thrusts to body torque, m
  Vec3<S> half_coupling;          // `gyroscopic_moments` over the inertia, times half a step
  S mass;
  Vec3<S> inertia;
  S thrust_coefficient;
  S motor_time_constant;
  Vec3<S> drag;
};

/// One drone's parameters, in the form that a physics step needs them.
template <class S>
struct Airframe {
  S inverse_mass;
  S half_kick;         // the speed that a newton adds in half a step
  Vec3<S> half_twist;  // and the rate that a newton metre does
  S thrust_coefficient;
  S motor_decay;  // the share of a rotor's speed error that is left after half a step
  Vec3<S> drag;
  Vec3<S> drag_decay;   // what drag leaves of the airspeed after half a step, implicitly
  Vec3<S> damped_kick;  // that times `half_kick`
};

template <class S>
S motor_decay(const Constants<S>& constants, S lag) {
  return exp(-constants.half_step / max(lag, 1e-12));
}

template <class S>
void build_airframe(const Constants<S>& nominal, const Variation<S>& factor,
                    Airframe<S>& airframe) {
  airframe.inverse_mass = 1.0 / (nominal.mass * factor.mass);
  airframe.half_kick = airframe.inverse_mass * nominal.half_step;
  airframe.half_twist = (nominal.inertia * factor.inertia).cwiseInverse() * nominal.half_step;
  airframe.thrust_coefficient = nominal.thrust_coefficient * factor.thrust;
  airframe.motor_decay = motor_decay<S>(nominal, nominal.motor_time_constant * factor.motor_lag);
  airframe.drag = nominal.drag * factor.drag;
  airframe.drag_decay = (Vec3<S>::Ones() + airframe.drag * airframe.half_kick).cwiseInverse();
  airframe.damped_kick = airframe.drag_decay * airframe.half_kick;
}
FLYBOTS_DIFFERENTIATE(build_airframe);

}  // namespace flybots
