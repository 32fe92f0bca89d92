#pragma once

#include "flybots/autodiff/stage.hpp"
#include "flybots/simd/math.hpp"

namespace flybots {

template <class S>
struct State {
  Vec3<S> position = Vec3<S>::Zero();      // world frame, m
  Vec3<S> velocity = Vec3<S>::Zero();      // world frame, m/s
  Quat<S> attitude = Quat<S>::Identity();  // body to world
  Vec3<S> body_rates = Vec3<S>::Zero();    // body frame, rad/s
  Vec4<S> rotor_speeds = four_of<S>(0.0);  // rad/s
  /// The way flown that `position` has not taken up. Far from the origin, a float is too coarse
  /// for one step's worth.
  Vec3<S> remainder = Vec3<S>::Zero();
};

/// Force (N) and torque (N m) in the body frame.
template <class S>
struct Wrench {
  Vec3<S> force = Vec3<S>::Zero();
  Vec3<S> torque = Vec3<S>::Zero();
};

template <class S>
State<S> select(MaskOf<S> mask, const State<S>& yes, const State<S>& no) {
  return {select(mask, yes.position, no.position),
          select(mask, yes.velocity, no.velocity),
          Quat<S>(select(mask, yes.attitude.coeffs(), no.attitude.coeffs())),
          select(mask, yes.body_rates, no.body_rates),
          select(mask, yes.rotor_speeds, no.rotor_speeds),
          select(mask, yes.remainder, no.remainder)};
}

}  // namespace flybots
