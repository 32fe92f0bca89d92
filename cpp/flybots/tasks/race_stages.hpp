// What a racing drone observes, as pure functions.
#pragma once

#include "flybots/course/obstacle.hpp"
#include "flybots/physics/state.hpp"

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

/// Where a drone feels for things: where it would be after coasting for `horizon` seconds.
template <class S>
struct Feeler {
  static constexpr Role kRole = Role::kHeld;
  static constexpr double kReach = 6;  // scales

  S horizon;
  S per_scale;  // 1/m

  [[nodiscard]] Vec3<S> tip(const State<S>& state) const {
    return state.position + state.velocity * horizon;
  }

  /// Adds one thing's part of the obstacle field: (the way to it, 1), weighted by a bell. So the
  /// field is smooth, has no order of things to learn, and is zero in open air.
  void feel(const Vec3<S>& way, S counts, Vec4<S>& field) const {
    const Vec3<S> offset = way * per_scale;
    const S distance2 = offset.squaredNorm();
    const S weight = select(distance2 < kReach * kReach, counts * exp(-0.5 * distance2), S(0.0));
    field.template head<3>() += offset * weight;
    field[3] += weight;
  }
};

template <class S>
void feel_frame(const Feeler<S>& feeler, const Gate<S>& gate, S counts, const State<S>& state,
                Vec4<S>& field) {
  feeler.feel(gate.centre - feeler.tip(state), counts, field);
}

template <class S>
void feel_obstacle(const Feeler<S>& feeler, const Obstacle<S>& obstacle, const State<S>& state,
                   Vec4<S>& field) {
  feeler.feel(offset_to(obstacle, feeler.tip(state)), 1.0, field);
}

/// It leaves the field empty, for the next sum.
template <class S>
auto see_obstacles(const State<S>& state, Vec4<S>& field) {
  const auto row =
      in_a_row(state.attitude.toRotationMatrix().transpose() * field.template head<3>(),
               field.template tail<1>());
  field.setZero();
  return row;
}

template <class S>
std::array<S, 1> see_ground(S per_scale, const State<S>& state) {
  return {exp(-per_scale * max(state.position.z(), 0.0))};
}

}  // namespace flybots
