// The geometry of single gates and obstacles, for callers that check or draw a track.
#include "flybots/geometry/course.hpp"

namespace flybots {

GateShape shape_of(const TrackGate& gate) {
  const Gate<double> own = make_gate<double>(gate, 0, 0, 0);
  const auto corners = corners_in_body<double>(own, Vec3<double>::Zero(), Mat3<double>::Identity());
  GateShape shape{{as_triple(own.right), as_triple(own.normal), as_triple(own.up)}, {}};
  for (int i = 0; i < 4; ++i) shape.corners[i] = as_triple(corners.col(i));
  return shape;
}

double clearance_in(const TrackGate& gate, double drone_radius) {
  return make_gate<double>(gate, 0, 0, 0).clearance(drone_radius);
}

TrackObstacle stand_of(const TrackGate& gate, double frame_width) {
  return describe(stand_under(make_gate<double>(gate, 0, frame_width, 0), gate.stand));
}

void measure_distances(const TrackGate& gate, double frame_width, double frame_depth,
                       std::span<const Triple> points, double* distances) {
  const Gate<double> own = make_gate<double>(gate, 0, frame_width, frame_depth);
  for (const Triple& point : points) *distances++ = distance_to(own, broadcast<double>(point));
}

void measure_distances(const TrackObstacle& obstacle, std::span<const Triple> points,
                       double* distances) {
  const Obstacle<double> own = make_obstacle<double>(obstacle);
  for (const Triple& point : points) *distances++ = distance_to(own, broadcast<double>(point));
}

}  // namespace flybots
