// Single gates and obstacles.
#include "bindings.hpp"

namespace flybots::bindings {
namespace {

/// For points with any leading axes.
template <class Measure>
py::array distances(const Input<double>& points, const Measure& measure) {
  if (points.ndim() == 0 || points.shape(points.ndim() - 1) != 3)
    throw py::value_error("points must have a shape that ends in 3");
  py::array_t<double> result(Shape(points.shape(), points.shape() + points.ndim() - 1));
  measure(std::span(reinterpret_cast<const Triple*>(points.data()), result.size()),
          result.mutable_data());
  return result;
}

}  // namespace

TrackGate read_gate(py::handle object) {
  TrackGate gate;
  take(object, "position", gate.position);
  take(object, "yaw", gate.yaw);
  take(object, "pitch", gate.pitch);
  take(object, "roll", gate.roll);
  take(object, "width", gate.width);
  take(object, "height", gate.height);
  take(object, "radius", gate.radius);
  take(object, "is_round", gate.is_round);
  take(object, "frame_width", gate.frame_width);
  take(object, "frame_index", gate.frame_index);
  take(object, "stand", gate.stand);
  return gate;
}

TrackObstacle read_obstacle(py::handle object) {
  TrackObstacle obstacle;
  const auto* shape =
      std::ranges::find(kObstacleShapeNames, object.attr("shape").cast<std::string>());
  obstacle.shape = static_cast<ObstacleShape>(shape - kObstacleShapeNames.begin());
  take(object, "position", obstacle.position);
  take(object, "yaw", obstacle.yaw);
  take(object, "half_extent", obstacle.half_extent);
  return obstacle;
}

void bind_geometry(py::module_& module) {
  module.def("gate_shape", [](const py::object& gate) {
    const auto [axes, corners] = shape_of(read_gate(gate));
    return std::pair(axes, corners);
  });
  module.def("gate_clearance", [](const py::object& gate, double drone_radius) {
    return clearance_in(read_gate(gate), drone_radius);
  });
  module.def("gate_stand", [](const py::object& gate, double frame_width) {
    const TrackObstacle post = stand_of(read_gate(gate), frame_width);
    return std::tuple(post.position, post.yaw, post.half_extent);
  });
  module.def("frame_distances",
             [](const py::object& gate, double width, double depth, const Input<double>& points) {
               return distances(points, [&](std::span<const Triple> all, double* result) {
                 measure_distances(read_gate(gate), width, depth, all, result);
               });
             });
  module.def("obstacle_distances", [](const py::object& obstacle, const Input<double>& points) {
    return distances(points, [&](std::span<const Triple> all, double* result) {
      measure_distances(read_obstacle(obstacle), all, result);
    });
  });
}

}  // namespace flybots::bindings
