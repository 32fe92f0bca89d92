// What a drone observes of the others in its world, and its cost for nearing them.
#pragma once

#include "flybots/geometry/crowd.hpp"

namespace flybots {

/// Its position and velocity from a drone, in that one's body frame.
template <class S>
auto see_rival(const Rival<S>& rival, const State<S>& state) {
  constexpr double kOutOfMind = -20;  // m ahead, where a missing one is taken to be
  const Mat3<S> to_body = state.attitude.toRotationMatrix().transpose();
  return in_a_row(select<S, 3>(rival.is_present > 0.0, to_body * (rival.position - state.position),
                               {S(kOutOfMind), S(0.0), S(0.0)}),
                  select<S, 3>(rival.is_present > 0.0, to_body * (rival.velocity - state.velocity),
                               Vec3<S>::Zero()));
}
FLYBOTS_DIFFERENTIATE(see_rival);

/// Within `range` of a rival's centre. The rival has a stop-gradient, so each drone learns its best
/// response to the others.
template <class S>
S rival_cost(const Rival<S>& rival, S range, const State<S>& state) {
  return rival.is_present * square(max(range - (rival.position - state.position).norm(), 0.0));
}
FLYBOTS_DIFFERENTIATE(rival_cost);

}  // namespace flybots
