// The geometry of one gate, against the straight path of one control step.
#pragma once

#include <array>

#include "flybots/api/track.hpp"
#include "flybots/autodiff/stage.hpp"
#include "flybots/geometry/rays.hpp"
#include "flybots/physics/rotation.hpp"

namespace flybots {

/// Lengths are in m.
template <class S>
struct Gate {
  static constexpr Role kRole = Role::kStopGradient;

  Vec3<S> centre;
  S reach;        // of its frame from the centre; 0 if it has none, or an earlier gate has it
  Vec3<S> right;  // as seen flying through
  Vec3<S> normal;
  Vec3<S> up;
  Yaw<S> yaw;
  S half_width;  // of the opening
  S half_height;
  S radius;  // above 0 for a frameless waypoint
  S is_round;
  S frame_width;  // of the bars
  S frame_depth;
  S frame_index;  // of the first gate at this place

  [[nodiscard]] MaskOf<S> is_solid() const { return reach > 0.0; }
  /// Its reach, as seen from above.
  [[nodiscard]] S spread() const { return reach; }
  [[nodiscard]] S half_size() const { return min(half_width, half_height); }
  /// How far from its centre a drone of this radius may pass.
  [[nodiscard]] S clearance(S drone_radius) const {
    return select(radius > 0.0, radius, half_size() - drone_radius);
  }

  /// A world vector as (right, forward, up).
  [[nodiscard]] Vec3<S> from_world(const Vec3<S>& v) const {
    return {right.dot(v), normal.dot(v), up.dot(v)};
  }
  [[nodiscard]] Vec3<S> to_world(const Vec3<S>& v) const {
    return right * v.x() + normal * v.y() + up * v.z();
  }

