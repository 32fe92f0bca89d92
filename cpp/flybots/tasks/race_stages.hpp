// What a racing drone observes, as pure functions.
#pragma once

#include "flybots/course/gate.hpp"
#include "flybots/physics/state.hpp"

namespace flybots {

/// Position, velocity and rotation, from the centre of `axes` and turned as it is.
template <class S>
auto see_pose_from(const Gate<S>& axes, const State<S>& state) {
  const Mat3<S> rotation = state.attitude.toRotationMatrix();
  Mat3<S> turned;
  for (int axis = 0; axis < 3; ++axis) turned.col(axis) = axes.from_world(rotation.col(axis));
  return in_a_row(axes.from_world(state.position - axes.centre), axes.from_world(state.velocity),
                  turned);
}

template <class S>
auto see_corners(const Gate<S>& gate, const State<S>& state) {
  return in_a_row(
      corners_in_body<S>(gate, state.position, state.attitude.toRotationMatrix()).transpose());
}

/// Adds one frame's part of the obstacle field: (the way to its centre, 1) from where the drone
/// would be after coasting for `horizon` seconds, weighted by a bell of 1 m deviation. So the field
/// is smooth, has no order of gates to learn, and is zero in open air.
template <class S>
void add_obstacle(const Gate<S>& gate, S counts, S horizon, const State<S>& state, Vec4<S>& field) {
  const Vec3<S> offset = gate.centre - (state.position + state.velocity * horizon);
  const S distance2 = offset.squaredNorm();
  const S weight = select(distance2 < 36.0, counts * exp(-0.5 * distance2), S(0.0));
  field.template head<3>() += offset * weight;
  field[3] += weight;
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
std::array<S, 1> see_ground(const State<S>& state) {
  return {exp(-max(state.position.z(), 0.0))};
}

}  // namespace flybots
