// The terms of a racer's cost. A crash has no gradient, so smooth penalties stand in for it.
// tasks/race_cost.cpp has the table of their weights, and docs/gradients.md the equations.
#pragma once

#include "flybots/api/residuals.hpp"
#include "flybots/geometry/obstacle.hpp"
#include "flybots/physics/state.hpp"

namespace flybots {

/// Where the terms begin. tasks/race_cost.cpp says what each is.
template <class S>
struct RaceMargins {
  static constexpr Role kRole = Role::kConstant;

  S drone_radius;
  S length;
  S free_share;
  S drift;
  S obstacle_margin;
  S frame_margin;
  S safe_height;
  S least_speed;
  S top_speed;
  S look_cone;
};

/// The penalties suit a clearance of 0.45 m. With less they are steeper, and begin later.
template <class S>
S tightness(S clearance) {
  return 0.45 / clamp(clearance, 0.1, 0.45);
}

/// How far off the way in a drone is, seen from just behind the gate: 0 on the axis in front, and
/// pi straight behind. Distance alone would hold a drone that has missed at the back of the gate.
template <class S>
S approach_angle(const Gate<S>& gate, const Vec3<S>& position) {
  const Vec3<S> local = gate.from_world(position - gate.centre);
  const S angle = atan2(sqrt(square(local.x()) + square(local.z())), gate.half_size() - local.y());
  return select(gate.radius > 0.0, S(0.0), angle);
}

/// The distance still to go, to a point past the gate: were it the centre, a drone could park
/// there.
template <class S>
S potential(const RaceMargins<S>& margins, const Gate<S>& gate, const Vec3<S>& position) {
  const S beyond = select(gate.radius > 0.0, S(0.0), 0.4 * margins.length);
  return (gate.centre + gate.normal * beyond - position).norm() +
         margins.length * approach_angle(gate, position);
}

/// `gate` was the next one before the step, and `next` is after it.
template <class S>
S progress_cost(const RaceMargins<S>& margins, const Gate<S>& gate, const Gate<S>& next,
                const Vec3<S>& from, const State<S>& after) {
  return potential(margins, next, after.position) - potential(margins, gate, from);
}
FLYBOTS_DIFFERENTIATE(progress_cost);

/// Without it a drone may learn to creep through a hairpin's gate and back out, which is slower.
template <class S>
S crawl_cost(const RaceMargins<S>& margins, const State<S>& state) {
  return square(max(1.0 - state.velocity.norm() / margins.least_speed, 0.0));
}
FLYBOTS_DIFFERENTIATE(crawl_cost);

template <class S>
S overspeed_cost(const RaceMargins<S>& margins, const State<S>& state) {
  return square(max(state.velocity.norm() - margins.top_speed, 0.0));
}
FLYBOTS_DIFFERENTIATE(overspeed_cost);

template <class S>
S ground_cost(const RaceMargins<S>& margins, S gate_height, const State<S>& state) {
  return square(max(min(margins.safe_height, gate_height) - state.position.z(), 0.0));
}
FLYBOTS_DIFFERENTIATE(ground_cost);

template <class S>
S rates_cost(const Vec4<S>& action) {
  return action.template tail<3>().squaredNorm();
}
FLYBOTS_DIFFERENTIATE(rates_cost);

template <class S>
S action_change_cost(const Vec4<S>& action, const Vec4<S>& previous_action) {
  return (action - previous_action).squaredNorm();
}
FLYBOTS_DIFFERENTIATE(action_change_cost);

/// Where a step meets a gate's plane. A waypoint's is square to the step.
template <class S>
struct PlaneCrossing {
  PlaneCrossing(const Gate<S>& gate, const Vec3<S>& from, const Vec3<S>& to) : path(to - from) {
    const Vec3<S> way = path / max(path.norm(), 1e-6);
    const Vec3<S> normal = select(gate.radius > 0.0, way, gate.normal);
    fraction = (gate.centre - from).dot(normal) / max(path.dot(normal), 1e-6);
    cos_slant = way.dot(normal);
  }

