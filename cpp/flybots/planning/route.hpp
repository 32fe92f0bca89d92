// Finds a smooth way from one gate to the next, clear of all else.
#pragma once

#include <optional>
#include <vector>

#include "flybots/geometry/scenery.hpp"

namespace flybots {

/// Where one drone may be.
struct FreeSpace {
  /// From the drone's sphere to the nearest frame or obstacle, m.
  [[nodiscard]] double gap(const Point& point) const { return things.distance(point) - radius; }
  /// That, or less near the ground or the bounds.
  [[nodiscard]] double clearance(const Point& point) const {
    return std::min(
        {gap(point), (point - bounds.min()).minCoeff(), (bounds.max() - point).minCoeff()});
  }

  SceneryOf<double> things;
  Eigen::AlignedBox3d bounds;
  double radius;
};

/// Where a leg begins or ends. Lengths are in m.
struct Port {
  Point position;
  std::optional<Point> way;  // the start has none
  double size;               // of the opening
  double clearance;          // in it, on each side of the drone
};

/// Evenly spaced, from one port to the other. If the search finds no way, it is the direct one.
Points plan_leg(const FreeSpace& space, const Port& from, const Port& to);

}  // namespace flybots
