// What a racer that learns by gradients is charged, in metres of progress. A crash has no gradient,
// so nothing ends its flight at a gate: it is charged for how far it misses, and for nearing bars.
#pragma once

#include "flybots/api/vehicle.hpp"
#include "flybots/course/gate.hpp"
#include "flybots/physics/state.hpp"

namespace flybots {

template <class S>
struct RaceLoss {
  static constexpr Role kRole = Role::kLasting;

  S drone_radius;  // m, as are the next two
  S frame_width;
  S frame_depth;
  S miss;  // per m^2, as is the next
  S bar;
  S per_pace;  // 1 / the speed below which a drone is charged for crawling, s/m
};

/// How far from a gate's centre a drone may pass, m.
template <class S>
S room_in(const RaceLoss<S>& weight, const Gate<S>& gate) {
  return select(gate.radius > 0.0, gate.radius, gate.half_size - weight.drone_radius);
}

/// The charges suit 0.45 m of room. With less they are steeper, and begin later.
template <class S>
S tightness(const RaceLoss<S>& weight, const Gate<S>& gate) {
  return 0.45 / clamp(room_in(weight, gate), 0.1, 0.45);
}

/// How far off the way in a drone is, seen from just behind the gate: 0 on the axis in front, and
/// pi straight behind. Distance alone would hold a drone that has missed at the back of the gate.
template <class S>
S approach_angle(const Gate<S>& gate, const Vec3<S>& position) {
  const Vec3<S> local = gate.from_world(position - gate.centre);
  const S angle = atan2(sqrt(square(local.x()) + square(local.z())), gate.half_size - local.y());
  return select(gate.radius > 0.0, S(0.0), angle);
}

/// The way still to go, to a point past the gate: were it the centre, a drone could park there.
template <class S>
S potential(const Gate<S>& gate, const Vec3<S>& position) {
  const S beyond = select(gate.radius > 0.0, S(0.0), S(0.4));
  return (gate.centre + gate.normal * beyond - position).norm() + approach_angle(gate, position);
}

/// For every step. `gate` was the next one before it, and `next` is after it.
template <class S>
void add_flying_loss(const RaceLoss<S>& weight, const Gate<S>& gate, const Gate<S>& next,
                     const Vec3<S>& from, const State<S>& after, const Vec4<S>& action,
                     const Vec4<S>& previous_action, S& loss) {
  constexpr double kSafeHeight = 0.5;  // m
  const S too_low = max(min(S(kSafeHeight), next.centre.z()) - after.position.z(), 0.0);
  // Else a drone may learn to creep through a hairpin's gate and back out, which is slower.
  loss += 0.5 * square(max(1.0 - after.velocity.norm() * weight.per_pace, 0.0));
  loss += potential(next, after.position) - potential(gate, from) + 2.0 * square(too_low) +
          2e-3 * action.template tail<3>().squaredNorm() +
          5e-3 * (action - previous_action).squaredNorm();
}

/// For the drones with `crosses` of 1, which went by `gate` in this step.
template <class S>
void add_crossing_loss(const RaceLoss<S>& weight, const Gate<S>& gate, const Gate<S>& next,
                       S crosses, const Vec3<S>& from, const State<S>& after, S& loss) {
  constexpr double kFreeShare = 0.55;  // of the room
  constexpr double kKnee = 0.5;        // m of miss, beyond which the charge grows only linearly
  const MaskOf<S> is_waypoint = gate.radius > 0.0;
  const Vec3<S> path = after.position - from;
  const Vec3<S> way = path / max(path.norm(), 1e-6);
  const Vec3<S> normal = select(is_waypoint, way, gate.normal);
  const S fraction = (gate.centre - from).dot(normal) / max(path.dot(normal), 1e-6);
  const Vec3<S> offset = gate.from_world(from + path * fraction - gate.centre);
  const S off_centre = select(is_waypoint, offset.norm(), max(abs(offset.x()), abs(offset.z())));

  // At a slant, the drone's width and the frame's depth narrow the opening.
  const S narrowing =
      (weight.drone_radius + weight.frame_depth + 0.02) * (1.0 / max(way.dot(normal), 0.2) - 1.0);
  const S miss = max(off_centre + narrowing - kFreeShare * room_in(weight, gate), 0.0);
  const S knee = min(miss, kKnee);
  const S charge = weight.miss * tightness(weight, gate) * knee * (miss - 0.5 * knee);
  const Vec3<S> at = from + path * clamp(fraction, 0.0, 1.0);
  loss += select(crosses > 0.0, charge + potential(gate, at) - potential(next, at), S(0.0));
}

/// How far a drone is inside the margin that it should leave around a frame, m.
template <class S>
S intrusion(const RaceLoss<S>& weight, const Gate<S>& gate, const Vec3<S>& position) {
  const S margin = weight.drone_radius + 0.2 / tightness(weight, gate);
  const S depth =
      margin - distance_to_frame(gate, weight.frame_width, weight.frame_depth, position);
  return select(gate.radius > 0.0, S(0.0), max(depth, 0.0));
}

/// Where a drone is, and its direction of flight, which is shorter than 1 at a crawl.
template <class S>
struct Passage {
  static constexpr Role kRole = Role::kHeld;

  Vec3<S> position;
  Vec3<S> way;
};

/// Only a move across the way changes this charge. One that also pushed back along the way would
/// stand as a wall before each gate, and stall the drone.
template <class S>
void add_bar_loss(const RaceLoss<S>& weight, const Gate<S>& gate, const Passage<S>& passage,
                  const State<S>& state, S& loss) {
  const Vec3<S> across =
      state.position - passage.way * passage.way.dot(state.position - passage.position);
  loss += weight.bar * square(tightness(weight, gate) * intrusion(weight, gate, across));
}

/// A point of the body frame, in the default camera's: forward, left and up.
template <class S>
Vec3<S> in_camera(const Vec3<S>& point) {
  const double cos_tilt = std::cos(kCameraTiltDeg * kDegree);
  const double sin_tilt = std::sin(kCameraTiltDeg * kDegree);
  return {cos_tilt * point.x() + sin_tilt * point.z(), point.y(),
          cos_tilt * point.z() - sin_tilt * point.x()};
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
void add_look_loss(const Bearing<S>& bearing, const State<S>& state, S& loss) {
  constexpr double kFreeCosine = 0.85;  // 32 degrees off the camera's axis
  const S facing = in_camera<S>(state.attitude.conjugate() * bearing.direction).x();
  loss += bearing.weight * max(kFreeCosine - facing, 0.0);
}

}  // namespace flybots
