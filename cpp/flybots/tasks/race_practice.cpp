// The race's rules for a learner by gradients.
#include "flybots/tasks/race.hpp"

namespace flybots {
namespace {

/// Crossing a gate's plane this near to its centre counts as a pass, m.
constexpr double kWidestMiss = 2.5;

/// This far under the ground, a drone's practice is over, m.
constexpr double kDeepest = 1;

}  // namespace

void Race::set_lesson(const Lesson& lesson) {
  const double miss = 200 * std::pow(0.045, 1 - lesson.caution);
  const double bar = 53 * std::pow(lesson.caution, 3);
  const double pace = std::sqrt(acceleration_ * 0.5);  // round a turn of 0.5 m
  loss_ = {radius_, frame_.width, frame_.depth, miss, bar, 1 / pace};
  look_weight_ = lesson.look_weight;
}

Mask Race::practise(std::size_t block, const Transition& step, Tape& tape, Real& loss) {
  const Standing& standing = standings_[block];
  const Gate<Real> gate = standing.gate;
  const State<Real>& after = step.after;
  const Vec3<Real> from = step.from - gate.centre;
  const Vec3<Real> to = after.position - gate.centre;
  const Mask goes_by =
      from.dot(gate.normal) <= 0.0 && to.dot(gate.normal) > 0.0 && to.norm() < kWidestMiss;
  const Mask passed = step.live && (goes_by || find_pass(gate, step.from, after.position).passed);
  if (any(passed)) {
    start_.record(block, passed, standing.next_gate, after);
    count_pass(block, passed, step.time);
    tape(stage<add_crossing_loss<Real>>, loss_, gate, standing.gate,
         select(passed, Real(1.0), Real(0.0)), step.from, after, loss);
  }
  tape(stage<add_flying_loss<Real>>, loss_, gate, standing.gate, step.from, after, step.action,
       step.previous_action, loss);

  if (look_weight_ > 0) {  // it fades within 1 m of the gate, where the bearing swings
    const Vec3<Real> way = standing.gate.centre - after.position;
    const Real distance = max(way.norm(), 1e-3);
    tape(stage<add_look_loss<Real>>,
         Bearing<Real>{way / distance, look_weight_ * min(distance, 1.0)}, after, loss);
  }
  const Passage<Real> passage{after.position, after.velocity / max(after.velocity.norm(), 1.0)};
  for (const Gate<Real>& other : course_->gates(block)) {
    if (any(intrusion(loss_, other, after.position) > 0.0))
      tape(stage<add_bar_loss<Real>>, loss_, other, passage, after, loss);
  }
  const Mask finished =
      passed && standing.next_gate == 0.0 && course_->outline(block).closed == 0.0;
  return finished || is_outside(block, after.position) || after.position.z() < -kDeepest;
}

}  // namespace flybots
