// The race's rules for a learner by gradients.
#include "flybots/tasks/race.hpp"

namespace flybots {
namespace {

/// Going by a gate this near to its centre counts as a pass, in the lesson's lengths.
constexpr double kWidestMiss = 2.5;

/// This far under the ground or out of bounds, a drone's practice is over, m.
constexpr double kDeepest = 1;

}  // namespace

void Race::set_lesson(const Lesson& lesson) {
  const RaceLesson& own = lesson_ = lesson.race;
  loss_ = {radius_,         own.length,       own.progress, own.guide * control_step_,
           own.miss,        own.free_share,   own.centring, own.bar,
           own.margin,      own.frame_margin, own.drift,    own.ground,
           own.safe_height, own.rates,        own.change,   1 / own.least_speed,
           own.top_speed};
  if (own.guide > 0) guide_->switch_on();
}

Mask Race::practise(std::size_t block, const Transition& step, Tape& tape, Real& loss) {
  Standing& standing = standings_[block];
  const Gate<Real> gate = standing.gate;
  const State<Real>& after = step.after;
  const Vec3<Real> from = step.from - gate.centre;
  const Vec3<Real> to = after.position - gate.centre;
  const Vec3<Real> path = to - from;
  const Mask is_waypoint = gate.radius > 0.0;
  const Mask crosses = from.dot(gate.normal) <= 0.0 && to.dot(gate.normal) > 0.0;
  const Mask is_nearest = abs(from.dot(path)) < path.squaredNorm();
  const Mask goes_by = ((is_waypoint && is_nearest) || (!is_waypoint && crosses)) &&
                       to.norm() < max(Real(kWidestMiss * lesson_.length), 2.0 * gate.reach);
  const Mask passed = step.live && (goes_by || find_pass(gate, step.from, after.position).passed);
  course_->reveal(block, step.live, after.position);
  if (any(passed)) {
    start_.record(block, passed, standing.next_gate, after);
    count_pass(block, passed, step.time);
    tape(stage<add_crossing_loss<Real>>, loss_, gate, standing.gate,
         select(passed, Real(1.0), Real(0.0)), step.from, after, loss);
  }
  tape(stage<add_flying_loss<Real>>, loss_, gate, standing.gate, step.from, after, step.action,
       step.previous_action, loss);

  if (lesson_.guide > 0) {
    const Lead<Real> lead = guide_
                                ->advise(block, step.live, standing.next_gate, after.position,
                                         standing.place, lesson_.guide_acceleration)
                                .lead;
    tape(stage<add_guide_loss<Real>>, loss_, lead, after, loss);
  }
  if (lesson_.look > 0) {  // it fades near the gate, where the bearing swings
    const Vec3<Real> way = standing.gate.centre - after.position;
    const Real distance = max(way.norm(), 1e-3);
    const Real weight = lesson_.look * min(distance / lesson_.length, 1.0);
    tape(stage<add_look_loss<Real>>,
         Bearing<Real>{way / distance, sight_.lens().axis, lesson_.look_cone, weight}, after, loss);
  }
  charge_for_nearness(block, after, tape, loss);
  return (passed && has_finished(block)) || after.position.z() < -kDeepest ||
         course_->outline(block).depth_of(after.position) < -kDeepest;
}

void Race::charge_for_nearness(std::size_t block, const State<Real>& state, Tape& tape,
                               Real& loss) const {
  const Scenery things = scenery(block);
  const Passage<Real> passage{state.position, state.velocity / max(state.velocity.norm(), 1.0)};
  const auto is_near = [&](const auto& thing) {
    const Real reach = thing.reach + (radius_ + std::max(lesson_.margin, lesson_.frame_margin));
    return any((thing.centre - state.position).squaredNorm() < square(reach)) &&
           any(intrusion(loss_, thing, state.position) > 0.0);
  };
  for (const Gate<Real>& gate : things.gates) {
    if (is_near(gate)) tape(stage<add_bar_loss<Real>>, loss_, gate, passage, state, loss);
  }
  for (const Obstacle<Real>& obstacle : things.obstacles) {
    if (is_near(obstacle))
      tape(stage<add_obstacle_loss<Real>>, loss_, obstacle, passage, state, loss);
  }
  if (things.bounds != nullptr) {
    Walls<Real> walls{broadcast<Real>((*things.bounds)[0]), broadcast<Real>((*things.bounds)[1])};
    if ((*things.bounds)[0][2] <= 0) walls.low.z() = Scenery::kNoGround;
    tape(stage<add_wall_loss<Real>>, loss_, walls, state, loss);
  }
}

}  // namespace flybots
