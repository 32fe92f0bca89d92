// The parameters that the physics reads. They may differ from drone to drone.
#pragma once

#include "flybots/api/vehicle.hpp"
#include "flybots/lanes/math.hpp"

namespace flybots {

/// How one drone differs from its nominal vehicle, as factors.
template <class S>
struct Variation {
  S mass = 1.0;
  S inertia = 1.0;
  S thrust = 1.0;
  S motor_lag = 1.0;
  S drag = 1.0;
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

/// What every drone of a batch shares.
template <class S>
struct World {
  S step;                         // of the physics, s
  S gravity;                      // m/s^2
  Eigen::Matrix<S, 3, 4> levers;  // rotor thrusts to body torque, m

  World(const Vehicle& vehicle, double physics_step, double gravity_strength)
      : step(physics_step),
        gravity(gravity_strength),
        levers(allocation_matrix(vehicle).bottomRows<3>().cast<S>()) {}
};

/// One drone's parameters, in the form that a physics step of one length needs them.
template <class S>
struct Airframe {
  S inverse_mass;
  Vec3<S> inverse_inertia;
  Vec3<S> coupling;  // `gyroscopic_moments` over the inertia
  S thrust_coefficient;
  S motor_decay;  // the share of a rotor's speed error that is left after half a step
  Vec3<S> drag;
  Vec3<S> drag_decay;  // what drag leaves of the airspeed after half a step, implicitly

  Airframe() = default;

  Airframe(const Vehicle& vehicle, const Variation<S>& factor, S step)
      : inverse_mass(1.0 / (vehicle.mass * factor.mass)),
        inverse_inertia((broadcast<S>(vehicle.inertia) * factor.inertia).cwiseInverse()),
        coupling(gyroscopic_moments(vehicle)
                     .cwiseQuotient(broadcast<double>(vehicle.inertia))
                     .cast<S>()),
        thrust_coefficient(vehicle.thrust_coefficient * factor.thrust),
        motor_decay(exp(-0.5 * step / max(vehicle.motor_time_constant * factor.motor_lag, 1e-12))),
        drag(broadcast<S>(vehicle.drag) * factor.drag),
        drag_decay((Vec3<S>::Ones() + drag * (0.5 * step * inverse_mass)).cwiseInverse()) {}
};

}  // namespace flybots
