#include "flybots/tasks/race_cost.hpp"

namespace flybots {
namespace {

using Margins = RaceMargins<Real>;

struct CostTerm {
  const char* name;  // of its weight
  double weight;     // unless the learner gives another
  const char* help;
  void (*add)(const Margins& margins, const RaceStep& step, CostWriter cost);
};

/// The direction in which the distance to a thing grows.
template <class Thing>
[[gnu::noinline]] Vec3<Real> away_from(const Thing& thing, const Vec3<Real>& point, Real distance) {
  Vec3<Real> away;
  for (int axis = 0; axis < 3; ++axis)
    away[axis] = distance_to<Real>(thing, point + Vec3<Real>::Unit(axis) * Real(1e-3)) - distance;
  return away / max(away.norm(), 1e-9);
}

/// Adds a term for each of the things that any drone is near, where its step comes nearest.
template <auto Function, class Thing>
[[gnu::flatten]] void add_for_near(Stage<Function> term, const Placement<Thing>& all,
                                   const Margins& margins, const RaceStep& step, CostWriter cost) {
  constexpr double kReach = 7;  // times the softness, where a barrier is 0.001
  constexpr double kCrawl = 1;  // m/s
  const Vec3<Real> path = step.after.position - step.from;
  const Real speed = step.after.velocity.norm();
  const Vec3<Real> way = step.after.velocity / max(speed, 1e-3);
  // A drone that hovers near a thing would pay in every step, which outweighs the pull of its gate.
  const CostWriter faded = cost.times(min(speed / kCrawl, 1.0));
  const Real near = margins.drone_radius + kReach * margins.softness;
  const Real swept = near + path.norm();
  const auto nearby =
      all.near(step.block, Pose::kActual, {step.from, step.after.position, near, !Mask{}});
  const auto is_near = [&](const Thing& thing) {
    return thing.is_solid() && may_be_within(thing, step.from, swept);
  };
  for_each_that(nearby, is_near, [&](const Thing& thing) {
    Real share = 0.0;
    Real least = near;
    for (const double tried : {1 / 3.0, 2 / 3.0, 1.0}) {
      const Real distance = distance_to<Real>(thing, step.from + path * Real(tried));
      share = select(distance < least, Real(tried), share);
      least = min(distance, least);
    }
    const Mask counts = thing.is_solid() && least < near;
    if (!any(counts)) return;
    const Vec3<Real> point = step.from + path * share;
    const Vec3<Real> away =
        any(margins.is_box()) ? away_from(thing, point, least) : Vec3<Real>::Zero();
    faded.only(counts).add(term, margins, thing, Nearest<Real>{{point, way}, share, away},
                           step.from, step.after);
  });
}

/// The unit of the cost is a metre of progress. The learner gives the weights.
constexpr std::array kTerms{
    CostTerm{"progress", 1, "for each m more that is left to go to the next gate",
             [](const Margins& margins, const RaceStep& step, CostWriter cost) {
               cost.add(stage<progress_cost<Real>>, margins, step.gate, step.next, step.from,
                        step.after);
             }},
    CostTerm{"time", 0, "for each second later that a gate is crossed",
             [](const Margins& /*margins*/, const RaceStep& step, CostWriter cost) {
               constexpr double kLeastSpeed = 0.5;  // through the gate, m/s
               if (!any(step.passed)) return;
               cost.only(step.passed)
                   .times(step.duration)
                   .add(stage<crossing_time<Real>>, step.gate, Real(kLeastSpeed * step.duration),
                        step.from, step.after);
             }},
    CostTerm{"miss", 0, "of the barriers in a gate's opening, where it is crossed",
             [](const Margins& margins, const RaceStep& step, CostWriter cost) {
               if (!any(step.passed)) return;
               cost.only(step.passed)
                   .add(stage<miss_cost<Real>>, margins, step.gate, step.from, step.after);
             }},
    CostTerm{"frames", 0, "of the barrier around each frame, in each step",
             [](const Margins& margins, const RaceStep& step, CostWriter cost) {
               add_for_near(stage<frame_cost<Real>>, step.course.gates(), margins, step, cost);
             }},
    CostTerm{"obstacles", 0, "the same for each obstacle",
             [](const Margins& margins, const RaceStep& step, CostWriter cost) {
               add_for_near(stage<obstacle_cost<Real>>, step.course.obstacles(), margins, step,
                            cost);
             }},
    CostTerm{"bounds", 0, "the same for the ground and the track's bounds",
             [](const Margins& margins, const RaceStep& step, CostWriter cost) {
               Walls<Real> walls = step.bounds;
               // A climb counts as height, or the barrier would hold a take-off upright.
               constexpr double kClimbTime = 0.2;  // s
               const Real climb = kClimbTime * max(step.after.velocity.z(), 0.0);
               walls.low.z() = max(walls.low.z(), 0.0) - climb;
               cost.add(stage<wall_cost<Real>>, margins, walls, step.after);
             }},
    CostTerm{"speed", 0, "for each step and (m/s)^2",
             [](const Margins& /*margins*/, const RaceStep& step, CostWriter cost) {
               cost.add(stage<speed_cost<Real>>, step.after);
             }},
    CostTerm{"overspeed", 0, "the same, above top_speed",
             [](const Margins& margins, const RaceStep& step, CostWriter cost) {
               cost.add(stage<overspeed_cost<Real>>, margins, step.after);
             }},
    CostTerm{"yaw_rate", 0, "for each step and (rad/s)^2 about body z",
             [](const Margins& /*margins*/, const RaceStep& step, CostWriter cost) {
               cost.add(stage<yaw_rate_cost<Real>>, step.after);
             }},
    CostTerm{"rates", 0, "for the squares of the last three actions",
             [](const Margins& /*margins*/, const RaceStep& step, CostWriter cost) {
               cost.add(stage<rates_cost<Real>>, step.action);
             }},
    CostTerm{"action_change", 0, "for the square of each action's change",
             [](const Margins& /*margins*/, const RaceStep& step, CostWriter cost) {
               cost.add(stage<action_change_cost<Real>>, step.action, step.previous_action);
             }},
    CostTerm{"reference_path", 0, "for each step and m/s off the reference path's velocity",
             [](const Margins& margins, const RaceStep& step, CostWriter cost) {
               cost.add(stage<path_cost<Real>>, margins, step.follow(step.live), step.after);
             }},
    // Inside a thin wall the barrier is flat, and only the path knows the way round.
    CostTerm{"detour", 0, "the same, only in a step that touches an obstacle",
             [](const Margins& margins, const RaceStep& step, CostWriter cost) {
               const auto near = step.course.obstacles().near(
                   step.block, Pose::kActual,
                   {step.from, step.after.position, margins.drone_radius, step.live});
               const Mask hit = Scenery{.obstacles = near}
                                    .hits(step.from, step.after.position,
                                          get_lane(margins.drone_radius, 0), step.live)
                                    .obstacle;
               if (!any(hit)) return;
               cost.only(hit).add(stage<path_cost<Real>>, margins, step.follow(hit), step.after);
             }},
    CostTerm{"look", 0, "for each step of looking away from the next gate",
             [](const Margins& margins, const RaceStep& step, CostWriter cost) {
               const Vec3<Real> way = step.next.centre - step.after.position;
               const Real distance = max(way.norm(), 1e-3);
               // It fades near the gate, where the bearing swings.
               cost.times(min(distance / margins.length, 1.0))
                   .add(stage<look_cost<Real>>, margins,
                        Bearing<Real>{way / distance, step.camera_axis}, step.after);
             }},
};

}  // namespace

RaceCost::RaceCost(Options& options, double drone_radius, const std::optional<Triple>& body)
    : margins_{
          drone_radius,
          broadcast<Real>(body.value_or(Triple{})) * Real(0.5),
          options.number("length", 1, kPositive, "the scale of the gates, m: 1 for those of 1.2 m"),
          options.number("softness", 0.1, kPositive, "over which a barrier falls to 1/e, m"),
          options.number("top_speed", 0, kNotNegative, "m/s"),
          options.number("look_cone", 0.85, {-1, 1},
                         "the cosine of the angle off the camera's axis that costs nothing"),
          options.number("look_softness", 1, kPositive, "beyond which that cost levels off")} {
  for (const CostTerm& term : kTerms)
    weights_.push_back(options.number(term.name, term.weight, kNotNegative, term.help));
}

void RaceCost::add(const RaceStep& step, CostWriter cost) const {
  for (std::size_t i = 0; i < kTerms.size(); ++i) {
    if (weights_[i] != 0) kTerms[i].add(margins_, step, cost.times(weights_[i]));
  }
}

}  // namespace flybots
