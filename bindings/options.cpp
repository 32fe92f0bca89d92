#include <cstring>

#include "bindings.hpp"

namespace flybots::bindings {
namespace {

Vehicle read_vehicle(py::handle object) {
  Vehicle vehicle;
  take(object, "mass", vehicle.mass);
  take(object, "inertia", vehicle.inertia);
  take(object, "rotor_positions", vehicle.rotor_positions);
  take(object, "rotor_spins", vehicle.rotor_spins);
  take(object, "thrust_coefficient", vehicle.thrust_coefficient);
  take(object, "torque_per_thrust", vehicle.torque_per_thrust);
  take(object, "max_rotor_speed", vehicle.max_rotor_speed);
  take(object, "motor_time_constant", vehicle.motor_time_constant);
  take(object, "drag", vehicle.drag);
  take(object, "radius", vehicle.radius);
  take(object, "max_body_rates", vehicle.max_body_rates);
  take(object, "rotor_drag", vehicle.rotor_drag);
  take(object, "translational_lift", vehicle.translational_lift);
  take(object, "quadratic_drag", vehicle.quadratic_drag);
  take(object, "rotor_inertia", vehicle.rotor_inertia);
  take(object, "motor_time_constant_down", vehicle.motor_time_constant_down);
  take(object, "rotor_radius", vehicle.rotor_radius);
  if (const py::object source = object.attr("battery"); !source.is_none()) {
    Battery& battery = vehicle.battery.emplace();
    take(source, "cells", battery.cells);
    take(source, "capacity_ah", battery.capacity_ah);
    take(source, "efficiency", battery.efficiency);
  }
  take(object, "body", vehicle.body);
  if (const py::object source = object.attr("controller"); !source.is_none()) {
    take(source, "name", vehicle.controller);
    take(source, "tune", vehicle.tune);
  }
  return vehicle;
}

Track read_track(py::handle object) {
  Track track;
  take(object, "start", track.start);
  for (const py::handle gate : object.attr("placed_gates")())
    track.gates.push_back(read_gate(gate));
  for (const py::handle obstacle : object.attr("placed_obstacles")())
    track.obstacles.push_back(read_obstacle(obstacle));
  take(object, "bounds", track.bounds);
  take(object, "start_yaw", track.start_yaw);
  return track;
}

template <int Inputs, int Functions>
void take_process(py::handle object, FittedProcess<Inputs, Functions>& process) {
  take(object, "low", process.low);
  take(object, "high", process.high);
  take(object, "length_scales", process.length_scales);
  take(object, "frequencies", process.frequencies);
  const auto functions = object.attr("functions").cast<std::array<py::object, Functions>>();
  for (int i = 0; i < Functions; ++i) {
    take(functions[i], "amplitudes", process.functions[i].amplitudes);
    take(functions[i], "mean", process.functions[i].mean);
    take(functions[i], "factor", process.functions[i].factor);
  }
}

SharedResiduals read_residuals(py::handle object) {
  auto residuals = std::make_shared<FittedResiduals>();
  if (const py::object source = object.attr("observation"); !source.is_none()) {
    take_process(source, residuals->observation.emplace(FittedObservation{}));
  }
  if (const py::object source = object.attr("force"); !source.is_none()) {
    FittedForce& force = residuals->force.emplace(FittedForce{});
    take(source, "mass", force.mass);
    take(source, "thrust_coefficient", force.thrust_coefficient);
    take(source, "drag", force.drag);
    take(source, "top_speed", force.top_speed);
    take(source, "aerodynamics", force.aerodynamics);
    take_process(source.attr("process"), force.process);
  }
  return residuals;
}

SharedPath read_path(py::handle object) {
  const py::tuple spline = object.attr("pieces")();
  const Input<double> knots(spline[0]);
  const Input<double> pieces(spline[1]);
  auto path = std::make_shared<Path>();
  path->knots.assign(knots.data(), knots.data() + knots.size());
  const double* coefficients = checked(pieces, "the path's pieces", {knots.size() - 1, 4, 4});
  path->pieces.resize(pieces.shape(0));
  std::memcpy(path->pieces.data(), coefficients, pieces.nbytes());
  take(object, "is_closed", path->is_closed);
  return path;
}

/// What fits no kind of option becomes its text, for the core to refuse with what it expected.
OptionValue read_value(const std::string& name, py::handle value) {
  if (name == "vehicle") return read_vehicle(value);
  // A race's cost has a weight called obstacles too.
  if (name == "track" || (name == "obstacles" && py::hasattr(value, "start")))
    return read_track(value);
  if (name == "residuals") return read_residuals(value);
  if (name == "path") return read_path(value);
  if (py::isinstance<py::bool_>(value)) return value.cast<bool>();
  try {
    if (py::isinstance<py::list>(value)) return value.cast<std::vector<double>>();
    return value.cast<double>();
  } catch (const py::cast_error&) {
    return std::string(py::str(value));
  }
}

/// None for an object, which Python has itself.
py::object plain(const Option& option, const OptionValue& value) {
  if (const auto* number = std::get_if<double>(&value))
    return option.kind == "integer" ? py::cast(static_cast<int>(*number)) : py::cast(*number);
  if (const auto* numbers = std::get_if<std::vector<double>>(&value))
    return py::tuple(py::cast(*numbers));
  if (const auto* flag = std::get_if<bool>(&value)) return py::cast(*flag);
  if (const auto* name = std::get_if<std::string>(&value)) return py::cast(*name);
  return py::none();
}

}  // namespace

OptionValues read_options(const py::dict& options) {
  OptionValues values;
  for (const auto& [key, value] : options) {
    const auto name = key.cast<std::string>();
    values[name] = read_value(name, value);
  }
  return values;
}

py::list write_options(const std::vector<Option>& options) {
  py::list result;
  for (const Option& option : options) {
    py::set tags;
    for (std::size_t i = 0; i < kTagNames.size(); ++i) {
      if ((option.tags >> i & 1U) != 0) tags.add(kTagNames[i]);
    }
    result.append(py::make_tuple(option.name, option.kind, plain(option, option.usual), option.help,
                                 py::frozenset(tags), option.choices));
  }
  return result;
}

py::tuple write_values(const std::vector<Option>& options) {
  py::dict values;
  py::dict defaults;
  py::dict refusals;
  for (const Option& option : options) {
    const py::str name(option.name);
    values[name] = plain(option, option.value);
    defaults[name] = plain(option, option.usual);
    if (!option.refusal.empty()) refusals[name] = option.refusal;
  }
  return py::make_tuple(values, defaults, refusals);
}

}  // namespace flybots::bindings
