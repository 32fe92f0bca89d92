// The terms of a racer's cost. A crash has no gradient, so smooth penalties stand in for it.
// tasks/race_cost.cpp has the table of their weights, and docs/gradients.md the equations.
#pragma once

#include "flybots/api/residuals.hpp"
#include "flybots/geometry/obstacle.hpp"
#include "flybots/physics/state.hpp"

namespace flybots {

/// The terms' own parameters. tasks/race_cost.cpp says what each is.
template <class S>
struct RaceMargins {
  static constexpr Role kRole = Role::kConstant;

  [[nodiscard]] MaskOf<S> is_box() const { return half_body.x() > 0.0; }

  S drone_radius;
  Vec3<S> half_body;  // zero for a sphere
  S length;
  S softness;
  S top_speed;
  S look_cone;
  S look_softness;
};

/// It stands in for a crash, at a clearance of 0. Inside it goes on as a straight line.
template <class S>
S barrier(const RaceMargins<S>& margins, S clearance) {
  const S depth = -clearance / margins.softness;
  return exp(min(depth, 0.0)) + max(depth, 0.0);
}

/// How far a drone reaches along a direction, times the `length` of that.
template <class S>
S reach_along(const RaceMargins<S>& margins, const Quat<S>& attitude, const Vec3<S>& direction,
              S length) {
  const MaskOf<S> is_box = margins.is_box();
  if (!any(is_box)) return margins.drone_radius * length;
  const Vec3<S> own = attitude.conjugate() * direction;
  return select(is_box, margins.half_body.dot(Vec3<S>(abs(own.x()), abs(own.y()), abs(own.z()))),
                margins.drone_radius * length);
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

template <class S>
S speed_cost(const State<S>& state) {
  return state.velocity.squaredNorm();
}
FLYBOTS_DIFFERENTIATE(speed_cost);

template <class S>
S overspeed_cost(const RaceMargins<S>& margins, const State<S>& state) {
  return square(max(state.velocity.norm() - margins.top_speed, 0.0));
}
FLYBOTS_DIFFERENTIATE(overspeed_cost);

/// Rotors have little authority in yaw, and least at full thrust, so a spin is how control is lost.
template <class S>
S yaw_rate_cost(const State<S>& state) {
  return square(state.body_rates.z());
}
FLYBOTS_DIFFERENTIATE(yaw_rate_cost);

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

/// The share of a step after which it meets a gate's plane. A waypoint's plane is square to the
/// step. The step counts as going at least `least` m through the plane.
template <class S>
S crossing_time(const Gate<S>& gate, S least, const Vec3<S>& from, const State<S>& after) {
  const Vec3<S> path = after.position - from;
  const Vec3<S> normal =
      select<S, 3>(gate.radius > 0.0, path / max(path.norm(), 1e-6), gate.normal);
  return (gate.centre - from).dot(normal) / max(path.dot(normal), least);
}
FLYBOTS_DIFFERENTIATE(crossing_time);

/// A barrier at the nearer side of the opening, and one at the nearer of its top and bottom.
template <class S>
S miss_cost(const RaceMargins<S>& margins, const Gate<S>& gate, const Vec3<S>& from,
            const State<S>& after) {
  const Vec3<S> path = gate.from_world(after.position - from);
  const Vec3<S> offset =
      gate.from_world(from - gate.centre) + path * crossing_time<S>(gate, 1e-6, from, after);
  const auto [beside, above] = gate.beyond_opening(offset);
  // At a slant, the drone's size and the frame's depth narrow the opening.
  const auto side = [&](S beyond, S across, const Vec3<S>& axis) {
    const S tan = clamp(across / max(path.y(), 1e-3), -4.0, 4.0);
    const S reach =
        reach_along<S>(margins, after.attitude, axis - gate.normal * tan, sqrt(1.0 + square(tan)));
    return barrier<S>(margins, -beyond - 0.5 * gate.frame_depth * abs(tan) - reach);
  };
  const S across = select(gate.is_round > 0.0, sqrt(square(path.x()) + square(path.z())), path.x());
  return select(gate.radius > 0.0, barrier<S>(margins, gate.radius - offset.norm()),
                side(beside, across, gate.right) + side(above, path.z(), gate.up));
}
FLYBOTS_DIFFERENTIATE(miss_cost);

/// A drone's position and direction of flight.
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

/// Where a step comes nearest to a thing.
template <class S>
struct Nearest {
  static constexpr Role kRole = Role::kStopGradient;

  Passage<S> passage;
  S share;       // of the step
  Vec3<S> away;  // from the thing; only a box needs it
};

template <class S, class Thing>
S nearness_cost(const RaceMargins<S>& margins, const Thing& thing, const Nearest<S>& nearest,
                const Vec3<S>& from, const State<S>& after) {
  const Vec3<S> point = nearest.passage.across(from + (after.position - from) * nearest.share);
  return barrier<S>(margins, distance_to(thing, point) -
                                 reach_along<S>(margins, after.attitude, nearest.away, 1.0));
}

template <class S>
S frame_cost(const RaceMargins<S>& margins, const Gate<S>& gate, const Nearest<S>& nearest,
             const Vec3<S>& from, const State<S>& after) {
  return nearness_cost(margins, gate, nearest, from, after);
}
FLYBOTS_DIFFERENTIATE(frame_cost);

template <class S>
S obstacle_cost(const RaceMargins<S>& margins, const Obstacle<S>& obstacle,
                const Nearest<S>& nearest, const Vec3<S>& from, const State<S>& after) {
  return nearness_cost(margins, obstacle, nearest, from, after);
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
    sum += barrier(margins, min(to_low, to_high));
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
  // It levels off, so that little speed is spent where the gate is far out of view anyway.
  return margins.look_softness *
         log(1.0 + max(margins.look_cone - facing, 0.0) / margins.look_softness);
}
FLYBOTS_DIFFERENTIATE(look_cost);

}  // namespace flybots
