#pragma once

#include <vector>

#include "flybots/planning/path_follower.hpp"
#include "flybots/tasks/task.hpp"

namespace flybots {

/// What the terms of a racer's cost may read of one step.
struct RaceStep : Transition {
  const Gate<Real>& gate;  // the next one before the step
  const Gate<Real>& next;  // and after it
  Mask passed;
  const Scenery& scenery;
  const Vec3<Real>& camera_axis;
  const PathVelocity<Real>& path;
};

/// The weighted sum of those terms.
class RaceCost {
 public:
  RaceCost() = default;
  RaceCost(Options& options, double drone_radius);

  void add(const RaceStep& step, CostWriter cost) const;

  /// m: 1 for gates of the usual size, and less for smaller ones.
  [[nodiscard]] Real length() const { return margins_.length; }
  /// Sets the speeds on the reference path, m/s^2. With 0, no term follows that path.
  [[nodiscard]] double path_acceleration() const { return path_acceleration_; }

 private:
  RaceMargins<Real> margins_{};
  std::vector<double> weights_;
  double path_acceleration_ = 0;
};

}  // namespace flybots
