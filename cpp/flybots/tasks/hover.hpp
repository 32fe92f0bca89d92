#pragma once

#include "flybots/tasks/goal_task.hpp"

namespace flybots {

class Hover final : public GoalTask {
 public:
  static constexpr TaskKind kKind{"hover", "Recover from a random start and hold a point.",
                                  kDefaults, create_task<Hover>};

  explicit Hover(Options& options)
      : GoalTask(options, 2.5),
        goal_(options.numbers<3>("goal", {0, 0, 3}, kAnyValue, "position at which to hover, m")),
        bonus_(options.reward("near_bonus", 0.5, "reward per step within near_radius of the goal",
                              kAnyValue, tag::kNoCost)),
        near_(options.reward("near_radius", 0.25,
                             "distance from the goal within which a step earns near_bonus, m",
                             kNotNegative, tag::kNoCost)),
        spawn_distance_(options.number(
            "spawn_distance", 1.2, kNotNegative,
            "standard deviation of the starting position about the goal, on each axis, m")),
        spawn_speed_(
            options.number("spawn_speed", 0.5, kNotNegative,
                           "standard deviation of the starting velocity on each axis, m/s")),
        spawn_tilt_(options.number("spawn_tilt", 0.15, {0, kPi},
                                   "standard deviation of the starting roll and pitch, rad")),
        success_radius_(read_success_radius(
            options, "largest final distance from the goal in a successful episode, m")) {
    check_inside("the goal", goal_);
  }

  TaskLayout prepare(const Context& context, Storage& storage) override {
    check_grid(context.grid, goal_);
    keep_goals(storage);
    return goal_layout(context, "ground_contact", {}, {{"reward_bonus"}});
  }

  State<Real> spawn(std::size_t block, Spawn& spawn) override {
    restart_goal(block, spawn.who, broadcast<Real>(goal_) + spawn.offset);
    State<Real> state = unsettled(spawn.random, spawn_speed_, spawn_tilt_);
    state.position = broadcast<Real>(goal_) + spawn.random.normal3() * Real(spawn_distance_);
    state.position = kept_inside(state.position, broadcast<Real>(goal_)) + spawn.offset;
    return state;
  }

  [[gnu::flatten]] void score(std::size_t block, const Transition& step, Score& score) override {
    const Aim<Real> now = aim(block, step.time);
    score_goal(step, now, score);
    score.doing_well = score.columns[kDistance] < success_radius_ && is_on_heading(step, now);
    score.columns[kFirstOwnColumn] =
        select(score.columns[kDistance] < near_, Real(bonus_), Real(0.0));
  }

  [[nodiscard]] Scenery scenery(std::size_t block) const override {
    return {.ground = GoalTask::scenery(block).ground, .goal_radius = near_};
  }

  void check_goal(const Triple& position, bool with_heading) const override {
    check_settable(position, with_heading);
  }

 private:
  Triple goal_;
  double bonus_;
  double near_;
  double spawn_distance_;
  double spawn_speed_;
  double spawn_tilt_;
  double success_radius_;
};

}  // namespace flybots
