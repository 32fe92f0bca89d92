// The equations of motion and their integrator. docs/physics.md has the notation.
#pragma once

#include "flybots/physics/airframe.hpp"
#include "flybots/physics/rotation.hpp"
#include "flybots/physics/state.hpp"

namespace flybots {

/// What acts on a drone from outside, held through a control step.
template <class S>
struct Disturbance {
  Vec3<S> wind = Vec3<S>::Zero();  // world frame, m/s
  Wrench<S> wrench;
};

template <class S>
Vec4<S> rotor_thrusts(const Airframe<S>& airframe, const Vec4<S>& speeds) {
  return speeds.cwiseProduct(speeds) * airframe.thrust_coefficient;
}

/// Every force but gravity, in the body frame. `airspeed` is in the body frame too.
template <class S>
Vec3<S> body_force(const Airframe<S>& airframe, S thrust, const Vec3<S>& airspeed,
                   const Vec3<S>& outside) {
  Vec3<S> force = outside - airframe.drag.cwiseProduct(airspeed);
  force.z() += thrust;
  return force;
}

/// Euler's equations.
template <class S>
Vec3<S> angular_acceleration(const Airframe<S>& airframe, const Vec3<S>& rates,
                             const Vec3<S>& torque) {
  return airframe.inverse_inertia.cwiseProduct(torque) +
         airframe.coupling.cwiseProduct(rate_products(rates));
}

/// What holds halfway through a physics step.
template <class S>
struct Midpoint {
  S thrust;  // of all rotors, N
  Vec3<S> body_rates;
};

/// The first part of `integrate`: rotor speeds and body rates, which do not depend on the rest.
template <class S>
Midpoint<S> advance_rates(const World<S>& world, const Airframe<S>& airframe,
                          const Vec4<S>& rotor_commands, const Disturbance<S>& outside,
                          State<S>& state) {
  const S half_step = 0.5 * world.step;

  const Vec4<S> mid_lag = (state.rotor_speeds - rotor_commands) * airframe.motor_decay;
  const Vec4<S> thrusts = rotor_thrusts<S>(airframe, rotor_commands + mid_lag);
  state.rotor_speeds = rotor_commands + mid_lag * airframe.motor_decay;

  const Vec3<S> torque = world.levers * thrusts + outside.wrench.torque;
  const Vec3<S> rates_guess =
      state.body_rates + angular_acceleration(airframe, state.body_rates, torque) * half_step;
  const Vec3<S> half_gain = angular_acceleration(airframe, rates_guess, torque) * half_step;
  const Vec3<S> mid_rates = state.body_rates + half_gain;
  state.body_rates = mid_rates + half_gain;
  return {thrusts.sum(), mid_rates};
}

/// The second part: attitude, velocity and position.
template <class S>
void advance_pose(const World<S>& world, const Airframe<S>& airframe, const Midpoint<S>& mid,
                  const Disturbance<S>& outside, State<S>& state) {
  const S half_step = 0.5 * world.step;
  const Quat<S> half_turn = small_rotation<S>(mid.body_rates * half_step);
  const Quat<S> mid_attitude = state.attitude * half_turn;
  state.attitude = mid_attitude * half_turn;

  const Mat3<S> rotation = mid_attitude.toRotationMatrix();
  const S half_fall = world.gravity * half_step;
  const S half_kick = airframe.inverse_mass * half_step;
  Vec3<S> coasting = state.velocity;
  coasting.z() -= half_fall;
  Vec3<S> airspeed =
      rotation.transpose() * (coasting - outside.wind) + outside.wrench.force * half_kick;
  airspeed.z() += mid.thrust * half_kick;
  airspeed = airspeed.cwiseProduct(airframe.drag_decay);

  const Vec3<S> force = body_force(airframe, mid.thrust, airspeed, outside.wrench.force);
  Vec3<S> half_change = rotation * (force * half_kick);
  half_change.z() -= half_fall;
  state.position += (state.velocity + half_change) * world.step;
  state.velocity += half_change * S(2.0);
}

/// One physics step by the midpoint rule, which is of second order. The motor lag is solved
/// exactly, the attitude turns on the rotation group, and drag is implicit, so it cannot add
/// energy. The attitude's length drifts by rounding: normalise it once in a few steps.
template <class S>
void integrate(const World<S>& world, const Airframe<S>& airframe, const Vec4<S>& rotor_commands,
               const Disturbance<S>& outside, State<S>& state) {
  const Midpoint<S> mid = advance_rates(world, airframe, rotor_commands, outside, state);
  advance_pose(world, airframe, mid, outside, state);
}

}  // namespace flybots
