// Many steps in one call.
#include "simulator.hpp"

namespace flybots::bindings {
namespace {

template <class T>
py::array_t<T> to_array(const std::vector<T>& values, const Shape& shape) {
  return py::array_t<T>(shape, values.data());
}

py::dict fly(PySimulator& sim, const Mlp* shape, const Optional<float>& parameters, bool by_seat) {
  using namespace py::literals;
  const Policies policies =
      shape && parameters ? read_policies(*shape, *parameters, by_seat) : Policies{};
  const Episodes result =
      sim.turns.run([&] { return sim.core->fly(policies, WithoutGil::poll_signals); });
  std::vector<double> events;
  for (const auto& [drone, column, value] : result.events) {
    events.insert(events.end(), {static_cast<double>(drone), static_cast<double>(column), value});
  }
  return py::dict(
      "lengths"_a = to_array(result.lengths, {sim.size}),
      "reasons"_a = to_array(result.reasons, {sim.size}),
      "columns"_a = to_array(result.columns, {sim.size, std::ssize(sim.core->layout().columns)}),
      "events"_a = to_array(events, {std::ssize(result.events), 3}));
}

py::dict collect(PySimulator& sim, const Mlp& shape, const Input<float>& parameters,
                 const std::array<float, kActionSize>& noise_std, int steps, bool with_privileged,
                 bool by_seat) {
  const Policies policies = read_policies(shape, parameters, by_seat);
  const Layout& layout = sim.core->layout();
  sim.core->check_memory(
      static_cast<double>(sim.size) * steps * sizeof(float) * size_of(layout.observation),
      text(steps, " steps of ", sim.size, " drones"), "lower n_steps or n_envs");
  py::dict arrays;
  const auto rows = [&](const char* name, int count, int width) {
    return add_array<float>(arrays, name, {count, sim.size, width});
  };
  Experience experience{rows("observations", steps + 1, size_of(layout.observation)),
                        rows("final_observations", steps, size_of(layout.observation)),
                        rows("actions", steps, kActionSize),
                        rows("noise", steps, kActionSize),
                        add_array<float>(arrays, "rewards", {steps, sim.size}),
                        add_array<std::uint8_t>(arrays, "reasons", {steps, sim.size}),
                        add_array(arrays, "info_sums", {sim.size, std::ssize(layout.columns)})};
  if (with_privileged) {
    experience.privileged = rows("privileged", steps + 1, size_of(layout.privileged));
    experience.final_privileged = rows("final_privileged", steps, size_of(layout.privileged));
  }
  sim.turns.run(
      [&] { sim.core->collect(policies, noise_std, steps, experience, WithoutGil::poll_signals); });
  return arrays;
}

}  // namespace

void bind_rollouts(py::class_<PySimulator>& simulator) {
  using namespace py::literals;
  simulator.def("fly", &fly, "shape"_a, "parameters"_a, "by_seat"_a = false)
      .def("collect", &collect, "shape"_a, "parameters"_a, "noise_std"_a, "steps"_a,
           "with_privileged"_a, "by_seat"_a = false);
}

}  // namespace flybots::bindings
