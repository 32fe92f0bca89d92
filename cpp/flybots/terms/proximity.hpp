// Proximity features: any number of things nearby, observed as one sum of four numbers.
#pragma once

#include "flybots/geometry/obstacle.hpp"
#include "flybots/physics/state.hpp"

namespace flybots {

/// The features are taken around where the drone would be after coasting for `horizon` seconds.
template <class S>
struct Probe {
  static constexpr Role kRole = Role::kStopGradient;
  static constexpr double kReach = 6;  // scales

  S horizon;
  S per_scale;  // 1/m

  [[nodiscard]] Vec3<S> tip(const State<S>& state) const {
    return state.position + state.velocity * horizon;
  }

  /// Adds one thing's (offset, 1), weighted by a Gaussian. So the sum is smooth, has no order of
  /// things to learn, and is zero in open air.
  void add(const Vec3<S>& way, S counts, Vec4<S>& sum) const {
    const Vec3<S> offset = way * per_scale;
    const S distance2 = offset.squaredNorm();
    const S weight = select(distance2 < kReach * kReach, counts * exp(-0.5 * distance2), S(0.0));
    sum.template head<3>() += offset * weight;
    sum[3] += weight;
  }
};

template <class S>
// NOLINTNEXTLINE(performance-unnecessary-value-param): by value, it has a stop-gradient
void probe_point(const Probe<S>& probe, Vec3<S> point, S counts, const State<S>& state,
                 Vec4<S>& sum) {
  probe.add(point - probe.tip(state), counts, sum);
}
FLYBOTS_DIFFERENTIATE(probe_point);

template <class S>
void probe_obstacle(const Probe<S>& probe, const Obstacle<S>& obstacle, const State<S>& state,
                    Vec4<S>& sum) {
  probe.add(offset_to(obstacle, probe.tip(state)), 1.0, sum);
}
FLYBOTS_DIFFERENTIATE(probe_obstacle);

template <class S>
auto see_proximity(const State<S>& state, const Vec4<S>& sum) {
  return in_a_row(state.attitude.toRotationMatrix().transpose() * sum.template head<3>(),
                  sum.template tail<1>());
}
FLYBOTS_DIFFERENTIATE(see_proximity);

}  // namespace flybots
