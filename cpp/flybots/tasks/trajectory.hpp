#pragma once

#include "flybots/tasks/goal_task.hpp"

namespace flybots {

class Trajectory final : public GoalTask {
 public:
  static constexpr TaskKind kKind{"trajectory", "Follow a point that moves on a Lissajous curve.",
                                  kDefaults, create_task<Trajectory>};

  explicit Trajectory(Options& options)
      : GoalTask(options, 1.0),
        centre_(broadcast<Real>(
            options.numbers<3>("path_centre", {0, 0, 3}, kAnyValue, "middle of the path, m"))),
        amplitude_(broadcast<Real>(options.numbers<3>("path_amplitude", {2.5, 2.5, 0.8},
                                                      kNotNegative, "swing on each axis, m"))),
        frequency_(broadcast<Real>(options.numbers<3>("path_frequency", {0.15, 0.30, 0.20},
                                                      {0, 100}, "frequency on each axis, Hz"))),
        lookahead_(options.number("lookahead", 0.5, {0, 100},
                                  "how far ahead the goal is also observed, s", Scope::kPolicy)),
        alive_bonus_(options.number("alive_bonus", 0.3, kAnyValue, "reward for each step flown")),
        spawn_distance_(options.number("spawn_distance", 0.3, kNotNegative,
                                       "deviation of the start from the goal on each axis, m")) {}

  Layout prepare(const Context& /*context*/, Storage& storage) override {
    pursuits_ = storage.allocate<Pursuit>();
    Layout layout = goal_layout("ground_contact");
    layout.observation.push_back({"goal_ahead", 3, {1}});
    layout.columns.push_back({"reward_alive"});
    layout.columns.push_back({"tracking_error", Column::Kind::kMeasure});
    return layout;
  }

  State<Real> spawn(std::size_t block, Spawn& spawn) override {
    Pursuit& pursuit = pursuits_[block];
    pursuit = {select(spawn.who, spawn.random.within(0.5), pursuit.phase),
               select(spawn.who, Real(0.0), pursuit.error2_sum),
               select(spawn.who, Real(0.0), pursuit.steps_counted)};
    const Goal<Real> start = moving_goal(block, 0.0);
    State<Real> state = unsettled(spawn.random, 0, 0);
    state.position = start.position + spawn.random.normal3() * Real(spawn_distance_);
    state.velocity = start.velocity;
    return state;
  }

  [[gnu::flatten]] void observe(std::size_t block, const View& view,
                                ObservationWriter out) const override {
    const State<Real>& state = view.estimate;
    observe_goal(state, moving_goal(block, view.time).position, out);
    out << state.attitude.toRotationMatrix().transpose() *
               (moving_goal(block, view.time + lookahead_).position - state.position);
  }

  [[gnu::flatten]] void score(std::size_t block, const Transition& step, Score& score) override {
    score_goal(step, moving_goal(block, step.time).position, score);
    score.doing_well = score.columns[kDistance] < 0.5;
    score.columns[kFirstOwnColumn] = alive_bonus_;

    Pursuit& pursuit = pursuits_[block];
    const Mask counts = step.live && step.time > kSettlingTime;
    pursuit.error2_sum += select(counts, square(score.columns[kDistance]), Real(0.0));
    pursuit.steps_counted += select(counts, Real(1.0), Real(0.0));
    score.columns[kFirstOwnColumn + 1] =
        select(pursuit.steps_counted > 0.0, sqrt(pursuit.error2_sum / pursuit.steps_counted),
               score.columns[kDistance]);
  }

  [[nodiscard]] std::optional<Goal<Real>> goal(std::size_t block, Real time) const override {
    return moving_goal(block, time);
  }

 private:
  /// `tracking_error` is the RMS distance after 2 s, and the plain distance until then.
  static constexpr double kSettlingTime = 2.0001;

  struct Pursuit {
    Vec3<Real> phase;  // turns
    Real error2_sum;
    Real steps_counted;
  };

  [[nodiscard]] Goal<Real> moving_goal(std::size_t block, Real time) const {
    Goal<Real> result;
    for (int axis = 0; axis < 3; ++axis) {
      const Real turns = frequency_[axis] * time + pursuits_[block].phase[axis];
      const Real swing = amplitude_[axis] * sin_turns(turns);
      const Real rate = kTurn * frequency_[axis];
      result.position[axis] = centre_[axis] + swing;
      result.velocity[axis] = amplitude_[axis] * rate * cos_turns(turns);
      result.acceleration[axis] = -square(rate) * swing;
      result.jerk[axis] = -square(rate) * result.velocity[axis];
    }
    return result;
  }

  Vec3<Real> centre_;
  Vec3<Real> amplitude_;
  Vec3<Real> frequency_;
  double lookahead_;
  double alive_bonus_;
  double spawn_distance_;
  PerBlock<Pursuit> pursuits_;
};

}  // namespace flybots
