#pragma once

#include "flybots/tasks/reach_task.hpp"

namespace flybots {

class Waypoint final : public ReachTask {
 public:
  static constexpr TaskKind kKind{"waypoint", "Fly to a random goal and come to rest there.",
                                  kDefaults, create_task<Waypoint>};

  explicit Waypoint(Options& options)
      : ReachTask(options),
        distance_(options.interval("goal_distance", {2, 4}, kNotNegative,
                                   "range of the goal's distance from the start, m")),
        radius_(options.number("goal_radius", 0.25, kPositive,
                               "distance within which the drone counts as at the goal, m")),
        rest_speed_(options.number("goal_speed", 0.3, kPositive,
                                   "speed below which the drone counts as at rest, m/s")),
        hold_time_(options.number("hold_time", 1, kPositive,
                                  "time for which the drone must rest at the goal, s")) {
    check_inside("the start", kStart);
    const double least = distance_.low / 2;  // in x or in y, on any bearing
    check_inside("the goal", {least, least, kStart[2]});
  }

  TaskLayout prepare(const Context& context, Storage& storage) override {
    check_grid(context.grid, kStart);
    steps_at_rest_ = storage.allocate<Real>();
    storage.name("steps_at_rest", steps_at_rest_, steps_at_rest_[0]);
    return reach_layout(context, storage, "ground_contact", "goal_reached");
  }

  State<Real> spawn(std::size_t block, Spawn& spawn) override {
    State<Real> state = unsettled(spawn.random, 0.3, 0.1);
    state.position = broadcast<Real>(kStart) + spawn.random.within(0.5);

    const Real distance = spawn.random.uniform(distance_.low, distance_.high);
    const Real climb = min(0.5 * distance, 1.5) * spawn.random.uniform(-1.0, 1.0);
    const Real across = sqrt(square(distance) - square(climb));
    const Real bearing = spawn.random.uniform(0.0, 1.0);
    const Vec3<Real> leg(across * cos_turns(bearing), across * sin_turns(bearing), climb);

    const Vec3<Real> goal = kept_inside(state.position + leg, state.position);
    set_goal(block, spawn.who, with_heading({goal + spawn.offset}, heading()));
    state.position += spawn.offset;
    return state;
  }

  [[gnu::flatten]] void score(std::size_t block, const Transition& step, Score& score) override {
    const Aim<Real> now = aim(block, step.time);
    score_goal(step, now, score);
    const Mask at_rest = score.columns[kDistance] < radius_ && is_on_heading(step, now) &&
                         step.after.velocity.norm() < rest_speed_;
    Real& steps = steps_at_rest_[block];
    steps = select(step.live && at_rest, steps + 1.0, Real(0.0));
    const Mask held = steps >= std::ceil(hold_time_ / control_step() - 1e-9);
    score_finish(step, held && score.reason == Real(kFlying), score);
  }

  [[nodiscard]] Scenery scenery(std::size_t block) const override {
    return {.ground = GoalTask::scenery(block).ground, .goal_radius = radius_};
  }

  void check_goal(const Triple& position, bool with_heading) const override {
    check_settable(position, with_heading);
  }

  void set_goal(std::size_t block, Mask who, const Goal<Real>& goal) override {
    GoalTask::set_goal(block, who, goal);
    steps_at_rest_[block] = select(who, Real(0.0), steps_at_rest_[block]);
  }

 private:
  static constexpr Triple kStart{0, 0, 3};

  Range distance_;
  double radius_;
  double rest_speed_;
  double hold_time_;
  PerBlock<Real> steps_at_rest_;
};

}  // namespace flybots
