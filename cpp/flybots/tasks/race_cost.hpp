#pragma once

#include <functional>
#include <vector>

#include "flybots/geometry/course.hpp"
#include "flybots/tasks/task.hpp"

namespace flybots {

/// What the terms of a racer's cost may read of one step.
struct RaceStep : Transition {
  const Gate<Real>& gate;  // the next one before the step
  const Gate<Real>& next;  // and after it
  Mask passed;
  double duration;  // s
  const Course& course;
  std::size_t block;
  Walls<Real> bounds;
  const Vec3<Real>& camera_axis;
  /// What the reference path asks of these drones. It is slow, so ask only where it is needed.
  const std::function<PathVelocity<Real>(Mask)>& follow;
};

/// The weighted sum of those terms.
class RaceCost {
 public:
  RaceCost() = default;
  RaceCost(Options& options, double drone_radius, const std::optional<Triple>& body);

  void add(const RaceStep& step, CostWriter cost) const;

  /// m: 1 for gates of the usual size, and less for smaller ones.
  [[nodiscard]] Real length() const { return margins_.length; }

 private:
  RaceMargins<Real> margins_{};
  std::vector<double> weights_;
};

}  // namespace flybots
