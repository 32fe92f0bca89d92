#pragma once

#include <vector>

#include "flybots/course/course.hpp"
#include "flybots/tasks/task.hpp"

namespace flybots {

/// What a racing drone observes.
class RaceView {
 public:
  explicit RaceView(Options& options);

  [[nodiscard]] std::vector<Slice> slices(const CourseSettings& settings) const;
  /// `gate` is the next one, where it truly is.
  void observe(const Course& course, std::size_t block, Real next_gate, const Gate<Real>& gate,
               const View& view, FrameWriter out) const;

 private:
  int gates_ahead_;
  bool observe_obstacles_;
  double obstacle_scale_;  // m
  bool relative_position_;
  bool relative_heading_;
  bool observe_body_rates_;
};

}  // namespace flybots
