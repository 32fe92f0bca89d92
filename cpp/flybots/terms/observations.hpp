// Terms of an observation that is taken from the state.
#pragma once

#include "flybots/geometry/obstacle.hpp"
#include "flybots/physics/state.hpp"

namespace flybots {

inline constexpr const char* kRotationMeaning =
    "the matrix from the body frame to the world frame, row by row";
inline constexpr const char* kRatesMeaning = "body frame, rad/s";

template <class S>
auto see_pose(const State<S>& state) {
  return in_a_row(state.position, state.velocity, state.attitude.toRotationMatrix());
}
FLYBOTS_DIFFERENTIATE(see_pose);

template <class S>
auto see_body_rates(const State<S>& state) {
  return in_a_row(state.body_rates);
}
FLYBOTS_DIFFERENTIATE(see_body_rates);

template <class S>
auto see_action(const Vec4<S>& action) {
  return in_a_row(action);
}
FLYBOTS_DIFFERENTIATE(see_action);

template <class S>
struct Viewpoint {
  static constexpr Role kRole = Role::kStopGradient;

  Vec3<S> origin;
  Yaw<S> yaw;
};

/// Position, velocity and rotation.
template <class S>
auto see_pose_from(const Viewpoint<S>& from, const State<S>& state) {
  const Mat3<S> rotation = state.attitude.toRotationMatrix();
  Mat3<S> turned;
  for (int axis = 0; axis < 3; ++axis) turned.col(axis) = from.yaw.from_world(rotation.col(axis));
  return in_a_row(from.yaw.from_world(state.position - from.origin),
                  from.yaw.from_world(state.velocity), turned);
}
FLYBOTS_DIFFERENTIATE(see_pose_from);

template <class S>
auto see_corners(const Gate<S>& gate, const State<S>& state) {
  return in_a_row(
      corners_in_body<S>(gate, state.position, state.attitude.toRotationMatrix()).transpose());
}
FLYBOTS_DIFFERENTIATE(see_corners);

template <class S>
std::array<S, 1> see_ground(S per_scale, const State<S>& state) {
  return {exp(-per_scale * max(state.position.z(), 0.0))};
}
FLYBOTS_DIFFERENTIATE(see_ground);

}  // namespace flybots
