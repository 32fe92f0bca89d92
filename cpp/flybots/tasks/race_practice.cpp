// The race's rules for a learner by gradients.
#include "flybots/tasks/race.hpp"

namespace flybots {

void Race::set_lesson(const Lesson& lesson) {
  const auto get = [&](const char* name) {
    return lesson.tuning.contains(name) ? lesson.tuning.at(name) : 1.0;
  };
  loss_ = {radius_,
           frame_.width,
           frame_.depth,
           get("beyond"),
           get("approach"),
           get("miss"),
           get("miss_knee"),
           get("slant"),
           get("free"),
           get("frame"),
           get("frame_reach"),
           get("ground"),
           get("ground_reach"),
           get("rates"),
           get("change"),
           get("look"),
           get("look_free"),
           get("flown_rates"),
           get("coast"),
           get("corner"),
           get("bar_reach")};
  bar_ = get("bar");
  across_ = get("across");
  own_bar_ = get("own_bar");
  look_ = get("look");
  look_near_ = get("look_near");
  span_ = get("span");
  catch_ = get("catch");
  previous_ = get("previous");
  own_frame_ = get("own_frame");
}

Mask Race::practise(std::size_t block, const Transition& step, Tape& tape, Real& loss) {
  Standing& standing = standings_[block];
  const Course::Outline& outline = course_->outline(block);
  const Gate<Real> gate = standing.gate;
  const Vec3<Real>& from = step.before.position;
  const Vec3<Real>& to = step.after.position;
  const Mask crosses_plane =
      (from - gate.centre).dot(gate.normal) <= 0.0 && (to - gate.centre).dot(gate.normal) > 0.0;
  const Mask passed = step.live && ((crosses_plane && (to - gate.centre).norm() < catch_) ||
                                    find_pass(gate, from, to).passed);
  if (any(passed)) {
    start_.record(block, passed, standing.next_gate, step.after);
    count_pass(block, passed, step.time);
    tape(stage<add_crossing_loss<Real>>, loss_, gate, standing.gate,
         select(passed, Real(1.0), Real(0.0)), step.before, step.after, loss);
  }
  tape(stage<add_flying_loss<Real>>, loss_, gate, standing.gate, step.before, step.after,
       step.action, step.previous_action, loss);
  if (look_ > 0) {
    const Vec3<Real> way = standing.gate.centre - to;
    const Real distance = max(way.norm(), 1e-3);
    tape(stage<add_look_loss<Real>>, loss_,
         Bearing<Real>{way / distance, look_ * min(distance * (1 / look_near_), 1.0)}, step.after,
         loss);
  }

  Real index = 0.0;
  for (const Gate<Real>& other : course_->gates(block)) {
    const Mask was_last = course_->following(block, index) == standing.next_gate &&
                          standing.gates_passed + step.time > 0.0;
    const Vec3<Real> local = other.from_world(to - other.centre);
    const Real off_centre = max(abs(local.x()), abs(local.z()));
    const Real own = select(off_centre < other.half_size, Real(own_frame_), Real(0.0));
    const Real counts =
        select(index == standing.next_gate, own, select(was_last, Real(previous_), Real(1.0))) *
        (1.0 - square(local.y() * (1 / span_)));
    const Mask near =
        counts > 0.0 && other.radius == 0.0 &&
        off_centre < other.half_size + loss_.frame_width + loss_.frame_reach + radius_;
    if (any(near))
      tape(stage<add_frame_loss<Real>>, loss_, other, select(near, counts, Real(0.0)), step.after,
           loss);
    const Mask close =
        other.radius == 0.0 && distance_to_frame(other, loss_.frame_width, loss_.frame_depth, to) <
                                   loss_.bar_reach + radius_;
    if (any(close)) {
      const Passage<Real> passage{
          to, step.after.velocity * (across_ / max(step.after.velocity.norm(), 1.0))};
      tape(stage<add_bar_loss<Real>>, loss_, other, passage,
           select(close, select(index == standing.next_gate, Real(own_bar_ * bar_), Real(bar_)),
                  Real(0.0)),
           step.after, loss);
    }
    index += 1.0;
  }
  const Mask finished = passed && standing.next_gate == 0.0 && outline.closed == 0.0;
  return finished || is_outside(block, to) || to.z() < -1.0;
}

}  // namespace flybots
