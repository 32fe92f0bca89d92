// The geometry of one gate, against the straight path of one control step.
#pragma once

#include <array>

#include "flybots/lanes/math.hpp"
#include "flybots/lanes/stage.hpp"

namespace flybots {

template <class S>
struct Gate {
  static constexpr Role kRole = Role::kHeld;

  Vec3<S> centre;
  Vec3<S> normal;  // the way through
  S cos_yaw;       // its right, seen flying through, is (cos yaw, sin yaw, 0)
  S sin_yaw;
  S half_size;  // of the opening
  S radius;     // above 0 for a frameless waypoint

  [[nodiscard]] Vec3<S> right() const { return {cos_yaw, sin_yaw, S(0.0)}; }
  [[nodiscard]] Vec3<S> up() const { return right().cross(normal); }

  /// A world vector as (right, forward, up) about the vertical. For a framed gate, which stands
  /// upright, that is the gate's own frame.
  [[nodiscard]] Vec3<S> from_world(const Vec3<S>& v) const {
    return {cos_yaw * v.x() + sin_yaw * v.y(), cos_yaw * v.y() - sin_yaw * v.x(), v.z()};
  }

  [[nodiscard]] Vec3<S> to_world(const Vec3<S>& v) const {
    return {cos_yaw * v.x() - sin_yaw * v.y(), cos_yaw * v.y() + sin_yaw * v.x(), v.z()};
  }
};

template <class S>
Gate<S> select(MaskOf<S> mask, const Gate<S>& yes, const Gate<S>& no) {
  return {select(mask, yes.centre, no.centre),       select(mask, yes.normal, no.normal),
          select(mask, yes.cos_yaw, no.cos_yaw),     select(mask, yes.sin_yaw, no.sin_yaw),
          select(mask, yes.half_size, no.half_size), select(mask, yes.radius, no.radius)};
}

/// The bars around an opening, m.
struct Frame {
  double width;
  double depth;
};

template <class S>
struct Pass {
  MaskOf<S> passed;
  S fraction;  // of the path, at the moment of passing
};

template <class S>
Pass<S> find_pass(const Gate<S>& gate, const Vec3<S>& from, const Vec3<S>& to) {
  const Vec3<S> start = gate.from_world(from - gate.centre);
  const Vec3<S> end = gate.from_world(to - gate.centre);
  const Vec3<S> path = end - start;

  const S at_plane = -start.y() / max(path.y(), 1e-20);
  const Vec3<S> crossing = start + path * at_plane;
  const MaskOf<S> through = start.y() <= 0.0 && end.y() > 0.0 &&
                            max(abs(crossing.x()), abs(crossing.z())) <= gate.half_size;
  const MaskOf<S> is_waypoint = gate.radius > 0.0;
  if (!any(is_waypoint)) return {through, at_plane};

  const S length2 = max(path.squaredNorm(), 1e-20);
  const S closest = -start.dot(path) / length2;
  const auto slack = [&](S at) { return square(gate.radius) - (start + path * at).squaredNorm(); };
  const MaskOf<S> reached = slack(clamp(closest, 0.0, 1.0)) >= 0.0;
  const S at_sphere = max(closest - sqrt(max(slack(closest), 0.0) / length2), 0.0);
  return {(is_waypoint && reached) || (!is_waypoint && through),
          select(is_waypoint, at_sphere, at_plane)};
}

template <class S>
S distance_to_frame(const Gate<S>& gate, S width, S depth, const Vec3<S>& point) {
  const Vec3<S> local =
      gate.from_world(point - gate.centre).unaryExpr([](const S& x) { return abs(x); });
  const S outer = gate.half_size + width;
  const S inside = max(gate.half_size - max(local.x(), local.z()), 0.0);
  return sqrt(square(inside) + square(max(local.x() - outer, 0.0)) +
              square(max(local.z() - outer, 0.0)) + square(max(local.y() - 0.5 * depth, 0.0)));
}

/// The least squared distance from a segment to a box centred on the origin. The distance along
/// the segment is convex, so bisecting on its slope finds the least.
template <class S>
S distance2_to_box(const Vec3<S>& start, const Vec3<S>& path, const Vec3<S>& half_extent) {
  const auto gap = [&](S at) {
    const Vec3<S> point = start + path * at;
    return Vec3<S>(point.binaryExpr(
        half_extent, [](const S& x, const S& half) { return x - clamp(x, -half, half); }));
  };
  S at = 0.5;
  double stride = 0.25;
  for (int halving = 0; halving < 14; ++halving, stride /= 2) {
    at += select(gap(at).dot(path) > 0.0, S(-stride), S(stride));
  }
  return gap(at).squaredNorm();
}

/// Calls `visit(point, half extent)` for each of a frame's four bars. The point is given in the
/// gate's frame, and handed on relative to the bar's centre.
template <class S, class Visit>
void for_each_bar(const Gate<S>& gate, const Frame& frame, const Vec3<S>& point, Visit visit) {
  const S outer = gate.half_size + frame.width;
  for (const int axis : {0, 2}) {
    Vec3<S> half_extent(outer, S(frame.depth / 2), outer);
    half_extent[axis] = frame.width / 2;
    for (const double side : {-1.0, 1.0}) {
      Vec3<S> relative = point;
      relative[axis] -= side * (gate.half_size + frame.width / 2);
      visit(relative, half_extent);
    }
  }
}

/// How far a ray of unit length gets before a bar, up to `far`.
template <class S>
S ray_to_frame(const Gate<S>& gate, const Frame& frame, const Vec3<S>& origin,
               const Vec3<S>& direction, S far) {
  const Vec3<S> inverse = gate.from_world(direction).unaryExpr(
      [](const S& x) { return 1.0 / select(abs(x) > 1e-12, x, S(1e-12)); });
  for_each_bar(gate, frame, gate.from_world(origin - gate.centre),
               [&](const Vec3<S>& start, const Vec3<S>& half_extent) {
                 S enters = 0.0;
                 S leaves = far;
                 for (int axis = 0; axis < 3; ++axis) {
                   const S middle = -start[axis] * inverse[axis];
                   const S half = half_extent[axis] * abs(inverse[axis]);
                   enters = max(enters, middle - half);
                   leaves = min(leaves, middle + half);
                 }
                 far = select(enters <= leaves, enters, far);
               });
  return far;
}

/// Which of `who`, as spheres moving from `from` to `to`, touch the gate's frame. It is exact,
/// corners included.
template <class S>
MaskOf<S> hits_frame(const Gate<S>& gate, const Frame& frame, double radius, const Vec3<S>& from,
                     const Vec3<S>& to, MaskOf<S> who) {
  Vec3<S> start = gate.from_world(from - gate.centre);
  Vec3<S> end = gate.from_world(to - gate.centre);
  const auto overlaps = [&](int axis, S reach) {
    return min(start[axis], end[axis]) <= reach && max(start[axis], end[axis]) >= -reach;
  };
  const S outer = gate.half_size + frame.width;
  const S thickness = frame.depth / 2 + radius;
  MaskOf<S> near = who && overlaps(1, thickness) && overlaps(0, outer + radius) &&
                   overlaps(2, outer + radius) && !(gate.radius > 0.0);
  if (!any(near)) return near;

  // Only the part of the path within reach of the gate's plane matters. A clean pass keeps both
  // ends of that part, and so all of it, clear of the bars.
  Vec3<S> path = end - start;
  const S per_depth = 1.0 / select(abs(path.y()) > 1e-9, path.y(), S(1e-9));
  const S enters = clamp((-thickness - start.y()) * per_depth, 0.0, 1.0);
  const S leaves = clamp((thickness - start.y()) * per_depth, 0.0, 1.0);
  end = start + path * leaves;
  start += path * enters;
  path = end - start;
  const S off_centre = max(max(abs(start.x()), abs(start.z())), max(abs(end.x()), abs(end.z())));
  near = near && off_centre >= gate.half_size - radius;
  if (!any(near)) return near;

  S least = 1e30;
  for_each_bar(gate, frame, start, [&](const Vec3<S>& relative, const Vec3<S>& half_extent) {
    least = min(least, distance2_to_box(relative, path, half_extent));
  });
  return near && least <= radius * radius;
}

/// The opening's corners from a drone, in its body frame: top-right, top-left, bottom-left and
/// bottom-right, as seen flying through.
template <class S>
Eigen::Matrix<S, 3, 4> corners_in_body(const Gate<S>& gate, const Vec3<S>& position,
                                       const Mat3<S>& rotation) {
  const Vec3<S> centre = rotation.transpose() * (gate.centre - position);
  const Vec3<S> right = rotation.transpose() * (gate.right() * gate.half_size);
  const Vec3<S> up = rotation.transpose() * (gate.up() * gate.half_size);
  Eigen::Matrix<S, 3, 4> corners;
  corners.col(0) = centre + right + up;
  corners.col(1) = centre - right + up;
  corners.col(2) = centre - right - up;
  corners.col(3) = centre + right - up;
  return corners;
}

}  // namespace flybots
