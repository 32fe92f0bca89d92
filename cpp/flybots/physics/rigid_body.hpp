// The equations of motion and their integrator. docs/physics.md has the notation.
#pragma once

#include "flybots/physics/airframe.hpp"
#include "flybots/physics/rotation.hpp"
#include "flybots/physics/state.hpp"

namespace flybots {

/// What acts on a drone from outside, held through a control step.
template <class S>
struct Disturbance {
  static constexpr Role kRole = Role::kHeld;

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

template <class S>
Vec3<S> body_torque(const Constants<S>& constants, const Vec4<S>& thrusts, const Vec3<S>& outside) {
  return constants.levers * thrusts + outside;
}

/// What holds halfway through a physics step.
template <class S>
struct Midpoint {
  S thrust;  // of all rotors, N
  Vec3<S> body_rates;
};

/// The first part of `integrate`: the motors, and Euler's equations.
template <class S>
Midpoint<S> advance_rates(const Constants<S>& constants, const Airframe<S>& airframe,
                          const Vec4<S>& rotor_commands, const Disturbance<S>& outside,
                          State<S>& state) {
  const S half_step = 0.5 * constants.step;
  const Vec4<S> mid_lag = (state.rotor_speeds - rotor_commands) * airframe.motor_decay;
  const Vec4<S> thrusts = rotor_thrusts<S>(airframe, rotor_commands + mid_lag);
  state.rotor_speeds = rotor_commands + mid_lag * airframe.motor_decay;

  const Vec3<S> driven =
      state.body_rates + (airframe.inverse_inertia * half_step)
                             .cwiseProduct(body_torque(constants, thrusts, outside.wrench.torque));
  const Vec3<S> coupling = constants.coupling * half_step;
  const auto refined = [&](const Vec3<S>& guess) -> Vec3<S> {
    return driven + coupling.cwiseProduct(rate_products(guess));
  };
  Vec3<S> mid_rates = refined(refined(state.body_rates));
  // Two rounds are the explicit rule, which feeds a fast tumble. More approach the implicit one,
  // which keeps its energy.
  const MaskOf<S> is_fast = state.body_rates.squaredNorm() > constants.fast_spin2;
  if (any(is_fast)) [[unlikely]] {
    mid_rates = select(is_fast, refined(refined(refined(mid_rates))), mid_rates);
  }
  state.body_rates = mid_rates + (mid_rates - state.body_rates);
  return {thrusts.sum(), mid_rates};
}

/// The second part: attitude, velocity and position.
template <class S>
void advance_pose(const Constants<S>& constants, const Airframe<S>& airframe,
                  const Midpoint<S>& mid, const Disturbance<S>& outside, State<S>& state) {
  const S half_step = 0.5 * constants.step;
  const Quat<S> half_turn = small_rotation<S>(mid.body_rates * half_step);
  const Quat<S> mid_attitude = state.attitude * half_turn;
  // A unit quaternion's square is 2 w times itself, less 1. That spares the second product.
  state.attitude.coeffs() = mid_attitude.coeffs() * (2.0 * half_turn.w()) - state.attitude.coeffs();

  const Mat3<S> rotation = mid_attitude.toRotationMatrix();
  const S half_fall = constants.gravity * half_step;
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
  state.remainder += (state.velocity + half_change) * constants.step;
  state.velocity += half_change * S(2.0);
}

/// One physics step by the midpoint rule, which is of second order. The motor lag is solved
/// exactly, the attitude turns on the rotation group, and drag is implicit, so it cannot add
/// energy. Call `tidy` after a few of them.
template <class S>
void integrate(const Constants<S>& constants, const Airframe<S>& airframe,
               const Vec4<S>& rotor_commands, const Disturbance<S>& outside, State<S>& state) {
  const Midpoint<S> mid = advance_rates(constants, airframe, rotor_commands, outside, state);
  advance_pose(constants, airframe, mid, outside, state);
}

/// Moves the position by as much of the way flown as it can hold (Kahan's sum), and normalises the
/// attitude, whose length drifts by rounding.
template <class S>
void tidy(State<S>& state) {
  const Vec3<S> moved = state.position + state.remainder;
  state.remainder -= moved - state.position;
  state.position = moved;
  state.attitude = unit(state.attitude);
}

/// False for a state that is not finite, or that spins too fast for a physics step to follow.
template <class S>
MaskOf<S> is_sound(const Constants<S>& constants, const State<S>& state) {
  return state.body_rates.squaredNorm() < constants.wild_spin2 &&
         is_finite(state.position.squaredNorm() + state.velocity.squaredNorm() +
                   state.attitude.squaredNorm() + state.rotor_speeds.squaredNorm());
}

}  // namespace flybots
