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
  return Vec3<S>(outside.x(), outside.y(), outside.z() + thrust) -
         airframe.drag.cwiseProduct(airspeed);
}

template <class S>
Vec3<S> body_torque(const Constants<S>& constants, const Vec4<S>& thrusts, const Vec3<S>& outside) {
  const auto of = [&](int rotor) { return constants.levers.col(rotor) * thrusts[rotor]; };
  return (outside + of(0) + of(1)) + (of(2) + of(3));
}

/// The first part of a physics step: the motors. Returns their speeds halfway.
template <class S>
Vec4<S> lag_rotors(const Vec4<S>& commands, const Vec4<S>& decays, Vec4<S>& speeds) {
  const Vec4<S> halfway = commands + (speeds - commands).cwiseProduct(decays);
  speeds = commands + (halfway - commands).cwiseProduct(decays);
  return halfway;
}

/// The second part: Euler's equations. Returns the body rates halfway.
template <class S>
Vec3<S> advance_rates(const Constants<S>& constants, const Airframe<S>& airframe,
                      const Vec3<S>& torque, State<S>& state) {
  const Vec3<S> driven = state.body_rates + airframe.half_twist.cwiseProduct(torque);
  const auto refined = [&](const Vec3<S>& guess) -> Vec3<S> {
    return driven + constants.half_coupling.cwiseProduct(rate_products(guess));
  };
  Vec3<S> mid_rates = refined(refined(state.body_rates));
  // Two rounds are the explicit rule, which feeds a fast tumble. More approach the implicit one,
  // which keeps its energy.
  const MaskOf<S> is_fast = state.body_rates.squaredNorm() > constants.fast_spin2;
  if (any(is_fast)) [[unlikely]] {
    mid_rates = select(is_fast, refined(refined(refined(mid_rates))), mid_rates);
  }
  state.body_rates = mid_rates + (mid_rates - state.body_rates);
  return mid_rates;
}

/// The third part. Returns the attitude halfway.
template <class S>
Quat<S> advance_attitude(const Constants<S>& constants, const Vec3<S>& mid_rates, State<S>& state) {
  const Quat<S> half_turn = constants.half_turn(mid_rates);
  Quat<S> mid_attitude = state.attitude * half_turn;
  // A unit quaternion's square is 2 w times itself, less 1. That spares the second product.
  state.attitude.coeffs() = mid_attitude.coeffs() * (2.0 * half_turn.w()) - state.attitude.coeffs();
  return mid_attitude;
}

/// The airspeed that a drone would have halfway if it fell freely, in the body frame.
template <class S>
Vec3<S> falling_airspeed(const Constants<S>& constants, const Mat3<S>& rotation,
                         const Vec3<S>& wind, const State<S>& state) {
  Vec3<S> airspeed = state.velocity - wind;
  airspeed.z() -= constants.half_fall;
  return rotation.transpose() * airspeed;
}

/// The last part, from the attitude halfway and the speed that the body force adds in half a step.
template <class S>
void advance_position(const Constants<S>& constants, const Mat3<S>& rotation, const Vec3<S>& kick,
                      State<S>& state) {
  Vec3<S> half_change = rotation * kick;
  half_change.z() -= constants.half_fall;
  const Vec3<S> mid_velocity = state.velocity + half_change;
  state.remainder += mid_velocity * constants.step;
  state.velocity = mid_velocity + half_change;
}

/// What the first half of a physics step hands to the second.
template <class S>
struct Midpoint {
  Vec3<S> body_rates;
  S thrust;
};

/// `spin` and then `travel` are one physics step by the midpoint rule, which is of second order.
/// This half moves the rotor speeds, whose lag is solved exactly, and the body rates.
template <class S>
void spin(const Constants<S>& constants, const Airframe<S>& airframe, const Vec4<S>& rotor_commands,
          const Disturbance<S>& outside, State<S>& state, Midpoint<S>& mid) {
  const Vec4<S> thrusts = rotor_thrusts(
      airframe,
      lag_rotors<S>(rotor_commands, four_of<S>(airframe.motor_decay), state.rotor_speeds));
  mid.body_rates = advance_rates(constants, airframe,
                                 body_torque(constants, thrusts, outside.wrench.torque), state);
  mid.thrust = thrusts.sum();
}
FLYBOTS_DIFFERENTIATE(spin);

/// The end of `travel`, from the attitude and the thrust halfway.
template <class S>
void translate(const Constants<S>& constants, const Airframe<S>& airframe, const Quat<S>& attitude,
               S thrust, const Disturbance<S>& outside, State<S>& state) {
  const Mat3<S> rotation = attitude.toRotationMatrix();
  const Vec3<S> airspeed = falling_airspeed(constants, rotation, outside.wind, state);
  const Vec3<S> force = body_force(airframe, thrust, airspeed, outside.wrench.force);
  advance_position<S>(constants, rotation, force.cwiseProduct(airframe.damped_kick), state);
}

/// This half moves the rest of the state, none of which `spin` reads. The attitude turns on the
/// rotation group, and drag is implicit, so it cannot add energy. Call `tidy` after a few of them.
template <class S>
void travel(const Constants<S>& constants, const Airframe<S>& airframe, const Midpoint<S>& mid,
            const Disturbance<S>& outside, State<S>& state) {
  translate(constants, airframe, advance_attitude(constants, mid.body_rates, state), mid.thrust,
            outside, state);
}
FLYBOTS_DIFFERENTIATE(travel);

/// Moves the position by as much of the way flown as it can hold (Kahan's sum), and normalises the
/// attitude, whose length drifts by rounding.
template <class S>
void tidy(State<S>& state) {
  const Vec3<S> moved = state.position + state.remainder;
  state.remainder -= moved - state.position;
  state.position = moved;
  state.attitude = unit(state.attitude);
}
FLYBOTS_DIFFERENTIATE(tidy);

/// False for a state that is not finite, or that spins too fast for a physics step to follow.
template <class S>
MaskOf<S> is_sound(const Constants<S>& constants, const State<S>& state) {
  return state.body_rates.squaredNorm() < constants.wild_spin2 &&
         is_finite(state.position.squaredNorm() + state.velocity.squaredNorm() +
                   state.attitude.squaredNorm() + state.rotor_speeds.squaredNorm());
}

}  // namespace flybots
