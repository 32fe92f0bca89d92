#pragma once

#include "flybots/geometry/gate.hpp"

namespace flybots {

/// An upright box, grown either sideways by `girth` or all round by `swell`. So a cylinder is a
/// grown line, and a sphere a grown point. Lengths are in m.
template <class S>
struct Obstacle {
  static constexpr Role kRole = Role::kStopGradient;

  Vec3<S> centre;
  S reach;  // of its surface from the centre
  Yaw<S> yaw;
  Vec3<S> half_core;
  S girth;
  S swell;

  [[nodiscard]] MaskOf<S> is_solid() const { return reach > 0.0; }
  /// Its reach, as seen from above.
  [[nodiscard]] S spread() const { return half_core.template head<2>().norm() + girth + swell; }
};

template <class S>
Obstacle<S> make_obstacle(const TrackObstacle& source) {
  Eigen::Vector3d core = broadcast<double>(source.half_extent);
  const double girth = source.shape == ObstacleShape::kCylinder ? core.x() : 0;
  const double swell = source.shape == ObstacleShape::kSphere ? core.x() : 0;
  core -= Eigen::Vector3d(girth + swell, girth + swell, swell);
  return {broadcast<S>(source.position),
          std::hypot(core.head<2>().norm() + girth, core.z()) + swell,
          {std::cos(source.yaw), std::sin(source.yaw)},
          core.cast<S>(),
          girth,
          swell};
}

/// A square post from the ground up to the middle of a gate's lowest bar.
template <class S>
Obstacle<S> stand_under(const Gate<S>& gate, std::type_identity_t<S> width) {
  const Vec3<S> across = select<S, 3>(abs(gate.right.z()) > abs(gate.up.z()) + 1e-3,
                                      gate.right * (gate.half_width + gate.frame_width),
                                      gate.up * (gate.half_height + gate.frame_width));
  const Vec3<S> top = gate.centre - across * select(across.z() < 0.0, S(-1.0), S(1.0));
  const Vec3<S> half(0.5 * width, 0.5 * width, max(0.5 * top.z(), 0.0));
  return {{top.x(), top.y(), top.z() - half.z()}, half.norm(), gate.yaw, half, 0.0, 0.0};
}

template <class S>
MaskOf<S> may_be_within(const Obstacle<S>& obstacle, const Vec3<S>& point, S reach) {
  return (point - obstacle.centre).squaredNorm() <= square(obstacle.reach + reach);
}

/// From the sides of a right angle: positive outside both, and negative inside.
template <class S>
S past_corner(S one, S other) {
  return sqrt(square(max(one, 0.0)) + square(max(other, 0.0))) + min(max(one, other), 0.0);
}

/// Negative inside it.
template <class S>
S distance_to(const Obstacle<S>& obstacle, const Vec3<S>& point) {
  const Vec3<S> local = obstacle.yaw.from_world(point - obstacle.centre);
  const auto past = [&](int axis) { return abs(local[axis]) - obstacle.half_core[axis]; };
  return past_corner<S>(past_corner<S>(past(0), past(1)) - obstacle.girth, past(2)) -
         obstacle.swell;
}

/// From a point to the obstacle's nearest one, in the world frame. Zero inside it.
template <class S>
Vec3<S> offset_to(const Obstacle<S>& obstacle, const Vec3<S>& point) {
  Vec3<S> offset = obstacle.yaw.from_world(obstacle.centre - point)
                       .binaryExpr(obstacle.half_core, [](const S& x, const S& half) {
                         return x - clamp(x, -half, half);
                       });
  const MaskOf<S> is_sphere = obstacle.swell > 0.0;
  const S length = Vec3<S>(offset.x(), offset.y(), select(is_sphere, offset.z(), S(0.0))).norm();
  const S kept = max(1.0 - (obstacle.girth + obstacle.swell) / max(length, 1e-6), 0.0);
  offset.template head<2>() *= kept;
  offset.z() *= select(is_sphere, kept, S(1.0));
  return obstacle.yaw.to_world(offset);
}

/// How far a ray gets before it, in lengths of `direction`, up to `far`.
template <class S>
S ray_to(const Obstacle<S>& obstacle, const Vec3<S>& origin, const Vec3<S>& direction, S far) {
  const Vec3<S> from = obstacle.yaw.from_world(origin - obstacle.centre);
  const Vec3<S> way = obstacle.yaw.from_world(direction);
  const auto slab = [&](int i) { return in_slab(from[i], way[i], obstacle.half_core[i]); };
  const Stretch<S> tube =
      in_ball<S, 2>(from.template head<2>(), way.template head<2>(), obstacle.girth);
  const Stretch<S> prism =
      select(obstacle.girth > 0.0, tube, slab(0).within(slab(1))).within(slab(2));
  return select(obstacle.swell > 0.0, in_ball(from, way, obstacle.swell), prism)
      .within({0.0, far})
      .entry_or(far);
}

}  // namespace flybots
