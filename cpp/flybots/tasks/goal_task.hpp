// What the tasks that fly to a point share: the arena, the observation and most of the reward.
#pragma once

#include "flybots/tasks/task.hpp"
#include "flybots/terms/goal.hpp"

namespace flybots {

class GoalTask : public Task {
 public:
  void observe(std::size_t block, const View& view, FrameWriter out) const override;
  [[nodiscard]] std::optional<Goal<Real>> goal(std::size_t block, Real time) const override;
  [[nodiscard]] Scenery scenery(std::size_t /*block*/) const override { return {ground_}; }
  void set_goal(std::size_t block, Mask who, const Goal<Real>& goal) override;
  Mask add_cost(std::size_t block, const Transition& step, CostWriter cost) override;
  void write_columns(std::size_t block, const Transition& step, FrameWriter out) const override;

 protected:
  static constexpr TaskDefaults kDefaults{"quad", "wrench", 1, 50, 2, 500, false};

  enum GoalColumn : std::uint8_t {
    kDistance,
    kNearness,
    kSpeed,
    kTilt,
    kRates,
    kEffort,
    kSmoothness,
    kFirstOwnColumn
  };
  enum GoalReason : std::uint8_t {
    kGround = kFirstTaskReason,
    kTumbled,
    kOutside,
    kFirstOwnReason
  };

  GoalTask(Options& options, double distance_scale);

  static double read_success_radius(Options& options, const char* help) {
    return options.number("success_radius", 0.5, kPositive, help);
  }

  /// With a task's own slices and columns after those that all share.
  TaskLayout goal_layout(const Context& context, const char* ground_reason,
                         const std::vector<Slice>& slices, const std::vector<Column>& columns);

  /// Drifting, a little tilted, and facing anywhere.
  static State<Real> unsettled(Random<Real>& random, double speed, double lean);

  /// For a goal that stands still: each drone keeps its own.
  void keep_goals(Storage& storage);
  void restart_goal(std::size_t block, Mask who, const Vec3<Real>& position);
  [[nodiscard]] virtual Aim<Real> aim(std::size_t block, Real time) const;
  [[nodiscard]] Aim<Real> aim_at(const Vec3<Real>& position, Real heading) const;
  [[nodiscard]] Goal<Real> with_heading(Goal<Real> goal, Real heading) const;

  void observe_heading(const Aim<Real>& aim, const View& view, FrameWriter& out) const;
  void score_goal(const Transition& step, const Aim<Real>& aim, Score& score) const;
  /// Those that face as they should, which all do without `observe_heading`.
  [[nodiscard]] Mask is_on_heading(const Transition& step, const Aim<Real>& aim) const;

  /// Throws unless a drone can be at this point and go on flying.
  void check_inside(const std::string& what, const Triple& point) const;
  /// The same for every place of a grid around it.
  void check_grid(const Grid& grid, const Triple& point) const;
  void check_settable(const Triple& position, bool with_heading) const;

  /// The nearest place with space around it, or with no less than `goal` has.
  [[nodiscard]] Vec3<Real> kept_inside(const Vec3<Real>& start, const Vec3<Real>& goal) const;

  [[nodiscard]] double heading() const { return heading_; }

 private:
  struct Target {
    Vec3<Real> position;
    Real heading;
  };

  [[nodiscard]] Mask is_outside(const Vec3<Real>& position) const;

  GoalWeights<Real> weights_;
  bool observes_heading_;
  double heading_;
  double heading_weight_;
  double ground_;
  double max_tilt_;
  double half_width_;
  double ceiling_;
  double grid_reach_ = 0;
  std::size_t heading_column_ = 0;
  PerBlock<Target> targets_;
};

}  // namespace flybots
