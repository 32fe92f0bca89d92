// Slopes through the physics.
#include "simulator.hpp"

namespace flybots::bindings {
namespace {

/// It keeps its simulator alive.
struct PyUnrolled {
  py::object simulator;
  Unrolled flight;
  py::ssize_t steps;
  py::dict states;
};

PyUnrolled unroll(const py::object& simulator, const Input<double>& actions) {
  auto& sim = simulator.cast<PySimulator&>();
  const py::ssize_t steps = actions.shape(0);
  const std::span data(checked(actions, "actions", {steps, sim.size, kActionSize}), actions.size());
  py::dict states;
  const auto arrays = state_arrays([&](const char* name, py::ssize_t width) {
    return sim.flight_arrays.add(states, name, {steps, sim.size, width});
  });
  return {simulator, sim.turns.run([&] { return sim.core->unroll(data, arrays); }), steps, states};
}

py::dict backward(const PyUnrolled& unrolled, const NamedArrays& given) {
  auto& sim = unrolled.simulator.cast<PySimulator&>();
  const auto state_slopes = state_arrays([&](const char* name, py::ssize_t width) {
    return given.contains(name) ? checked(given.at(name), name, {unrolled.steps, sim.size, width})
                                : nullptr;
  });
  py::dict result;
  const FlightSlopes slopes{
      sim.flight_arrays.add(result, "actions", {unrolled.steps, sim.size, kActionSize}),
      state_arrays([&](const char* name, py::ssize_t width) {
        return add_array(result, name, {sim.size, width});
      }),
      add_array(result, "factors", {sim.size, kFactorCount + kExtraFactorCount})};
  sim.turns.run([&] { sim.core->backward(unrolled.flight, state_slopes, slopes); });
  return result;
}

/// Other tasks give an empty one.
RaceLesson read_race_lesson(const py::dict& given) {
  if (given.empty()) return {};
  const auto read = [&](const char* name) { return given[name].cast<double>(); };
  return {.length = read("length"),
          .progress = read("progress"),
          .guide = read("guide"),
          .guide_acceleration = read("guide_acceleration"),
          .miss = read("miss"),
          .free_share = read("free_share"),
          .centring = read("centring"),
          .drift = read("drift"),
          .bar = read("bar"),
          .margin = read("margin"),
          .frame_margin = read("frame_margin"),
          .ground = read("ground"),
          .safe_height = read("safe_height"),
          .rates = read("rates"),
          .change = read("change"),
          .least_speed = read("least_speed"),
          .top_speed = read("top_speed"),
          .look = read("look"),
          .look_cone = read("look_cone")};
}

double practise(PySimulator& sim, const Mlp& shape, const Input<float>& parameters,
                py::array_t<float, py::array::c_style> gradient, int steps, double slope_limit,
                const py::dict& race, const py::dict& rivals) {
  const auto count = static_cast<py::ssize_t>(shape.parameter_count());
  const float* parameter_data = checked(parameters, "parameters", {count});
  if (gradient.size() != count)
    throw py::value_error("gradient must have a place for each parameter");
  float* gradient_data = gradient.mutable_data();
  Lesson lesson{steps, slope_limit, read_race_lesson(race)};
  Input<float> past;
  if (!rivals.empty()) {
    lesson.rival = rivals["charge"].cast<double>();
    lesson.rival_margin = rivals["margin"].cast<double>();
    lesson.past_seats = rivals["past_seats"].cast<int>();
    past = rivals["past"].cast<Input<float>>();
    lesson.past = read_policies(shape, past);
  }
  return sim.turns.run(
      [&] { return sim.core->practise(shape, parameter_data, lesson, gradient_data); });
}

}  // namespace

void bind_gradients(py::module_& module, py::class_<PySimulator>& simulator) {
  using namespace py::literals;
  py::class_<PyUnrolled>(module, "Unrolled", py::module_local())
      .def_readonly("states", &PyUnrolled::states)
      .def("backward", &backward);
  simulator
      .def("check_unroll",
           [](const PySimulator& sim, std::size_t steps) { sim.core->check_unroll(steps); })
      .def("unroll", &unroll)
      .def("practise", &practise, "shape"_a, "parameters"_a, "gradient"_a.noconvert(), "steps"_a,
           "slope_limit"_a, "race"_a, "rivals"_a = py::dict());
}

}  // namespace flybots::bindings
