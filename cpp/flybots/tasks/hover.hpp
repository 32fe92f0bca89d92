#pragma once

#include "flybots/tasks/goal_task.hpp"

namespace flybots {

class Hover final : public GoalTask {
 public:
  static constexpr TaskKind kKind{"hover", "Recover from a random start and hold a point.",
                                  kDefaults, create_task<Hover>};

  explicit Hover(Options& options)
      : GoalTask(options, 2.5),
        goal_(
            broadcast<Real>(options.numbers<3>("goal", {0, 0, 3}, kAnyValue, "where to hover, m"))),
        bonus_(options.number("near_bonus", 0.5, kAnyValue, "reward within near_radius")),
        near_(
            options.number("near_radius", 0.25, kNotNegative, "distance that earns the bonus, m")),
        spawn_distance_(options.number("spawn_distance", 1.2, kNotNegative,
                                       "deviation of the start from the goal on each axis, m")),
        spawn_speed_(options.number("spawn_speed", 0.5, kNotNegative,
                                    "deviation of the starting velocity on each axis, m/s")),
        spawn_tilt_(options.number("spawn_tilt", 0.15, {0, kPi},
                                   "deviation of the starting roll and pitch, rad")) {}

  Layout prepare(const Context& /*context*/, Storage& /*storage*/) override {
    Layout layout = goal_layout("ground_contact");
    layout.columns.push_back({"reward_bonus"});
    return layout;
  }

  State<Real> spawn(std::size_t /*block*/, Spawn& spawn) override {
    State<Real> state = unsettled(spawn.random, spawn_speed_, spawn_tilt_);
    state.position = goal_ + spawn.random.normal3() * Real(spawn_distance_);
    state.position.z() = clamp(state.position.z(), 0.5, ceiling() - 1);
    return state;
  }

  [[gnu::flatten]] void observe(std::size_t /*block*/, const View& view,
                                ObservationWriter out) const override {
    observe_goal(view.estimate, goal_, out);
  }

  [[gnu::flatten]] void score(std::size_t /*block*/, const Transition& step,
                              Score& score) override {
    score_goal(step, goal_, score);
    score.doing_well = score.columns[kDistance] < 0.5;
    score.columns[kFirstOwnColumn] =
        select(score.columns[kDistance] < near_, Real(bonus_), Real(0.0));
  }

  [[nodiscard]] std::optional<Goal<Real>> goal(std::size_t /*block*/,
                                               Real /*time*/) const override {
    return Goal<Real>{goal_};
  }

 private:
  Vec3<Real> goal_;
  double bonus_;
  double near_;
  double spawn_distance_;
  double spawn_speed_;
  double spawn_tilt_;
};

}  // namespace flybots
