// What the tasks that fly to a point share: the arena, the observation and most of the reward.
#pragma once

#include "flybots/tasks/task.hpp"

namespace flybots {

class GoalTask : public Task {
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

  GoalTask(Options& options, double distance_scale)
      : distance_scale_(options.number("distance_scale", distance_scale, kPositive,
                                       "distance at which the nearness reward is 1/e, m")),
        distance_weight_(options.number("distance_weight", 0, kAnyValue,
                                        "cost per m, taken off the nearness reward")),
        speed_weight_(options.number("speed_weight", 0.05, kAnyValue, "cost per m/s")),
        tilt_weight_(options.number("tilt_weight", 0.05, kAnyValue, "cost per rad of tilt")),
        rate_weight_(options.number("rate_weight", 0.02, kAnyValue, "cost per rad/s")),
        action_weight_(options.number("action_weight", 0.005, kAnyValue, "cost of |action|^2")),
        smoothness_weight_(options.number("smoothness_weight", 0.01, kAnyValue,
                                          "cost of |action - previous action|^2")),
        ground_(options.number("ground_height", 0.05, kAnyValue, "height of ground contact, m")),
        max_tilt_(kDegree * options.number("max_tilt_deg", 75, {0, 180},
                                           "tilt beyond which the drone has tumbled")),
        half_width_(options.number("arena_half_width", 6, kPositive, "limit of |x| and |y|, m")),
        ceiling_(options.number("arena_height", 12, kPositive, "limit of z, m")) {}

  static Layout goal_layout(const char* ground_reason) {
    // The first two rows tell the heading, which hardly matters when all else is in the body frame.
    const Slice rotation{
        "rotation", 9, {10, 10, 10, 10, 10, 10, 0.3, 0.3, 0.5}, {0, 0, 0, 0, 0, 0, 0, 0, 1}};
    return {{{"goal", 3, {1}}, {"velocity", 3, {2}}, rotation, {"body_rates", 3, {2}}},
            {{"distance", Column::Kind::kMeasure},
             {"reward_nearness"},
             {"reward_speed"},
             {"reward_tilt"},
             {"reward_rates"},
             {"reward_action"},
             {"reward_smoothness"}},
            {{ground_reason}, {"tumbled"}, {"out_of_bounds"}},
            true};
  }

  /// Drifting, a little tilted, and facing anywhere.
  static State<Real> unsettled(Random<Real>& random, double speed, double lean) {
    State<Real> state;
    state.velocity = random.normal3() * Real(speed);
    const auto [roll, pitch] = random.normal_pair();
    state.attitude = from_euler<Real>(roll * lean, pitch * lean, random.uniform(-kPi, kPi));
    return state;
  }

  static void observe_goal(const State<Real>& state, const Vec3<Real>& goal,
                           ObservationWriter& out) {
    const Mat3<Real> rotation = state.attitude.toRotationMatrix();
    out << rotation.transpose() * (goal - state.position) << rotation.transpose() * state.velocity
        << rotation << state.body_rates;
  }

  void score_goal(const Transition& step, const Vec3<Real>& goal, Score& score) const {
    const State<Real>& state = step.after;
    const Real distance2 = (goal - state.position).squaredNorm();
    const Real lean = tilt(state.attitude);
    score.columns[kDistance] = sqrt(distance2);
    score.columns[kNearness] = exp(distance2 * (-1 / square(distance_scale_))) -
                               distance_weight_ * score.columns[kDistance];
    score.columns[kSpeed] = -speed_weight_ * state.velocity.norm();
    score.columns[kTilt] = -tilt_weight_ * lean;
    score.columns[kRates] = -rate_weight_ * state.body_rates.norm();
    score.columns[kEffort] = -action_weight_ * step.action.squaredNorm();
    score.columns[kSmoothness] =
        -smoothness_weight_ * (step.action - step.previous_action).squaredNorm();

    const Vec3<Real>& at = state.position;
    score.end(max(abs(at.x()), abs(at.y())) > half_width_ || at.z() > ceiling_, kOutside);
    score.end(lean > max_tilt_, kTumbled);
    score.end(at.z() <= ground_, kGround);
  }

  [[nodiscard]] double ceiling() const { return ceiling_; }

 private:
  double distance_scale_;
  double distance_weight_;
  double speed_weight_;
  double tilt_weight_;
  double rate_weight_;
  double action_weight_;
  double smoothness_weight_;
  double ground_;
  double max_tilt_;
  double half_width_;
  double ceiling_;
};

}  // namespace flybots