  /// How far a point in those axes is beyond the sides, and beyond the top or bottom, of the
  /// opening. A round one is all side.
  [[nodiscard]] std::array<S, 2> beyond_opening(const Vec3<S>& local) const {
    S across = abs(local.x());
    if (const MaskOf<S> round = is_round > 0.0; any(round))
      across = select(round, sqrt(square(local.x()) + square(local.z())), across);
    return {across - half_width, abs(local.z()) * (1.0 - is_round) - half_height};
  }
};

/// `index` is its own place in the track.
template <class S>
Gate<S> make_gate(const TrackGate& gate, int index, double frame_width, double frame_depth) {
  const Eigen::Vector3d level_right(std::cos(gate.yaw), std::sin(gate.yaw), 0);
  const Eigen::Vector3d normal(-level_right.y() * std::cos(gate.pitch),
                               level_right.x() * std::cos(gate.pitch), std::sin(gate.pitch));
  const Eigen::Vector3d right =
      level_right * std::cos(gate.roll) - level_right.cross(normal) * std::sin(gate.roll);
  const double bar = gate.frame_width.value_or(frame_width);
  const bool is_solid = gate.radius == 0 && gate.frame_index.value_or(index) == index;
  return {broadcast<S>(gate.position),
          is_solid ? std::hypot(gate.width / 2 + bar, gate.height / 2 + bar, frame_depth / 2) : 0,
          right.cast<S>(),
          normal.cast<S>(),
          right.cross(normal).cast<S>(),
          {level_right.x(), level_right.y()},
          gate.width / 2,
          gate.height / 2,
          gate.radius,
          gate.is_round ? 1.0 : 0.0,
          bar,
          frame_depth,
          static_cast<double>(gate.frame_index.value_or(index))};
}

template <class S>
struct Pass {
  MaskOf<S> passed;
  S fraction;  // of the path, at the moment of passing
};

template <class S>
Pass<S> find_pass(const Gate<S>& gate, const Vec3<S>& from, const Vec3<S>& to) {
  const Vec3<S> start = from - gate.centre;
  const Vec3<S> path = to - from;
  const S before = gate.normal.dot(start);
  const S after = gate.normal.dot(to - gate.centre);

  S at_plane = 0.0;
  MaskOf<S> through = before <= 0.0 && after > 0.0;
  if (any(through)) {
    at_plane = select(through, -before / max(after - before, 1e-20), at_plane);
    const auto [beside, above] = gate.beyond_opening(gate.from_world(start + path * at_plane));
    through = through && max(beside, above) <= 0.0;
  }
  const MaskOf<S> is_waypoint = gate.radius > 0.0;
  if (!any(is_waypoint)) return {through, at_plane};

  const Stretch<S> inside = in_ball(start, path, gate.radius).within({0.0, 1.0});
  return {(is_waypoint && inside.enters <= inside.leaves) || (!is_waypoint && through),
          select(is_waypoint, inside.enters, at_plane)};
}

/// Whether a step crosses its plane, or comes nearest to a waypoint, within `widest` of its centre.
template <class S>
MaskOf<S> goes_by(const Gate<S>& gate, const Vec3<S>& from, const Vec3<S>& to, S widest) {
  const Vec3<S> before = from - gate.centre;
  const Vec3<S> after = to - gate.centre;
  const Vec3<S> path = after - before;
  const MaskOf<S> is_waypoint = gate.radius > 0.0;
  const MaskOf<S> crosses = before.dot(gate.normal) <= 0.0 && after.dot(gate.normal) > 0.0;
  const MaskOf<S> is_nearest = abs(before.dot(path)) < path.squaredNorm();
  return ((is_waypoint && is_nearest) || (!is_waypoint && crosses)) && after.norm() < widest;
}

/// False only if all of its frame is further from the point than `reach`. It is quick.
template <class S>
MaskOf<S> may_be_within(const Gate<S>& gate, const Vec3<S>& point, S reach) {
  const Vec3<S> offset = point - gate.centre;
  return offset.squaredNorm() <= square(gate.reach + reach) &&
         abs(gate.normal.dot(offset)) <= reach + 0.5 * gate.frame_depth;
}

template <class S>
S distance_to(const Gate<S>& gate, const Vec3<S>& point) {
  const Vec3<S> local = gate.from_world(point - gate.centre);
  const auto [beside, above] = gate.beyond_opening(local);
  return sqrt(square(min(max(beside, above), 0.0)) + square(max(beside - gate.frame_width, 0.0)) +
              square(max(above - gate.frame_width, 0.0)) +
              square(max(abs(local.y()) - 0.5 * gate.frame_depth, 0.0)));
}

/// How far a ray gets before the frame, in lengths of `direction`, up to `far`.
template <class S>
S ray_to(const Gate<S>& gate, const Vec3<S>& origin, const Vec3<S>& direction, S far) {
  const Vec3<S> from = gate.from_world(origin - gate.centre);
  const Vec3<S> way = gate.from_world(direction);
  const auto in_outline = [&](S wider) {
    const Stretch<S> oblong = in_slab(from.x(), way.x(), gate.half_width + wider)
                                  .within(in_slab(from.z(), way.z(), gate.half_height + wider));
    if (!any(gate.is_round > 0.0)) return oblong;
    const Stretch<S> round =
        in_ball<S, 2>({from.x(), from.z()}, {way.x(), way.z()}, gate.half_width + wider);
    return select(gate.is_round > 0.0, round, oblong);
  };
  Stretch<S> solid = in_outline(gate.frame_width)
                         .within(in_slab<S>(from.y(), way.y(), 0.5 * gate.frame_depth))
                         .within({0.0, far});
  const Stretch<S> hole = in_outline(0.0);
  solid.enters =
      select(hole.enters < solid.enters && solid.enters < hole.leaves, hole.leaves, solid.enters);
  return solid.entry_or(far);
}

/// The opening's corners from a drone, in its body frame: top-right, top-left, bottom-left and
/// bottom-right, as seen flying through.
template <class S>
Eigen::Matrix<S, 3, 4> corners_in_body(const Gate<S>& gate, const Vec3<S>& position,
                                       const Mat3<S>& rotation) {
  const Vec3<S> centre = rotation.transpose() * (gate.centre - position);
  const Vec3<S> right = rotation.transpose() * (gate.right * gate.half_width);
  const Vec3<S> up = rotation.transpose() * (gate.up * gate.half_height);
  Eigen::Matrix<S, 3, 4> corners;
  corners.col(0) = centre + right + up;
  corners.col(1) = centre - right + up;
  corners.col(2) = centre - right - up;
  corners.col(3) = centre + right - up;
  return corners;
}

}  // namespace flybots
