#include "flybots/tasks/race_view.hpp"

namespace flybots {
namespace {

/// Obstacles are observed around where the drone would be after coasting this long, s.
constexpr std::array kHorizons{0.0, 0.25, 0.5};

/// Sums (the way to its centre, 1) over every frame but the next, each weighted by a bell of 1 m
/// deviation. So it is smooth, has no order of gates to learn, and is zero in open air.
Vec4<Real> obstacles_at(std::span<const Gate<Real>> gates, Real next_gate,
                        const Vec3<Real>& point) {
  Vec4<Real> field = Vec4<Real>::Zero();
  Real index = 0.0;
  for (const Gate<Real>& gate : gates) {
    const Vec3<Real> offset = gate.centre - point;
    const Real distance2 = offset.squaredNorm();
    const Mask counts = distance2 < 36.0 && gate.radius == 0.0 && !(next_gate == index);
    const Real weight = select(counts, exp(-0.5 * distance2), Real(0.0));
    field.head<3>() += offset * weight;
    field[3] += weight;
    index += 1.0;
  }
  return field;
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
          Scope::kPolicy)) {}

std::vector<Slice> RaceView::slices(const Track& track, const Triple& gate_offset) const {
  Slice position{"position", 3, {5}};
  if (!relative_position_ && !relative_heading_ && !track.gates.empty()) {
    Eigen::AlignedBox3d box(broadcast<double>(track.start));
    for (const TrackGate& gate : track.gates) box.extend(broadcast<double>(gate.position));
    const Eigen::Vector3d centre = box.center() + broadcast<double>(gate_offset);
    position.centre.assign(centre.begin(), centre.end());
    position.spread = {std::max(box.sizes().maxCoeff() / 3, 3.0)};
  }
  std::vector<Slice> result{position,
                            {"velocity", 3, {4}},
                            {"rotation", 9, {0.6}},
                            {"gate_corners", 12, {3}},
                            {"previous_action", kActionSize, {0.7}}};
  if (gates_ahead_ > 1) result.push_back({"later_corners", 12 * (gates_ahead_ - 1), {6}});
  if (observe_obstacles_) result.push_back({"obstacles", 4 * kHorizons.size() + 1, {0.2}});
  return result;
}

[[gnu::flatten]] void RaceView::observe(const Course& course, std::size_t block, Real next_gate,
                                        const View& view, ObservationWriter out) const {
  const State<Real>& state = view.estimate;
  const Mat3<Real> rotation = state.attitude.toRotationMatrix();
  Real index = next_gate;
  const Gate<Real> gate = course.gate(block, index);

  const Vec3<Real> position = relative_position_ ? state.position - gate.centre : state.position;
  if (relative_heading_) {
    Mat3<Real> turned;
    for (int axis = 0; axis < 3; ++axis) turned.col(axis) = gate.from_world(rotation.col(axis));
    out << gate.from_world(position) << gate.from_world(state.velocity) << turned;
  } else {
    out << position << state.velocity << rotation;
  }
  out << corners_in_body(gate, state.position, rotation).transpose() << view.previous_action;
  for (int ahead = 1; ahead < gates_ahead_; ++ahead) {
    index = course.following(block, index);
    out << corners_in_body(course.gate(block, index), state.position, rotation).transpose();
  }
  if (!observe_obstacles_) return;
  for (const double horizon : kHorizons) {
    const Vec4<Real> field = obstacles_at(course.gates(block), next_gate,
                                          state.position + state.velocity * Real(horizon));
    out << rotation.transpose() * field.head<3>() << field.tail<1>();
  }
  out << Eigen::Matrix<Real, 1, 1>(exp(-max(state.position.z(), 0.0)));  // the ground is one too
}

}  // namespace flybots
