#pragma once

#include "flybots/tasks/goal_task.hpp"

namespace flybots {

/// A goal task that can be finished. Nearness earns at most 1 a step, and only until a deadline.
/// Finishing earns that 1 for every step left, and a bonus. So finishing now always pays more than
/// loitering, however long the episode may last.
class ReachTask : public GoalTask {
 protected:
  static constexpr int kFinishColumn = kFirstOwnColumn;
  static constexpr int kFinished = kFirstOwnReason;

  explicit ReachTask(Options& options)
      : GoalTask(options, 2.5),
        bonus_(options.reward(
            "finish_bonus", 100,
            "reward for success, to which the number of steps left until the deadline is added",
            kAnyValue, tag::kNoCost)),
        deadline_(options.reward("deadline", 10, "time after which the nearness reward stops, s",
                                 kNotNegative, tag::kNoCost)) {}

  TaskLayout reach_layout(const Context& context, Storage& storage, const char* ground_reason,
                          const char* success) {
    control_step_ = context.control_step;
    keep_goals(storage);
    TaskLayout layout = goal_layout(context, ground_reason, {}, {{"reward_finish"}});
    layout.reasons.push_back({success, Reason::Outcome::kSuccess});
    return layout;
  }

  /// Call it after `score_goal`.
  void score_finish(const Transition& step, Mask finished, Score& score) const {
    const Real steps_left = nearest_integer((deadline_ - step.time) / control_step_);
    score.columns[kNearness] = select(steps_left >= 0.0, score.columns[kNearness], Real(0.0));
    score.columns[kFinishColumn] = select(finished, bonus_ + max(steps_left, 0.0), Real(0.0));
    score.doing_well = Mask{};
    score.end(finished, kFinished);
  }

  [[nodiscard]] double control_step() const { return control_step_; }

 private:
  double bonus_;
  double deadline_;
  double control_step_ = 0;
};

}  // namespace flybots
