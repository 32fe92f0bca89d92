#pragma once

#include "flybots/tasks/errand_task.hpp"

namespace flybots {

class Waypoint final : public ErrandTask {
 public:
  static constexpr TaskKind kKind{"waypoint", "Fly to a random goal and come to rest there.",
                                  kDefaults, create_task<Waypoint>};

  explicit Waypoint(Options& options)
      : ErrandTask(options),
        distance_(options.interval("goal_distance", {2, 4}, kNotNegative,
                                   "least and greatest distance to the goal, m")),
        radius_(options.number("goal_radius", 0.25, kPositive, "how near counts as there, m")),
        rest_speed_(options.number("goal_speed", 0.3, kPositive, "how slow counts as rest, m/s")),
        hold_time_(options.number("hold_time", 1, kPositive, "how long to rest there, s")) {}

  Layout prepare(const Context& context, Storage& storage) override {
    errands_ = storage.allocate<Errand>();
    return errand_layout(context, "ground_contact", "goal_reached");
  }

  State<Real> spawn(std::size_t block, Spawn& spawn) override {
    State<Real> state = unsettled(spawn.random, 0.3, 0.1);
    state.position = Vec3<Real>(Real(0.0), Real(0.0), Real(3.0)) + spawn.random.within(0.5);

    const Real distance = spawn.random.uniform(distance_.low, distance_.high);
    const Real climb = min(0.5 * distance, 1.5) * spawn.random.uniform(-1.0, 1.0);
    const Real across = sqrt(square(distance) - square(climb));
    const Real bearing = spawn.random.uniform(0.0, 1.0);
    const Vec3<Real> leg(across * cos_turns(bearing), across * sin_turns(bearing), climb);

    Errand& errand = errands_[block];
    errand.goal = select<Real, 3>(spawn.who, state.position + leg, errand.goal);
    errand.steps_at_rest = select(spawn.who, Real(0.0), errand.steps_at_rest);
    return state;
  }

  [[gnu::flatten]] void observe(std::size_t block, const View& view,
                                ObservationWriter out) const override {
    observe_goal(view.estimate, errands_[block].goal, out);
  }

  [[gnu::flatten]] void score(std::size_t block, const Transition& step, Score& score) override {
    Errand& errand = errands_[block];
    score_goal(step, errand.goal, score);
    const Mask at_rest =
        score.columns[kDistance] < radius_ && step.after.velocity.norm() < rest_speed_;
    errand.steps_at_rest = select(step.live && at_rest, errand.steps_at_rest + 1.0, Real(0.0));
    const Mask held = errand.steps_at_rest >= std::ceil(hold_time_ / control_step() - 1e-9);
    score_finish(step, held && score.reason == Real(kFlying), score);
  }

  [[nodiscard]] std::optional<Goal<Real>> goal(std::size_t block, Real /*time*/) const override {
    return Goal<Real>{errands_[block].goal};
  }

 private:
  struct Errand {
    Vec3<Real> goal;
    Real steps_at_rest;
  };

  Range distance_;
  double radius_;
  double rest_speed_;
  double hold_time_;
  PerBlock<Errand> errands_;
};

}  // namespace flybots
