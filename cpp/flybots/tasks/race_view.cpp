#include "flybots/tasks/race_view.hpp"

#include "flybots/tasks/race_stages.hpp"

namespace flybots {
namespace {

/// Obstacles are observed around where the drone would be after coasting this long, s.
constexpr std::array kHorizons{0.0, 0.25, 0.5};

constexpr const char* kCornersMeaning =
    "the next gate's opening relative to the drone, body frame, m: x, y, z of the top-right, "
    "top-left, bottom-left and bottom-right corner, as seen flying through";
constexpr const char* kObstaclesMeaning =
    "for where the drone would coast to in 0, 0.25 and 0.5 s, the sum over every other frame "
    "within 6 m of (the offset to its centre in the body frame, 1) x exp(-offset^2 / 2 m^2); last, "
    "exp(-height / 1 m)";

[[gnu::flatten, gnu::noinline]] void observe_obstacles(std::span<const Gate<Real>> gates,
                                                       Real next_gate, const State<Real>& state,
                                                       FrameWriter& out) {
  Vec4<Real> own = Vec4<Real>::Zero();
  Vec4<Real>& field = out.sum != nullptr ? *out.sum : own;
  for (const double horizon : kHorizons) {
    Real index = 0.0;
    for (const Gate<Real>& gate : gates) {
      const Real counts = select(gate.radius > 0.0 || next_gate == index, Real(0.0), Real(1.0));
      out.run(stage<add_obstacle<Real>>, gate, counts, Real(horizon), state, field);
      index += 1.0;
    }
    out.add(stage<see_obstacles<Real>>, state, field);
  }
  out.add(stage<see_ground<Real>>, state);
}

}  // namespace

RaceView::RaceView(Options& options)
    : gates_ahead_(options.integer("gates_ahead", 1, {1, 8}, "how many coming gates are observed",
                                   Scope::kPolicy)),
      observe_obstacles_(options.flag("observe_obstacles", false,
                                      "also observe the ground and the other gates near the path",
                                      Scope::kPolicy)),
      relative_position_(options.flag("relative_position", false,
                                      "observe the position relative to the next gate",
                                      Scope::kPolicy)),
      relative_heading_(options.flag(
          "relative_heading", false,
          "observe position, velocity and rotation in axes turned to face as the next gate does",
          Scope::kPolicy)),
      observe_body_rates_(options.flag("observe_body_rates", false, "also observe the body rates",
                                       Scope::kPolicy)) {}

std::vector<Slice> RaceView::slices(const Track& track, const Triple& gate_offset) const {
  const char* axes = relative_heading_
                         ? "axes turned about the vertical to the next gate's right, forward and up"
                         : "world frame";
  const char* origin = relative_position_ ? "the drone minus the next gate's centre, " : "";
  Slice position{"position", 3, text(origin, axes, ", m"), {5}};
  if (!relative_position_ && !relative_heading_ && !track.gates.empty()) {
    Eigen::AlignedBox3d box(broadcast<double>(track.start));
    for (const TrackGate& gate : track.gates) box.extend(broadcast<double>(gate.position));
    const Eigen::Vector3d centre = box.center() + broadcast<double>(gate_offset);
    position.centre.assign(centre.begin(), centre.end());
    position.spread = {std::max(box.sizes().maxCoeff() / 3, 3.0)};
  }
  std::vector<Slice> result{
      position,
      {"velocity", 3, text(axes, ", m/s"), {4}},
      {"rotation", 9, text("the matrix from the body frame to the ", axes, ", row by row"), {0.6}},
      {"gate_corners", 12, kCornersMeaning, {3}},
      {"previous_action",
       kActionSize,
       "the policy's last output, before smoothing; zeros at the start",
       {0.7},
       {0},
       false}};
  if (gates_ahead_ > 1)
    result.push_back({"later_corners",
                      12 * (gates_ahead_ - 1),
                      "the same as gate_corners for each of the gates after it, in order",
                      {6}});
  if (observe_obstacles_)
    result.push_back({"obstacles", 4 * kHorizons.size() + 1, kObstaclesMeaning, {0.2}});
  if (observe_body_rates_) result.push_back({"body_rates", 3, kRatesMeaning, {5}});
  return result;
}

[[gnu::flatten]] void RaceView::observe(const Course& course, std::size_t block, Real next_gate,
                                        const Gate<Real>& gate, const View& view,
                                        FrameWriter out) const {
  const State<Real>& state = view.estimate;
  if (relative_position_ || relative_heading_) {
    Gate<Real> axes = gate;
    if (!relative_position_) axes.centre.setZero();
    if (!relative_heading_) {
      axes.cos_yaw = 1.0;
      axes.sin_yaw = 0.0;
    }
    out.add(stage<see_pose_from<Real>>, axes, state);
  } else {
    out.add(stage<see_pose<Real>>, state);
  }
  out.add(stage<see_corners<Real>>, gate, state);
  out.add(stage<see_action<Real>>, view.previous_action);
  Real index = next_gate;
  for (int ahead = 1; ahead < gates_ahead_; ++ahead) {
    index = course.following(block, index);
    out.add(stage<see_corners<Real>>, course.gate(block, index), state);
  }
  if (observe_obstacles_) observe_obstacles(course.gates(block), next_gate, state, out);
  if (observe_body_rates_) out.add(stage<see_body_rates<Real>>, state);
}

}  // namespace flybots
