#pragma once

#include "flybots/tasks/reach_task.hpp"

namespace flybots {

class Landing final : public ReachTask {
 public:
  static constexpr TaskKind kKind{"landing", "Come down gently on a pad.", kDefaults,
                                  create_task<Landing>};

  explicit Landing(Options& options)
      : ReachTask(options),
        height_(
            options.interval("spawn_height", {3, 6}, kPositive, "range of the starting height, m")),
        offset_(options.number("spawn_offset", 2, kNotNegative,
                               "largest starting offset from the pad in x and in y, m")),
        pad_radius_(options.number("pad_radius", 0.6, kPositive, "radius of the landing pad, m")),
        soft_speed_(options.number("landing_speed", 1, kPositive,
                                   "highest speed at which a touchdown counts as a landing, m/s")) {
    check_inside("the start", {offset_, offset_, height_.high});
  }

  void state_needs(Options& options, const Grid& /*grid*/) const override {
    options.need({"floor"}, false, "a task other than landing, which ends on the ground");
  }

  TaskLayout prepare(const Context& context, Storage& storage) override {
    check_grid(context.grid, {offset_, offset_, height_.high});
    return reach_layout(context, storage, "crashed", "landed");
  }

  State<Real> spawn(std::size_t block, Spawn& spawn) override {
    restart_goal(block, spawn.who, spawn.offset);
    State<Real> state = unsettled(spawn.random, 0.3, 0.1);
    state.position = spawn.random.within(offset_) + spawn.offset;
    state.position.z() = spawn.random.uniform(height_.low, height_.high);
    return state;
  }

  [[gnu::flatten]] void score(std::size_t block, const Transition& step, Score& score) override {
    const Aim<Real> pad = aim(block, step.time);
    score_goal(step, pad, score);
    const State<Real>& state = step.after;
    score_finish(step,
                 score.reason == Real(kGround) &&
                     (state.position - pad.position).head<2>().norm() <= pad_radius_ &&
                     state.velocity.norm() < soft_speed_,
                 score);
  }

  Mask add_cost(std::size_t block, const Transition& step, CostWriter cost) override {
    // A weight has a stop-gradient, without which it would pay to stay up.
    cost.times(exp(-2.0 * max(step.after.position.z(), 0.0)))
        .add(stage<touchdown_cost<Real>>, aim(block, step.time), Real(soft_speed_ / 2), step.after);
    return GoalTask::add_cost(block, step, cost);
  }

  [[nodiscard]] Scenery scenery(std::size_t block) const override {
    return {.ground = GoalTask::scenery(block).ground, .pad_radius = pad_radius_};
  }

 private:
  Range height_;
  double offset_;
  double pad_radius_;
  double soft_speed_;
};

}  // namespace flybots
