// What the core says of itself, as dicts.
#include "bindings.hpp"

namespace flybots::bindings {
namespace {

using namespace py::literals;

py::list write_slices(const std::vector<Slice>& slices) {
  py::list result;
  for (const Slice& slice : slices) {
    result.append(py::dict("name"_a = slice.name, "size"_a = slice.size,
                           "meaning"_a = slice.meaning, "spread"_a = slice.spread,
                           "centre"_a = slice.centre, "is_delayed"_a = slice.is_delayed,
                           "columns"_a = slice.columns));
  }
  return result;
}

Slice read_slice(py::handle slice) {
  return {slice["name"].cast<std::string>(),
          slice["size"].cast<int>(),
          slice["meaning"].cast<std::string>(),
          slice["spread"].cast<std::vector<double>>(),
          slice["centre"].cast<std::vector<double>>(),
          slice["is_delayed"].cast<bool>(),
          slice.contains("columns") ? slice["columns"].cast<int>() : 0};
}

py::dict write_kinds(const std::vector<Column>& columns) {
  constexpr std::array kKinds{"reward", "count", "measure", "flag", "event"};
  py::dict kinds;
  for (const Column& column : columns)
    kinds[py::str(column.name)] = kKinds[static_cast<int>(column.kind)];
  return kinds;
}

Code read_code(py::handle object) {
  Code code;
  take(object, "constants", code.constants);
  take(object, "steps", code.steps);
  take(object, "results", code.results);
  return code;
}

std::vector<ScriptPort> read_ports(py::handle list) {
  std::vector<ScriptPort> ports;
  for (const auto& [array, seat, index] :
       list.cast<std::vector<std::tuple<std::string, int, int>>>())
    ports.push_back({array, seat, index});
  return ports;
}

Script read_script(py::handle object) {
  Script script;
  take(object, "name", script.name);
  take(object, "memory", script.memory);
  take(object, "rays", script.rays);
  take(object, "sets_goal", script.sets_goal);
  for (std::size_t i = 0; i < script.programs.size(); ++i) {
    const py::object given = object.attr("programs")[py::int_(i)];
    script.programs[i] = {read_ports(given.attr("inputs")), read_ports(given.attr("outputs")),
                          read_code(given.attr("forward")), read_code(given.attr("backward")),
                          given.attr("differentiated").cast<std::vector<int>>()};
  }
  return script;
}

py::tuple as_tuple(const Triple& triple) { return {py::cast(triple)}; }

py::list write_gates(const std::vector<TrackGate>& gates) {
  py::list result;
  for (const TrackGate& gate : gates) {
    result.append(py::dict("position"_a = as_tuple(gate.position), "yaw"_a = gate.yaw,
                           "pitch"_a = gate.pitch, "roll"_a = gate.roll, "width"_a = gate.width,
                           "height"_a = gate.height, "radius"_a = gate.radius,
                           "is_round"_a = gate.is_round, "frame_width"_a = gate.frame_width,
                           "frame_index"_a = gate.frame_index));
  }
  return result;
}

py::list write_obstacles(const std::vector<TrackObstacle>& obstacles) {
  py::list result;
  for (const auto& [shape, position, yaw, half_extent] : obstacles) {
    result.append(py::dict("shape"_a = kObstacleShapeNames[static_cast<int>(shape)],
                           "position"_a = as_tuple(position), "yaw"_a = yaw,
                           "half_extent"_a = as_tuple(half_extent)));
  }
  return result;
}

}  // namespace

std::optional<Extension> read_extension(const std::optional<py::dict>& extension) {
  if (!extension) return std::nullopt;
  const py::dict& given = *extension;
  Extension result{{},
                   given["reward_terms"].cast<std::optional<std::vector<std::string>>>(),
                   given["endings"].cast<std::vector<std::string>>(),
                   given["judges_success"].cast<bool>(),
                   given["has_force"].cast<bool>(),
                   given["conditions"].cast<std::vector<int>>()};
  if (given.contains("script")) result.script = read_script(given["script"]);
  if (!given["frame"].is_none()) {
    std::vector<Slice>& frame = result.frame.emplace();
    for (const py::handle slice : given["frame"]) frame.push_back(read_slice(slice));
  }
  return result;
}

py::dict write_layout(const Layout& layout) {
  py::dict truncates;
  for (const Reason& reason : layout.reasons) truncates[py::str(reason.name)] = reason.truncates;
  py::list action;
  for (const auto& [name, unit, at] : layout.action) {
    action.append(py::dict("name"_a = name, "unit"_a = unit, "at_minus_one"_a = at[0],
                           "at_zero"_a = at[1], "at_one"_a = at[2]));
  }
  return py::dict(
      "observation"_a = write_slices(layout.observation),
      "privileged"_a = write_slices(layout.privileged), "frame_size"_a = size_of(layout.frame),
      "task_frame"_a = write_slices(layout.task.frame), "kinds"_a = write_kinds(layout.columns),
      "task_kinds"_a = write_kinds(layout.task.columns), "truncates"_a = truncates,
      "action"_a = action, "hover_action"_a = layout.hover_action, "tune"_a = layout.tune,
      "smooth_columns"_a = layout.task.smooth_columns, "has_goal"_a = layout.task.has_goal,
      "shown"_a = layout.task.shown);
}

py::dict write_track(const Track& track) {
  return py::dict("start"_a = track.start, "gates"_a = write_gates(track.gates));
}

py::dict write_surroundings(const Surroundings& surroundings) {
  py::object bounds = py::none();
  if (const auto& own = surroundings.bounds)
    bounds = py::make_tuple(as_tuple((*own)[0]), as_tuple((*own)[1]));
  return py::dict("ground"_a = surroundings.ground, "gates"_a = write_gates(surroundings.gates),
                  "obstacles"_a = write_obstacles(surroundings.obstacles), "bounds"_a = bounds,
                  "frame_depth"_a = surroundings.frame_depth,
                  "pad_radius"_a = surroundings.pad_radius,
                  "goal_radius"_a = surroundings.goal_radius);
}

}  // namespace flybots::bindings
