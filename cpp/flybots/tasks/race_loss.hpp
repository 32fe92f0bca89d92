// What a racer that learns by gradients is charged. A crash has no gradient, so nothing ends its
// flight at a gate: it is charged for how far it misses, and for coming near other things.
#pragma once

#include "flybots/api/vehicle.hpp"
#include "flybots/course/gate.hpp"
#include "flybots/physics/state.hpp"

namespace flybots {

template <class S>
struct RaceLoss {
  static constexpr Role kRole = Role::kLasting;

  S drone_radius;  // m
  S frame_width;
  S frame_depth;
  S beyond;    // how far past a gate's centre it pulls, m
  S approach;  // m for each rad off the way in
  S miss;
  S miss_knee;
  S slant;
  S free;
  S frame;
  S frame_reach;
  S ground;
  S ground_reach;
  S rates;
  S change;
  S look;
  S look_free;
  S flown_rates;
  S coast;
  S corner;
  S bar_reach;
};

/// How far off the way in a drone is, seen from just behind the gate: 0 on the axis in front, and
/// pi straight behind. Distance alone would hold a drone that has missed at the back of the gate.
template <class S>
S approach_angle(const Gate<S>& gate, const Vec3<S>& position) {
  const Vec3<S> local = gate.from_world(position - gate.centre);
  const S angle = atan2(sqrt(square(local.x()) + square(local.z())), gate.half_size - local.y());
  return select(gate.radius > 0.0, S(0.0), angle);
}

/// A point of the body frame, in the default camera's: forward, left and up.
template <class S>
Vec3<S> in_camera(const Vec3<S>& point) {
  const double cos_tilt = std::cos(kCameraTiltDeg * kDegree);
  const double sin_tilt = std::sin(kCameraTiltDeg * kDegree);
  return {cos_tilt * point.x() + sin_tilt * point.z(), point.y(),
          cos_tilt * point.z() - sin_tilt * point.x()};
}

/// The way still to go. With its low point at the very centre, a drone may park there.
template <class S>
S potential(const RaceLoss<S>& weight, const Gate<S>& gate, const Vec3<S>& position) {
  const S beyond = select(gate.radius > 0.0, S(0.0), weight.beyond);
  return (gate.centre + gate.normal * beyond - position).norm() +
         weight.approach * approach_angle(gate, position);
}

/// For every step. `gate` was the next one before it, and `next` is after it.
template <class S>
void add_flying_loss(const RaceLoss<S>& weight, const Gate<S>& gate, const Gate<S>& next,
                     const State<S>& before, const State<S>& after, const Vec4<S>& action,
                     const Vec4<S>& previous_action, S& loss) {
  loss += potential(weight, next, after.position) - potential(weight, gate, before.position) +
          weight.ground * square(max(weight.ground_reach - after.position.z() -
                                         weight.coast * min(after.velocity.z(), 0.0),
                                     0.0)) +
          weight.rates * action.template tail<3>().squaredNorm() +
          weight.flown_rates * after.body_rates.squaredNorm() +
          weight.change * (action - previous_action).squaredNorm();
}

/// The way to a gate. It is held, so that only turning can lessen the charge for looking elsewhere:
/// keeping away from the gate would lessen it too.
template <class S>
struct Bearing {
  static constexpr Role kRole = Role::kHeld;

  Vec3<S> direction;  // world frame
  S weight;
};

template <class S>
void add_look_loss(const RaceLoss<S>& weight, const Bearing<S>& bearing, const State<S>& state,
                   S& loss) {
  const S facing = in_camera<S>(state.attitude.conjugate() * bearing.direction).x();
  loss += bearing.weight * max(weight.look_free - facing, 0.0);
}

/// For the drones with `crosses` of 1, which went by `gate` in this step.
template <class S>
void add_crossing_loss(const RaceLoss<S>& weight, const Gate<S>& gate, const Gate<S>& next,
                       S crosses, const State<S>& before, const State<S>& after, S& loss) {
  const MaskOf<S> is_waypoint = gate.radius > 0.0;
  const Vec3<S> path = after.position - before.position;
  const Vec3<S> way = path / max(path.norm(), 1e-6);
  const Vec3<S> normal = select(is_waypoint, way, gate.normal);
  const S fraction = (gate.centre - before.position).dot(normal) / max(path.dot(normal), 1e-6);
  const Vec3<S> offset = before.position + path * fraction - gate.centre;
  const Vec3<S> at = before.position + path * clamp(fraction, 0.0, 1.0);

  // At a slant, the frame's depth and the drone's width narrow the opening.
  const S slant = 1.0 / max(way.dot(normal), 0.2) - 1.0;
  const S room = select(is_waypoint, gate.radius, max(gate.half_size - weight.drone_radius, 0.02));
  const Vec3<S> local = gate.from_world(offset);
  const S off_centre =
      select(is_waypoint, offset.norm(),
             offset.norm() + weight.corner * (max(abs(local.x()), abs(local.z())) - offset.norm()));
  const S miss = max(off_centre + weight.slant * slant - weight.free * room, 0.0);
  const S knee = min(miss, weight.miss_knee);
  const S charge = weight.miss * knee * (miss - 0.5 * knee);
  loss += select(crosses > 0.0, charge + potential(weight, gate, at) - potential(weight, next, at),
                 S(0.0));
}

/// For a drone near a gate's plane; `counts` says how near. The charge pushes it along that plane,
/// away from the nearest bar. One that also pushed it off the plane would be a wall across the way.
template <class S>
void add_frame_loss(const RaceLoss<S>& weight, const Gate<S>& gate, S counts, const State<S>& state,
                    S& loss) {
  const Vec3<S> local = gate.from_world(state.position - gate.centre);
  const S bar = gate.half_size + 0.5 * weight.frame_width;
  const S clearance = abs(max(abs(local.x()), abs(local.z())) - bar) - 0.5 * weight.frame_width -
                      weight.drone_radius;
  loss += counts * weight.frame * square(max(weight.frame_reach - clearance, 0.0));
}

/// Where a drone is, and the unit vector of its way.
template <class S>
struct Passage {
  static constexpr Role kRole = Role::kHeld;

  Vec3<S> position;
  Vec3<S> way;
};

/// Only a move across the way changes this charge (as in CHOMP: Ratliff et al., 2009). One that
/// also pushed back along the way would stand as a wall before each gate, and stall the drone.
template <class S>
void add_bar_loss(const RaceLoss<S>& weight, const Gate<S>& gate, const Passage<S>& passage,
                  S counts, const State<S>& state, S& loss) {
  const Vec3<S> across =
      state.position - passage.way * passage.way.dot(state.position - passage.position);
  const S clearance =
      distance_to_frame(gate, weight.frame_width, weight.frame_depth, across) - weight.drone_radius;
  loss += counts * square(max(weight.bar_reach - clearance, 0.0));
}

}  // namespace flybots
