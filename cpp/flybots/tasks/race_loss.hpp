// What a racer that learns by gradients is charged, in metres of progress. A crash has no gradient,
// so nothing ends its flight at a gate: it is charged for how far it misses, and for nearing
// things.
#pragma once

#include "flybots/api/residuals.hpp"
#include "flybots/course/obstacle.hpp"
#include "flybots/physics/state.hpp"

namespace flybots {

/// `RaceLesson` says what each of these is.
template <class S>
struct RaceLoss {
  static constexpr Role kRole = Role::kLasting;

  S drone_radius;
  S length;
  S progress;
  S guide;  // for each step, and so in s
  S miss;
  S free_share;
  S centring;
  S bar;
  S margin;
  S frame_margin;
  S drift;
  S ground;
  S safe_height;
  S rates;
  S change;
  S per_least_speed;
  S top_speed;
};

/// The charges suit 0.45 m of room. With less they are steeper, and begin later.
template <class S>
S tightness(S room) {
  return 0.45 / clamp(room, 0.1, 0.45);
}

/// The room to leave for the part of the estimate's drift that slower flight would avoid, m.
/// Residuals are held constant in the slopes, so nothing else would tell a drone of it.
template <class S>
S drift_allowance(const RaceLoss<S>& weight, const State<S>& state) {
  return weight.drift * (kPositionPrior.amplitude[1] * state.velocity.norm() +
                         kPositionPrior.amplitude[2] * state.body_rates.norm());
}

/// How far off the way in a drone is, seen from just behind the gate: 0 on the axis in front, and
/// pi straight behind. Distance alone would hold a drone that has missed at the back of the gate.
template <class S>
S approach_angle(const Gate<S>& gate, const Vec3<S>& position) {
  const Vec3<S> local = gate.from_world(position - gate.centre);
  const S angle = atan2(sqrt(square(local.x()) + square(local.z())), gate.half_size() - local.y());
  return select(gate.radius > 0.0, S(0.0), angle);
}

/// The way still to go, to a point past the gate: were it the centre, a drone could park there.
template <class S>
S potential(const RaceLoss<S>& weight, const Gate<S>& gate, const Vec3<S>& position) {
  const S beyond = select(gate.radius > 0.0, S(0.0), 0.4 * weight.length);
  return weight.progress * ((gate.centre + gate.normal * beyond - position).norm() +
                            weight.length * approach_angle(gate, position));
}

/// For every step. `gate` was the next one before it, and `next` is after it.
template <class S>
void add_flying_loss(const RaceLoss<S>& weight, const Gate<S>& gate, const Gate<S>& next,
                     const Vec3<S>& from, const State<S>& after, const Vec4<S>& action,
                     const Vec4<S>& previous_action, S& loss) {
  const S too_low = max(min(weight.safe_height, next.centre.z()) - after.position.z(), 0.0);
  const S speed = after.velocity.norm();
  // Else a drone may learn to creep through a hairpin's gate and back out, which is slower.
  loss += 0.5 * weight.progress * square(max(1.0 - speed * weight.per_least_speed, 0.0));
  loss += 0.02 * square(max(speed - weight.top_speed, 0.0));
  loss += potential(weight, next, after.position) - potential(weight, gate, from) +
          weight.ground * square(too_low) + weight.rates * action.template tail<3>().squaredNorm() +
          weight.change * (action - previous_action).squaredNorm();
}

/// For the drones with `crosses` of 1, which went by `gate` in this step.
template <class S>
void add_crossing_loss(const RaceLoss<S>& weight, const Gate<S>& gate, const Gate<S>& next,
                       S crosses, const Vec3<S>& from, const State<S>& after, S& loss) {
  const MaskOf<S> is_waypoint = gate.radius > 0.0;
  const Vec3<S> path = after.position - from;
  const Vec3<S> way = path / max(path.norm(), 1e-6);
  const Vec3<S> normal = select(is_waypoint, way, gate.normal);
  const S fraction = (gate.centre - from).dot(normal) / max(path.dot(normal), 1e-6);
  const Vec3<S> offset = gate.from_world(from + path * fraction - gate.centre);
  const auto [beside, above] = gate.beyond_opening(offset);
  const S off_centre = select(is_waypoint, offset.norm(), max(beside, above) + gate.half_size());

  // At a slant, the drone's width and the frame's depth narrow the opening.
  const S narrowing =
      (weight.drone_radius + gate.frame_depth + 0.02) * (1.0 / max(way.dot(normal), 0.2) - 1.0);
  const S room = gate.clearance(weight.drone_radius);
  const S miss =
      max(off_centre + narrowing + drift_allowance(weight, after) - weight.free_share * room, 0.0);
  const S knee = min(miss, 0.5 / tightness(room));  // m, beyond which the charge grows linearly
  const S charge = weight.miss * square(tightness(room)) * knee * (miss - 0.5 * knee);
  const Vec3<S> at = from + path * clamp(fraction, 0.0, 1.0);
  const S detour = potential(weight, gate, at) - potential(weight, next, at);
  loss += select(crosses > 0.0, charge + weight.centring * detour, S(0.0));
}

/// Where a drone is, and its direction of flight, which is shorter than 1 at a crawl.
template <class S>
struct Passage {
  static constexpr Role kRole = Role::kHeld;

