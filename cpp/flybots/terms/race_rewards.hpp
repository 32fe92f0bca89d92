// The smooth terms of a race's reward.
#pragma once

#include "flybots/control/autopilot.hpp"
#include "flybots/terms/race_costs.hpp"

namespace flybots {

/// tasks/race.cpp says what each is.
template <class S>
struct RaceWeights {
  static constexpr Role kRole = Role::kConstant;

  S progress = 1.0;
  S most_progress = 1e9;  // m in a step
  S approach = 0.0;
  S perception = 0.02;
  S sharpness = 10.0;
  S rates = 2e-4;
  S smoothness = 1e-4;
  S commands_rates = 1.0;  // 1 or 0
};

template <class S>
S progress_reward(const RaceWeights<S>& weight, const Gate<S>& gate, const Vec3<S>& from,
                  const Vec3<S>& to) {
  const S nearer = (gate.centre - from).norm() - (gate.centre - to).norm();
  const S reward = weight.progress * min(nearer, weight.most_progress);
  if (!any(!(weight.approach == 0.0))) return reward;
  return reward + weight.approach * (approach_angle(gate, from) - approach_angle(gate, to));
}

/// `seen` is the way to the gate, in the body frame.
template <class S>
S off_axis_angle(const Vec3<S>& seen) {
  return atan2(seen.template tail<2>().norm(), seen.x());
}

template <class S>
S perception_reward(const RaceWeights<S>& weight, S off_axis) {
  return weight.perception * exp(-weight.sharpness * square(square(off_axis)));
}

template <class S>
S command_reward(const RaceWeights<S>& weight, const Autopilot<S>& autopilot, const State<S>& state,
                 const Vec4<S>& action, const Vec4<S>& previous_action) {
  const RateCommand<S> now = autopilot.rate_command(action);
  const RateCommand<S> before = autopilot.rate_command(previous_action);
  S rates = now.rates.squaredNorm();
  S change = square(now.thrust - before.thrust) + (now.rates - before.rates).squaredNorm();
  // The other modes command no rates: there the flown rates and the bare actions stand in.
  if (const MaskOf<S> is_other = weight.commands_rates < 0.5; any(is_other)) {
    rates = select(is_other, state.body_rates.squaredNorm(), rates);
    change = select(is_other, (action - previous_action).squaredNorm(), change);
  }
  return -weight.rates * rates - weight.smoothness * change;
}

template <class S>
std::array<S, 3> race_terms(const RaceWeights<S>& weight, const Autopilot<S>& autopilot,
                            const Gate<S>& gate, const Vec3<S>& from, const State<S>& after,
                            const Vec4<S>& action, const Vec4<S>& previous_action) {
  return {progress_reward(weight, gate, from, after.position),
          perception_reward(weight, off_axis_angle<S>(after.attitude.conjugate() *
                                                      (gate.centre - after.position))),
          command_reward(weight, autopilot, after, action, previous_action)};
}
FLYBOTS_DIFFERENTIATE(race_terms);

template <class S>
S race_reward(const RaceWeights<S>& weight, const Autopilot<S>& autopilot, const Gate<S>& gate,
              const Vec3<S>& from, const State<S>& after, const Vec4<S>& action,
              const Vec4<S>& previous_action) {
  const auto terms = race_terms(weight, autopilot, gate, from, after, action, previous_action);
  return terms[0] + terms[1] + terms[2];
}
FLYBOTS_DIFFERENTIATE(race_reward);

}  // namespace flybots
