// What the tasks that fly to a point observe and earn, as pure functions.
#pragma once

#include "flybots/physics/rotation.hpp"
#include "flybots/physics/state.hpp"

namespace flybots {

template <class S>
struct Aim {
  static constexpr Role kRole = Role::kStopGradient;

  Vec3<S> position;
  S cos_heading = 1.0;
  S sin_heading = 0.0;
};

template <class S>
auto see_point(const Aim<S>& aim, const State<S>& state) {
  return in_a_row(state.attitude.toRotationMatrix().transpose() * (aim.position - state.position));
}
FLYBOTS_DIFFERENTIATE(see_point);

template <class S>
auto see_goal(const Aim<S>& aim, const State<S>& state) {
  const Mat3<S> rotation = state.attitude.toRotationMatrix();
  return in_a_row(rotation.transpose() * (aim.position - state.position),
                  rotation.transpose() * state.velocity, rotation, state.body_rates);
}
FLYBOTS_DIFFERENTIATE(see_goal);

template <class S>
std::array<S, 1> see_heading(const Aim<S>& aim, const State<S>& state) {
  return {heading_error(state.attitude, aim.cos_heading, aim.sin_heading)};
}
FLYBOTS_DIFFERENTIATE(see_heading);

template <class S>
struct GoalWeights {
  static constexpr Role kRole = Role::kConstant;

  S sharpness;  // 1 / the distance scale squared
  S distance;
  S speed;
  S tilt;
  S rates;
  S yaw_rate;
  S action;
  S smoothness;
};

template <class S>
struct GoalTerms {
  S distance;  // m
  S lean;      // rad
  S nearness;  // this and the rest are terms of the reward
  S speed;
  S tilt;
  S rates;
  S effort;
  S smoothness;
};

template <class S>
GoalTerms<S> goal_terms(const GoalWeights<S>& weight, const Aim<S>& aim, const State<S>& state,
                        const Vec4<S>& action, const Vec4<S>& previous_action) {
  const S distance2 = (aim.position - state.position).squaredNorm();
  const S distance = sqrt(distance2);
  const S lean = tilt(state.attitude);
  return {distance,
          lean,
          exp(-weight.sharpness * distance2) - weight.distance * distance,
          -weight.speed * state.velocity.norm(),
          -weight.tilt * lean,
          -weight.rates * state.body_rates.norm() - weight.yaw_rate * abs(state.body_rates.z()),
          -weight.action * action.squaredNorm(),
          -weight.smoothness * (action - previous_action).squaredNorm()};
}

template <class S>
S heading_cost(const Aim<S>& aim, const State<S>& state) {
  return abs(see_heading(aim, state)[0]);
}
FLYBOTS_DIFFERENTIATE(heading_cost);

/// Minus the smooth terms of the reward.
template <class S>
S goal_cost(const GoalWeights<S>& weight, const Aim<S>& aim, const State<S>& state,
            const Vec4<S>& action, const Vec4<S>& previous_action) {
  const GoalTerms<S> terms = goal_terms(weight, aim, state, action, previous_action);
  return -(terms.nearness + terms.speed + terms.tilt + terms.rates + terms.effort +
           terms.smoothness);
}
FLYBOTS_DIFFERENTIATE(goal_cost);

/// The first columns of a goal task.
template <class S>
std::array<S, 7> goal_columns(const GoalWeights<S>& weight, const Aim<S>& aim,
                              const State<S>& state, const Vec4<S>& action,
                              const Vec4<S>& previous_action) {
  const GoalTerms<S> terms = goal_terms(weight, aim, state, action, previous_action);
  return {terms.distance, terms.nearness, terms.speed,     terms.tilt,
          terms.rates,    terms.effort,   terms.smoothness};
}
FLYBOTS_DIFFERENTIATE(goal_columns);

/// One that a script has computed.
template <class S>
S given_cost(const std::array<S, 1>& cost) {
  return cost[0];
}
FLYBOTS_DIFFERENTIATE(given_cost);

/// A barrier in place of tumbling, which has no gradient.
template <class S>
S tilt_cost(S safe_tilt, const State<S>& state) {
  return square(max(tilt(state.attitude) - safe_tilt, 0.0));
}
FLYBOTS_DIFFERENTIATE(tilt_cost);

/// Near the ground, a drone should be over its pad and sinking gently.
template <class S>
S touchdown_cost(const Aim<S>& pad, S sinking_speed, const State<S>& state) {
  return (state.position - pad.position).template head<2>().squaredNorm() +
         state.velocity.template head<2>().squaredNorm() +
         square(state.velocity.z() + sinking_speed);
}
FLYBOTS_DIFFERENTIATE(touchdown_cost);

}  // namespace flybots
