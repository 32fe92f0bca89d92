// What a racing drone observes, as pure functions.
#pragma once

#include "flybots/course/obstacle.hpp"
#include "flybots/physics/state.hpp"
#include "flybots/tasks/feeler.hpp"

namespace flybots {

template <class S>
struct Viewpoint {
  static constexpr Role kRole = Role::kHeld;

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

template <class S>
auto see_corners(const Gate<S>& gate, const State<S>& state) {
  return in_a_row(
      corners_in_body<S>(gate, state.position, state.attitude.toRotationMatrix()).transpose());
}

template <class S>
std::array<S, 1> see_ground(S per_scale, const State<S>& state) {
  return {exp(-per_scale * max(state.position.z(), 0.0))};
}

}  // namespace flybots
