// Parts of an observation that several tasks have.
#pragma once

#include "flybots/physics/state.hpp"

namespace flybots {

inline constexpr const char* kRotationMeaning =
    "the matrix from the body frame to the world frame, row by row";
inline constexpr const char* kRatesMeaning = "body frame, rad/s";

template <class S>
auto see_pose(const State<S>& state) {
  return in_a_row(state.position, state.velocity, state.attitude.toRotationMatrix());
}

template <class S>
auto see_body_rates(const State<S>& state) {
  return in_a_row(state.body_rates);
}

template <class S>
auto see_action(const Vec4<S>& action) {
  return in_a_row(action);
}

}  // namespace flybots
