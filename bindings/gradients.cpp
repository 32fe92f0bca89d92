// Gradients through the physics.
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
  const auto state_gradients = state_arrays([&](const char* name, py::ssize_t width) {
    return given.contains(name) ? checked(given.at(name), name, {unrolled.steps, sim.size, width})
                                : nullptr;
  });
  py::dict result;
  const FlightGradients gradients{
      sim.flight_arrays.add(result, "actions", {unrolled.steps, sim.size, kActionSize}),
      state_arrays([&](const char* name, py::ssize_t width) {
        return add_array(result, name, {sim.size, width});
      }),
      add_array(result, "factors", {sim.size, kFactorCount + kExtraFactorCount})};
  sim.turns.run([&] { sim.core->backward(unrolled.flight, state_gradients, gradients); });
  return result;
}

double policy_gradient(PySimulator& sim, const Mlp& shape, const Input<float>& parameters,
                       py::array_t<float, py::array::c_style> gradient, int steps,
                       double gradient_limit, bool is_exact, const py::dict& cost,
                       const Input<float>& past, int past_seats) {
  const auto count = static_cast<py::ssize_t>(shape.parameter_count());
  const float* parameter_data = checked(parameters, "parameters", {count});
  if (gradient.size() != count)
    throw py::value_error("gradient must have a place for each parameter");
  float* gradient_data = gradient.mutable_data();
  const Horizon horizon{
      steps,     gradient_limit, is_exact, read_options(cost), checked(past, "past", {count}),
      past_seats};
  return sim.turns.run(
      [&] { return sim.core->policy_gradient(shape, parameter_data, horizon, gradient_data); });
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
      .def("policy_gradient", &policy_gradient, "shape"_a, "parameters"_a, "gradient"_a.noconvert(),
           "steps"_a, "gradient_limit"_a, "is_exact"_a, "cost"_a, "past"_a, "past_seats"_a);
}

}  // namespace flybots::bindings
