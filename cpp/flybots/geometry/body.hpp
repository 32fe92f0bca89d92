// A drone that collides as a box.
#pragma once

#include "flybots/geometry/placement.hpp"
#include "flybots/geometry/scenery.hpp"
#include "flybots/physics/state.hpp"

namespace flybots {

/// A box that slides along a straight line: `centre` plus up to each column of `edges` either way.
/// The first three are the box's half sides, and the last is half of its path.
struct SweptBox {
  Point centre;
  Eigen::Matrix<double, 3, 4> edges;

  /// By bisection, which serves any shape that has a distance. It stops at pieces of this `size`.
  template <class Thing>
  // NOLINTNEXTLINE(misc-no-recursion): each level halves an edge
  [[nodiscard]] bool touches(const Thing& thing, double size) const {
    const double reach = edges.leftCols<3>().norm() + edges.col(3).norm();
    const double distance = distance_to(thing, centre);
    if (distance > reach) return false;
    if (distance <= 0 || reach < size) return true;
    Eigen::Index longest = 0;
    edges.colwise().squaredNorm().maxCoeff(&longest);
    SweptBox ahead = *this;
    ahead.edges.col(longest) /= 2;
    SweptBox behind = ahead;
    ahead.centre += ahead.edges.col(longest);
    behind.centre -= behind.edges.col(longest);
    return ahead.touches(thing, size) || behind.touches(thing, size);
  }
};

/// As `Scenery::hits`, for a box with these sides. It has its last attitude all the way.
[[gnu::noinline]] inline Scenery::Contact box_hits(const Scenery& scenery, const Triple& sides,
                                                   const Vec3<Real>& from, const Vec3<Real>& to,
                                                   const Quat<Real>& attitude, Mask who) {
  constexpr double kTolerance = 0.005;  // of the box's reach
  const Point half = broadcast<double>(sides) / 2;
  const Mat3<Real> rotation = attitude.toRotationMatrix();
  return scenery.hits(from, to, half.norm(), who, [&](const auto& thing, Mask near) {
    std::uint32_t lanes = 0;
    for_each_lane(near, [&](int lane) {
      SweptBox box{(point_of(from, lane) + point_of(to, lane)) / 2, {}};
      for (int axis = 0; axis < 3; ++axis)
        box.edges.col(axis) = point_of<Real>(rotation.col(axis), lane) * half[axis];
      box.edges.col(3) = point_of(to, lane) - box.centre;
      if (box.touches(of_lane(thing, lane), kTolerance * half.norm())) lanes |= 1U << lane;
    });
    return mask_from<Real>(lanes);
  });
}

/// How far a drone reaches from its centre, m.
inline double reach_of(double radius, const std::optional<Triple>& body) {
  return body ? broadcast<double>(*body).norm() / 2 : radius;
}

/// Of a drone that is a box if it has a `body`, and else a sphere.
inline Scenery::Contact hits_of(double radius, const std::optional<Triple>& body,
                                const Scenery& scenery, const Vec3<Real>& from,
                                const State<Real>& after, Mask who) {
  // The copy lets a sphere's scenery stay in registers.
  return body ? box_hits(Scenery(scenery), *body, from, after.position, after.attitude, who)
              : scenery.hits(from, after.position, radius, who);
}

}  // namespace flybots