  Vec3<S> position;
  Vec3<S> way;

  /// The same point, which only a move across the way would change.
  [[nodiscard]] Vec3<S> across(const Vec3<S>& point) const {
    return point - way * way.dot(point - position);
  }
};

/// How far a drone is inside the margin that it should leave around a thing, scaled to
/// the metres of a usual course.
template <class S>
S intrusion(const RaceLoss<S>& weight, const Gate<S>& gate, const Vec3<S>& position) {
  const S depth = weight.frame_margin - (distance_to(gate, position) - weight.drone_radius) *
                                            tightness(gate.clearance(weight.drone_radius));
  return select(gate.is_solid(), max(depth, 0.0), S(0.0));
}

template <class S>
S intrusion(const RaceLoss<S>& weight, S clearance) {
  return 0.2 * clamp(1.0 - clearance / weight.margin, 0.0, 3.0);
}

template <class S>
S intrusion(const RaceLoss<S>& weight, const Obstacle<S>& obstacle, const Vec3<S>& position) {
  return intrusion<S>(weight, distance_to(obstacle, position) - weight.drone_radius);
}

/// A charge that also pushed back along the way would stand as a wall before each gate, and stall
/// the drone.
template <class S>
void add_bar_loss(const RaceLoss<S>& weight, const Gate<S>& gate, const Passage<S>& passage,
                  const State<S>& state, S& loss) {
  loss += weight.bar * square(intrusion(weight, gate, passage.across(state.position)));
}

template <class S>
void add_obstacle_loss(const RaceLoss<S>& weight, const Obstacle<S>& obstacle,
                       const Passage<S>& passage, const State<S>& state, S& loss) {
  loss += weight.bar * square(intrusion(weight, obstacle, passage.across(state.position)));
}

template <class S>
struct Walls {
  static constexpr Role kRole = Role::kHeld;

  Vec3<S> low;
  Vec3<S> high;
};

/// The ground has a charge of its own.
template <class S>
void add_wall_loss(const RaceLoss<S>& weight, const Walls<S>& walls, const State<S>& state,
                   S& loss) {
  for (int axis = 0; axis < 3; ++axis) {
    const S to_low = state.position[axis] - walls.low[axis];
    const S to_high = walls.high[axis] - state.position[axis];
    const S depth = 0.2 * max(1.0 - min(to_low, to_high) / weight.margin, 0.0);
    loss += weight.bar * square(depth);
  }
}

/// The velocity that a guide asks for: along its line, and towards it.
template <class S>
struct Lead {
  static constexpr Role kRole = Role::kHeld;

  Passage<S> passage;  // with the line's way
  Vec3<S> velocity;
  S pull;  // towards the line, m/s for each m
};

template <class S>
void add_guide_loss(const RaceLoss<S>& weight, const Lead<S>& lead, const State<S>& state,
                    S& loss) {
  const Vec3<S> moved = lead.passage.across(state.position) - lead.passage.position;
  const Vec3<S> error = state.velocity - (lead.velocity - moved * lead.pull);
  loss += weight.guide * sqrt(error.squaredNorm() + 0.05 * weight.length);
}

/// The way to a gate. It is held, so that only turning can lessen the charge for looking elsewhere:
/// keeping away from the gate would lessen it too.
template <class S>
struct Bearing {
  static constexpr Role kRole = Role::kHeld;

  Vec3<S> direction;  // world frame
  Vec3<S> axis;       // the camera's, body frame
  S free_cosine;      // of the angle between them
  S weight;
};

template <class S>
void add_look_loss(const Bearing<S>& bearing, const State<S>& state, S& loss) {
  const S facing = bearing.axis.dot(state.attitude.conjugate() * bearing.direction);
  loss += bearing.weight * max(bearing.free_cosine - facing, 0.0);
}

}  // namespace flybots
