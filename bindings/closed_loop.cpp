// Steps that can be differentiated one at a time.
#include "simulator.hpp"

namespace flybots::bindings {
namespace {

/// It keeps its simulator alive. Another step may overwrite it, and so reuse its memory.
struct PyRecordedStep {
  py::object simulator;
  RecordedStep step;
};

py::tuple step_recorded(const py::object& simulator, const Input<double>& actions, bool restarts,
                        bool with_cost, bool in_doubles, PyRecordedStep* record) {
  auto& sim = simulator.cast<PySimulator&>();
  const std::span data(checked(actions, "actions", {sim.size, kActionSize}), actions.size());
  py::dict arrays;
  PreciseOutput precise;
  if (with_cost) precise.cost = add_array(arrays, "cost", {sim.size});
  if (in_doubles) {
    const Shape shape{sim.size, size_of(sim.core->layout().observation)};
    precise.observation = add_array(arrays, "observation", shape);
    precise.final_observation = add_array(arrays, "final_obs", shape);
  }
  if (record != nullptr) record->simulator = py::object();
  const py::tuple results = sim.arrays.batch([&](const StepOutput& output) {
    sim.run([&] {
      sim.core->step_recorded(data, restarts, output, precise, record ? &record->step : nullptr);
    });
  });
  if (record != nullptr) record->simulator = simulator;
  return py::make_tuple(results, arrays);
}

py::tuple step_backward(const PyRecordedStep& record, const NamedArrays& given,
                        const Optional<bool>& was_reset) {
  if (!record.simulator) throw py::value_error("no step has been recorded");
  auto& sim = record.simulator.cast<PySimulator&>();
  const auto find = [&](const char* name, std::initializer_list<py::ssize_t> shape) {
    return given.contains(name) ? checked(given.at(name), name, shape) : nullptr;
  };
  const py::ssize_t width = size_of(sim.core->layout().observation);
  const auto count = static_cast<py::ssize_t>(sim.core->variable_count());
  const StepGradients gradients{find("observation", {sim.size, width}),
                                find("final_obs", {sim.size, width}),
                                find("cost", {sim.size}),
                                state_arrays([&](const char* name, py::ssize_t size) {
                                  return find(name, {sim.size, size});
                                }),
                                find("variables", {count}),
                                sim.read_mask(was_reset)};
  py::array_t<double> actions(Shape{sim.size, kActionSize});
  py::array_t<double> variables(count);
  double* action_data = actions.mutable_data();
  double* variable_data = variables.mutable_data();
  sim.turns.run(
      [&] { sim.core->step_backward(record.step, gradients, action_data, variable_data); });
  return py::make_tuple(actions, variables);
}

std::size_t bytes_of(const PyRecordedStep& record) {
  std::size_t bytes = record.step.actions.size() * sizeof(double);
  for (const std::vector<std::byte>& start : record.step.starts) bytes += start.size();
  return bytes;
}

}  // namespace

void bind_closed_loop(py::module_& module, py::class_<PySimulator>& simulator) {
  py::class_<PyRecordedStep>(module, "RecordedStep", py::module_local())
      .def(py::init())
      .def_property_readonly("nbytes", &bytes_of)
      .def("backward", &step_backward);
  simulator
      .def("set_cost",
           [](PySimulator& sim, const py::dict& weights) {
             const OptionValues values = read_options(weights);
             sim.turns.run([&] { sim.core->set_cost(values); });
           })
      .def("variable_count", [](const PySimulator& sim) { return sim.core->variable_count(); })
      .def("step_recorded", &step_recorded);
}

}  // namespace flybots::bindings
