#include "flybots/tasks/race_observation.hpp"

namespace flybots {
namespace {

/// Obstacles are observed around where the drone would be after coasting this long, s.
constexpr std::array kHorizons{0.0, 0.25, 0.5};

constexpr const char* kCornersMeaning =
    "the next gate's opening relative to the drone, body frame, m: x, y, z of the top-right, "
    "top-left, bottom-left and bottom-right corner, as seen flying through";

std::string obstacles_meaning(double scale) {
  return text("with lengths in units of ", scale,
              " m: for where the drone would coast to in 0, 0.25 and 0.5 s, the sum of (the offset "
              "in the body frame, 1) x exp(-offset^2 / 2) over the centre of every other frame and "
              "the nearest point of every obstacle, within 6; last, exp(-height)");
}

[[gnu::flatten, gnu::noinline]] void observe_obstacles(const Course& course, std::size_t block,
                                                       Real own_frame, double scale,
                                                       const State<Real>& state, FrameWriter& out) {
  const Vec3<Real> furthest = Probe<Real>{kHorizons.back(), 0.0}.tip(state);
  const Scenery known = course.near(
      block, Pose::kKnown, {state.position, furthest, Probe<Real>::kReach * scale, !Mask{}});
  for (const double horizon : kHorizons) {
    const Probe<Real> probe{horizon, 1 / scale};
    const Vec3<Real> tip = probe.tip(state);
    const auto is_near = [&](const auto& thing) {
      const Real reach = thing.reach + Probe<Real>::kReach * scale;
      return any((thing.centre - tip).squaredNorm() < square(reach));
    };
    Vec4<Real> sum = Vec4<Real>::Zero();
    const Tape::Scope scope(out.tape, sum);
    for (const Gate<Real>& gate : known.gates) {
      if (!is_near(gate)) continue;
      const Mask counts = gate.is_solid() && !(gate.frame_index == own_frame);
      out.run(stage<probe_point<Real>>, probe, gate.centre, select(counts, Real(1.0), Real(0.0)),
              state, sum);
    }
    for (const Obstacle<Real>& obstacle : known.obstacles) {
      if (is_near(obstacle)) out.run(stage<probe_obstacle<Real>>, probe, obstacle, state, sum);
    }
    out.add(stage<see_proximity<Real>>, state, sum);
  }
  out.add(stage<see_ground<Real>>, Real(1 / scale), state);
}

/// A course's usual leg, over that of `train`.
double course_scale(const Track& track) {
  constexpr double kUsualLeg = 6;  // m
  double length = 0;
  Eigen::Vector3d from = broadcast<double>(track.start);
  for (const TrackGate& gate : track.gates) {
    length += (broadcast<double>(gate.position) - from).norm();
    from = broadcast<double>(gate.position);
  }
  const auto legs = static_cast<double>(track.gates.size());
  return legs > 0 ? std::max(length / legs / kUsualLeg, 0.2) : 1;
}

constexpr Tags kObserved = tag::kPolicy | tag::kView;

}  // namespace

RaceObservation::RaceObservation(Options& options, const CourseSettings& course)
    : relative_position_(options.flag("relative_position", false,
                                      "observe the position relative to the next gate", kObserved)),
      relative_heading_(options.flag(
          "relative_heading", false,
          "observe the position, velocity and rotation in axes aligned with the next gate's yaw",
          kObserved)) {
  const Track& track = course.track;
  // However long the legs, what is taken from the next gate matters most when it is near.
  const double scale = course_scale(track);
  const char* axes = relative_heading_
                         ? "axes turned about the vertical to the next gate's right, forward and up"
                         : "world frame";
  const char* origin = relative_position_ ? "the drone minus the next gate's centre, " : "";
  Slice position{"position", 3, text(origin, axes, ", m"), {5 * std::min(scale, 1.0)}};
  if (!relative_position_ && !relative_heading_ && !track.gates.empty()) {
    Eigen::AlignedBox3d box(broadcast<double>(track.start));
    for (const TrackGate& gate : track.gates) box.extend(broadcast<double>(gate.position));
    const Eigen::Vector3d centre = box.center() + broadcast<double>(course.gate_offset);
    position.centre.assign(centre.begin(), centre.end());
    position.spread = {std::max(box.sizes().maxCoeff() / 3, 3 * scale)};
  }
  slices_ = {
      position,
      {"velocity", 3, text(axes, ", m/s"), {4 * std::sqrt(scale)}},
      {"rotation", 9, text("the matrix from the body frame to the ", axes, ", row by row"), {0.6}},
      {"gate_corners", 12, kCornersMeaning, {3 * std::min(scale, 1.0)}},
      previous_action_slice()};
  add_optional_terms(options, scale);
}

void RaceObservation::add_term(Slice slice, Term term) {
  slices_.push_back(std::move(slice));
  terms_.push_back(std::move(term));
}

/// Each with its option, its slice and its stages. Stored policies rely on their order.
void RaceObservation::add_optional_terms(Options& options, double scale) {
  const int later =
      options.integer("gates_ahead", 1, {1, 8},
                      "number of upcoming gates whose corners are observed", kObserved) -
      1;
  if (later > 0) {
    add_term({"later_corners",
              12 * later,
              "the same as gate_corners for each of the gates after it, in order",
              {6 * scale}},
             [later](const Known& known, FrameWriter& out) {
               Real index = known.next_gate;
               for (int i = 0; i < later; ++i) {
                 index = known.course.following(known.block, index);
                 out.add(stage<see_corners<Real>>,
                         known.course.gates().pick(known.block, Pose::kKnown, !Mask{}, index),
                         known.state);
               }
             });
  }

  const bool has_obstacles = options.flag(
      "observe_obstacles", false,
      "also observe proximity features of the ground, gate frames and obstacles", kObserved);
  const double near =
      options.number("obstacle_scale", 1, {0.01, 100},
                     "length scale of the proximity features of observe_obstacles, m", kObserved);
  options.need({"obstacle_scale"}, has_obstacles, "observe_obstacles");
  if (has_obstacles) {
    add_term({"obstacles", 4 * kHorizons.size() + 1, obstacles_meaning(near), {0.2}},
             [near](const Known& known, FrameWriter& out) {
               observe_obstacles(known.course, known.block, known.next.frame_index, near,
                                 known.state, out);
             });
  }

  if (options.flag("observe_body_rates", false, "also observe the body rates", kObserved)) {
    add_term({"body_rates", 3, kRatesMeaning, {5}}, [](const Known& known, FrameWriter& out) {
      out.add(stage<see_body_rates<Real>>, known.state);
    });
  }
}

[[gnu::flatten]] void RaceObservation::observe(const Course& course, std::size_t block,
                                               Real next_gate, const Gate<Real>& gate,
                                               const View& view, FrameWriter out) const {
  const State<Real>& state = view.estimate;
  const Placement<Gate<Real>>& gates = course.gates();
  Gate<Real> picked;
  const Gate<Real>& next =
      gates.hides() ? picked = gates.pick(block, Pose::kKnown, !Mask{}, next_gate) : gate;
  if (relative_position_ || relative_heading_) {
    Viewpoint<Real> from{next.centre, next.yaw};
    if (!relative_position_) from.origin.setZero();
    if (!relative_heading_) from.yaw = {1.0, 0.0};
    out.add(stage<see_pose_from<Real>>, from, state);
  } else {
    out.add(stage<see_pose<Real>>, state);
  }
  out.add(stage<see_corners<Real>>, next, state);
  out.add(stage<see_action<Real>>, view.previous_action);
  if (terms_.empty()) return;
  FrameWriter rest = out;  // so that `out` stays in registers
  for (const Term& term : terms_) term({state, course, block, next_gate, next}, rest);
}

}  // namespace flybots
