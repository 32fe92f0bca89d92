// Observes any number of things nearby, as one field.
#pragma once

#include "flybots/course/obstacle.hpp"
#include "flybots/physics/state.hpp"

namespace flybots {

/// Where a drone feels for things: where it would be after coasting for `horizon` seconds.
template <class S>
struct Feeler {
  static constexpr Role kRole = Role::kHeld;
  static constexpr double kReach = 6;  // scales

  S horizon;
  S per_scale;  // 1/m

  [[nodiscard]] Vec3<S> tip(const State<S>& state) const {
    return state.position + state.velocity * horizon;
  }

  /// Adds one thing's part of a field: (the way to it, 1), weighted by a bell. So the
  /// field is smooth, has no order of things to learn, and is zero in open air.
  void feel(const Vec3<S>& way, S counts, Vec4<S>& field) const {
    const Vec3<S> offset = way * per_scale;
    const S distance2 = offset.squaredNorm();
    const S weight = select(distance2 < kReach * kReach, counts * exp(-0.5 * distance2), S(0.0));
    field.template head<3>() += offset * weight;
    field[3] += weight;
  }
};

template <class S>
// NOLINTNEXTLINE(performance-unnecessary-value-param): what is passed by value is held
void feel_point(const Feeler<S>& feeler, Vec3<S> point, S counts, const State<S>& state,
                Vec4<S>& field) {
  feeler.feel(point - feeler.tip(state), counts, field);
}

template <class S>
void feel_obstacle(const Feeler<S>& feeler, const Obstacle<S>& obstacle, const State<S>& state,
                   Vec4<S>& field) {
  feeler.feel(offset_to(obstacle, feeler.tip(state)), 1.0, field);
}

/// It leaves the field empty, for the next sum.
template <class S>
auto see_field(const State<S>& state, Vec4<S>& field) {
  const auto row =
      in_a_row(state.attitude.toRotationMatrix().transpose() * field.template head<3>(),
               field.template tail<1>());
  field.setZero();
  return row;
}

}  // namespace flybots
