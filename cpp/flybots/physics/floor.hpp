// A floor that a drone can stand on. It stops a gentle touch dead. It lets a hard one through,
// for the task to count as a crash.
#pragma once

#include "flybots/physics/airframe.hpp"
#include "flybots/physics/rotation.hpp"
#include "flybots/physics/state.hpp"

namespace flybots {

template <class S>
struct Floor {
  static constexpr Role kRole = Role::kConstant;
  static constexpr double kGap = 1e-4;  // over the height that counts as a crash, m

  S height;              // of a standing drone's centre, m
  S gentle_speed = 1.0;  // m/s
  S least_up = 0.5;      // the cosine of the steepest tilt in a gentle touch

  /// Level and still, with the same heading.
  [[nodiscard]] State<S> standing(const State<S>& above) const {
    State<S> state;
    state.position = {above.position.x(), above.position.y(), height};
    state.attitude = level_towards<S>(above.attitude * Vec3<S>::UnitX());
    return state;
  }
};

template <class S>
void rest_on_floor(const Constants<S>& constants, const Floor<S>& floor, State<S>& state) {
  const S depth = floor.height - (state.position.z() + state.remainder.z());
  if (const MaskOf<S> is_under = depth > 0.0; any(is_under)) {
    const S up = 1.0 - 2.0 * (square(state.attitude.x()) + square(state.attitude.y()));
    const MaskOf<S> rests = is_under && depth < floor.gentle_speed * constants.step * 2.0 &&
                            state.velocity.norm() < floor.gentle_speed && up >= floor.least_up;
    state.remainder.z() += select(rests, depth, S(0.0));
    state.velocity = select<S, 3>(rests, Vec3<S>::Zero(), state.velocity);
    state.body_rates = select<S, 3>(rests, Vec3<S>::Zero(), state.body_rates);
  }
}
FLYBOTS_DIFFERENTIATE(rest_on_floor);

}  // namespace flybots
