#pragma once

#include <vector>

#include "flybots/geometry/course.hpp"
#include "flybots/planning/reference_path.hpp"
#include "flybots/terms/race_costs.hpp"

namespace flybots {

/// Leads drones along a path through their course: the cascaded controller, and learners that have
/// yet to find a way of their own. Nothing is planned until it is switched on.
class PathFollower {
 public:
  /// Where a drone is on its path.
  struct Place {
    Real along;         // segments of its leg
    Real is_first_leg;  // 1 from the start to the first gate
  };

  struct Advice {
    PathVelocity<Real> wanted;
    Vec3<Real> nearest;  // point of the path
    Real speed;
    Real clearance;
    Vec3<Real> acceleration;  // a little further on
  };

  PathFollower(const Course& course, double drone_radius, std::size_t drones)
      : course_(course), radius_(drone_radius), drones_(drones) {}

  /// Call it from one thread, before `advise`.
  void switch_on();

  /// For drones that have a new episode.
  void restart(std::size_t block, Mask who) {
    if (!course_.is_random() || paths_.empty()) return;
    for_each_lane(who, [&](int lane) { paths_[block * kWidth + lane] = {}; });
  }

  /// Moves these drones' places on, and says how to fly the path with this acceleration, m/s^2.
  /// `foresight` is how long the drone takes to reach an acceleration, s.
  Advice advise(std::size_t block, Mask who, Real next_gate, const Vec3<Real>& position,
                Place& place, double acceleration, double foresight = 0);

 private:
  [[nodiscard]] ReferencePath plan(std::size_t block, int lane) const;

  const Course& course_;
  double radius_;
  std::size_t drones_;
  std::vector<ReferencePath> paths_;  // one for all, or on random tracks one each
};

}  // namespace flybots