  Vec3<S> path;
  S fraction;  // of the step
  S cos_slant;
};

/// For the drones with `crosses` of 1, which went by `gate` in this step: a Huber loss on how far
/// outside the middle of its opening.
template <class S>
S miss_cost(const RaceMargins<S>& margins, const Gate<S>& gate, S crosses, const Vec3<S>& from,
            const State<S>& after) {
  const PlaneCrossing<S> crossing(gate, from, after.position);
  const Vec3<S> offset = gate.from_world(from + crossing.path * crossing.fraction - gate.centre);
  const auto [beside, above] = gate.beyond_opening(offset);
  const S off_centre =
      select(gate.radius > 0.0, offset.norm(), max(beside, above) + gate.half_size());
  // At a slant, the drone's width and the frame's depth narrow the opening.
  const S narrowing =
      (margins.drone_radius + gate.frame_depth + 0.02) * (1.0 / max(crossing.cos_slant, 0.2) - 1.0);
  // The part of the estimate's drift that slower flight would avoid.
  const S drift = margins.drift * (kPositionPrior.amplitude[1] * after.velocity.norm() +
                                   kPositionPrior.amplitude[2] * after.body_rates.norm());
  const S clearance = gate.clearance(margins.drone_radius);
  const S miss = max(off_centre + narrowing + drift - margins.free_share * clearance, 0.0);
  const S knee = min(miss, 0.5 / tightness(clearance));  // m
  return select(crosses > 0.0, square(tightness(clearance)) * knee * (miss - 0.5 * knee), S(0.0));
}
FLYBOTS_DIFFERENTIATE(miss_cost);

/// For the same drones. It takes back the progress that cutting the corner at a gate would gain.
template <class S>
S corner_cost(const RaceMargins<S>& margins, const Gate<S>& gate, const Gate<S>& next, S crosses,
              const Vec3<S>& from, const State<S>& after) {
  const PlaneCrossing<S> crossing(gate, from, after.position);
  const Vec3<S> at = from + crossing.path * clamp(crossing.fraction, 0.0, 1.0);
  return select(crosses > 0.0, potential(margins, gate, at) - potential(margins, next, at), S(0.0));
}
FLYBOTS_DIFFERENTIATE(corner_cost);

/// A drone's position and direction of flight, which is shorter than 1 at a crawl.
template <class S>
struct Passage {
  static constexpr Role kRole = Role::kStopGradient;

  Vec3<S> position;
  Vec3<S> way;

  /// The same point, with a stop-gradient along the way. A penalty that also pushed back along it
  /// would stand as a wall before each gate, and stall the drone.
  [[nodiscard]] Vec3<S> across(const Vec3<S>& point) const {
    return point - way * way.dot(point - position);
  }
};

/// How far a drone is inside the margin that it should leave around a thing, scaled to
/// the metres of a usual course.
template <class S>
S intrusion(const RaceMargins<S>& margins, const Gate<S>& gate, const Vec3<S>& position) {
  const S depth = margins.frame_margin - (distance_to(gate, position) - margins.drone_radius) *
                                             tightness(gate.clearance(margins.drone_radius));
  return select(gate.is_solid(), max(depth, 0.0), S(0.0));
}

template <class S>
S intrusion(const RaceMargins<S>& margins, const Obstacle<S>& obstacle, const Vec3<S>& position) {
  const S clearance = distance_to(obstacle, position) - margins.drone_radius;
  return 0.2 * clamp(1.0 - clearance / margins.obstacle_margin, 0.0, 3.0);
}

template <class S>
S frame_cost(const RaceMargins<S>& margins, const Gate<S>& gate, const Passage<S>& passage,
             const State<S>& state) {
  return square(intrusion(margins, gate, passage.across(state.position)));
}
FLYBOTS_DIFFERENTIATE(frame_cost);

template <class S>
S obstacle_cost(const RaceMargins<S>& margins, const Obstacle<S>& obstacle,
                const Passage<S>& passage, const State<S>& state) {
  return square(intrusion(margins, obstacle, passage.across(state.position)));
}
FLYBOTS_DIFFERENTIATE(obstacle_cost);

template <class S>
struct Walls {
  static constexpr Role kRole = Role::kStopGradient;

  Vec3<S> low;
  Vec3<S> high;
};

template <class S>
S wall_cost(const RaceMargins<S>& margins, const Walls<S>& walls, const State<S>& state) {
  S sum = 0.0;
  for (int axis = 0; axis < 3; ++axis) {
    const S to_low = state.position[axis] - walls.low[axis];
    const S to_high = walls.high[axis] - state.position[axis];
    sum += square(0.2 * max(1.0 - min(to_low, to_high) / margins.obstacle_margin, 0.0));
  }
  return sum;
}
FLYBOTS_DIFFERENTIATE(wall_cost);

/// The velocity that the reference path asks for: along the path, and towards it.
template <class S>
struct PathVelocity {
  static constexpr Role kRole = Role::kStopGradient;

  Passage<S> passage;  // with the path's direction
  Vec3<S> velocity;
  S pull;  // towards the path, m/s for each m
};

template <class S>
S path_cost(const RaceMargins<S>& margins, const PathVelocity<S>& wanted, const State<S>& state) {
  const Vec3<S> moved = wanted.passage.across(state.position) - wanted.passage.position;
  const Vec3<S> error = state.velocity - (wanted.velocity - moved * wanted.pull);
  return sqrt(error.squaredNorm() + 0.05 * margins.length);
}
FLYBOTS_DIFFERENTIATE(path_cost);

/// The direction of a gate. Its stop-gradient leaves turning as the only way to lessen the cost of
/// looking elsewhere: keeping away from the gate would lessen it too.
template <class S>
struct Bearing {
  static constexpr Role kRole = Role::kStopGradient;

  Vec3<S> direction;  // world frame
  Vec3<S> axis;       // the camera's, body frame
};

template <class S>
S look_cost(const RaceMargins<S>& margins, const Bearing<S>& bearing, const State<S>& state) {
  const S facing = bearing.axis.dot(state.attitude.conjugate() * bearing.direction);
  return max(margins.look_cone - facing, 0.0);
}
FLYBOTS_DIFFERENTIATE(look_cost);

}  // namespace flybots
