// Reading and setting what a simulator holds.
#include <cmath>
#include <limits>
#include <span>

#include "simulator.hpp"

namespace flybots::bindings {
namespace {

py::dict get_state(PySimulator& sim, bool estimated) {
  py::dict state;
  const auto arrays = state_arrays([&](const char* name, py::ssize_t width) {
    return add_array(state, name, {sim.size, width});
  });
  sim.run([&] { sim.core->get_state(arrays, estimated); });
  return state;
}

void check_numbers(const std::string& name, std::span<const double> numbers) {
  const auto fits = [](double x) { return std::abs(x) <= std::numeric_limits<float>::max(); };
  if (!std::ranges::all_of(numbers, fits)) throw py::value_error(text(name, " must be finite"));
  if (name == "rotor_speeds" && std::ranges::any_of(numbers, [](double x) { return x < 0; }))
    throw py::value_error("rotor_speeds must not be negative: rotor_spins gives the direction");
}

/// Leaves what `get_state` gave bit for bit as it was, in either precision. The small step of a
/// finite difference is not mistaken for rounding.
std::vector<double> unit_quaternions(const double* rows, py::ssize_t count) {
  std::vector<double> units(rows, rows + 4 * count);
  for (std::size_t first = 0; first < units.size(); first += 4) {
    const std::span<double> row(&units[first], 4);
    double square = 0;
    bool is_single = true;
    for (const double x : row) {
      square += x * x;
      is_single = is_single && x == static_cast<double>(static_cast<float>(x));
    }
    if (std::abs(square - 1) < (is_single ? 2e-6 : 2e-14)) continue;
    if (square < 1e-12)
      throw py::value_error("quaternion must not be zero; level flight is (0, 0, 0, 1)");
    for (double& x : row) x /= std::sqrt(square);
  }
  return units;
}

void set_state(PySimulator& sim, const NamedArrays& state, const Optional<bool>& mask) {
  auto arrays = state_arrays([&](const char* name, py::ssize_t width) {
    return state.contains(name) ? checked(state.at(name), name, {sim.size, width}) : nullptr;
  });
  for (const auto& [name, rows] : state) check_numbers(name, std::span(rows.data(), rows.size()));
  std::vector<double> units;
  if (arrays.quaternion != nullptr) {
    units = unit_quaternions(arrays.quaternion, sim.size);
    arrays.quaternion = units.data();
  }
  const bool* mask_data = sim.read_mask(mask);
  sim.run([&] { sim.core->set_state(arrays, mask_data); });
}

/// With no actions no time has passed. A single drone's state has no axis of rows. Returns the
/// observations, and the first drone's reason.
py::tuple follow(PySimulator& sim, const Optional<float>& actions, const Input<double>& position,
                 const Input<double>& velocity, const Input<double>& quaternion,
                 const Input<double>& body_rates) {
  const auto part = [&](const Input<double>& rows, const char* name, py::ssize_t width) {
    const double* data =
        sim.size == 1 ? checked(rows, name, {width}) : checked(rows, name, {sim.size, width});
    // Far below where an observation would overflow, and spoil the history.
    if (!std::all_of(data, data + rows.size(), [](double x) { return std::abs(x) < 1e9; }))
      throw py::value_error(text(name, " must be finite, and under 1e9"));
    return data;
  };
  const std::vector<double> units = unit_quaternions(part(quaternion, "quaternion", 4), sim.size);
  const StateArrays<const double> state{part(position, "position", 3),
                                        part(velocity, "velocity", 3), units.data(),
                                        part(body_rates, "body_rates", 3)};
  const float* given = checked(actions, "actions", {sim.size, kActionSize});
  py::array observations = sim.arrays.take_observation();
  auto* data = data_of<float>(observations);
  std::vector<std::uint8_t> reasons(sim.size, kFlying);
  sim.run([&] {
    given != nullptr ? sim.core->follow(given, state, reasons.data())
                     : sim.core->set_state(state, nullptr);
    sim.core->observe(Sight::kObservation, data);
  });
  return py::make_tuple(observations, reasons[0]);
}

py::dict get_conditions(PySimulator& sim) {
  py::dict result;
  const ConditionArrays arrays{
      add_array(result, "factors", {sim.size, kFactorCount + kExtraFactorCount}),
      add_array(result, "voltage", {sim.size}),
      add_array(result, "action_delay", {sim.size}),
      add_array(result, "wind", {sim.size, 3}),
      add_array(result, "force", {sim.size, 3}),
      add_array(result, "torque", {sim.size, 3}),
      add_array(result, "controller_gain_factor", {sim.size}),
      add_array(result, "rotor_thrust_factors", {sim.size, 4}),
      add_array(result, "centre_of_mass", {sim.size, 3})};
  sim.run([&] { sim.core->get_conditions(arrays); });
  return result;
}

py::dict get_goal(PySimulator& sim) {
  py::dict result;
  double* position = add_array(result, "goal", {sim.size, 3});
  double* heading = add_array(result, "heading", {sim.size});
  sim.run([&] { sim.core->get_goal(position, heading); });
  return result;
}

void set_goal(PySimulator& sim, const Input<double>& position, const Optional<double>& heading,
              const Optional<bool>& mask) {
  const double* position_data = checked(position, "position", {sim.size, 3});
  const double* heading_data = checked(heading, "heading", {sim.size});
  const bool* mask_data = sim.read_mask(mask);
  sim.run([&] { sim.core->set_goal(position_data, heading_data, mask_data); });
}

py::array draw_uniform(PySimulator& sim, const Input<std::size_t>& drones, std::uint32_t first,
                       std::size_t count) {
  const std::span<const std::size_t> which(drones.data(), drones.size());
  py::array_t<double> result({which.size(), count});
  double* data = result.mutable_data();
  sim.run([&] {
    for (std::size_t i = 0; i < which.size(); ++i)
      sim.core->draw_uniform(which[i], first, {data + i * count, count});
  });
  return result;
}

py::array get_clearance(PySimulator& sim, double far) {
  py::array_t<double> result(sim.size);
  double* data = result.mutable_data();
  sim.run([&] { sim.core->get_clearance(far, data); });
  return result;
}

py::array get_ranges(PySimulator& sim, const std::vector<Triple>& rays, double far) {
  py::array_t<double> result(Shape{sim.size, std::ssize(rays)});
  double* data = result.mutable_data();
  sim.turns.run([&] { sim.core->get_ranges(rays, far, data); });
  return result;
}

py::dict get_imu(PySimulator& sim) {
  py::dict result;
  double* gyro = add_array(result, "gyro", {sim.size, 3});
  double* accelerometer = add_array(result, "accelerometer", {sim.size, 3});
  sim.run([&] { sim.core->get_imu(gyro, accelerometer); });
  return result;
}

py::dict get_images(PySimulator& sim, int width, int height, double fov_deg, double tilt_deg,
                    double far, bool with_depth, bool with_labels) {
  const Shape shape{sim.size, height, width};
  constexpr double kHeld = 2;  // a loop has the last images while it asks for the next
  const double bytes = kHeld * ((with_depth ? 4 : 0) + (with_labels ? 1 : 0));
  sim.core->check_memory(bytes * static_cast<double>(sim.size) * width * height,
                         text(sim.size, " images of ", width, " x ", height),
                         "use a smaller camera, or lower num_envs");
  py::dict result;
  const Images images{
      with_depth ? sim.images.add<float>(result, "depth", shape) : nullptr,
      with_labels ? sim.images.add<std::uint8_t>(result, "labels", shape) : nullptr};
  sim.turns.run([&] { sim.core->get_images({width, height, fov_deg, tilt_deg, far}, images); });
  return result;
}

/// Each as drone x entry x number.
py::dict snapshot(PySimulator& sim, const std::optional<std::vector<std::string>>& only) {
  std::vector<StoredArray> wanted = sim.core->stored();
  if (only) {
    std::erase_if(wanted, [&](const StoredArray& array) {
      return std::ranges::count(*only, array.name) == 0;
    });
  }
  const std::size_t drones = sim.core->size();
  std::size_t total = 0;
  for (const StoredArray& array : wanted) total += drones * array.width;
  // One block, which malloc keeps for the next. It would hand many back, and fault on every page.
  py::array_t<double> block(static_cast<py::ssize_t>(total));
  double* next = block.mutable_data();
  py::dict arrays;
  std::map<std::string, double*> places;
  for (const auto& [name, width, entries] : wanted) {
    const Shape shape{sim.size, static_cast<py::ssize_t>(entries),
                      static_cast<py::ssize_t>(width / entries)};
    arrays[name.c_str()] = py::array_t<double>(shape, next, block);
    places[name] = next;
    next += drones * width;
  }
  sim.run([&] {
    for (const auto& [name, rows] : places) sim.core->read(name, rows);
  });
  return arrays;
}

void restore(PySimulator& sim, const NamedArrays& arrays) {
  Snapshot stored;
  for (const auto& [name, array] : arrays) stored[name] = std::span(array.data(), array.size());
  sim.turns.run([&] { sim.core->restore(stored); });
}

}  // namespace

void bind_state(py::class_<PySimulator>& simulator) {
  simulator.def("get_state", &get_state, py::arg("estimated") = false)
      .def("set_state", &set_state)
      .def("follow", &follow)
      .def("get_conditions", &get_conditions)
      .def("get_goal", &get_goal)
      .def("set_goal", &set_goal)
      .def("draw_uniform", &draw_uniform)
      .def("random_track",
           [](PySimulator& sim, std::size_t drone) {
             return write_track(sim.run([&] { return sim.core->random_track(drone); }));
           })
      .def("surroundings",
           [](PySimulator& sim, std::size_t drone) {
             return write_surroundings(sim.run([&] { return sim.core->surroundings(drone); }));
           })
      .def("get_clearance", &get_clearance)
      .def("get_ranges", &get_ranges)
      .def("get_imu", &get_imu)
      .def("get_images", &get_images)
      .def("snapshot", &snapshot, py::arg("only") = py::none())
      .def("restore", &restore);
}

}  // namespace flybots::bindings
