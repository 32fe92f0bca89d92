// Making a simulator, and stepping it.
#include "simulator.hpp"

namespace flybots::bindings {
namespace {

void reset(PySimulator& sim, const Optional<std::uint64_t>& seeds, const Optional<bool>& mask) {
  const std::uint64_t* seed_data = checked(seeds, "seed", {sim.worlds});
  const bool* mask_data = sim.read_mask(mask);
  sim.run([&] { sim.core->reset(seed_data, mask_data); });
}

template <Sight Kind>
py::array observe(PySimulator& sim) {
  const Layout& layout = sim.core->layout();
  const py::ssize_t width =
      size_of(Kind == Sight::kPrivileged ? layout.privileged : layout.task.frame);
  py::array rows = Kind == Sight::kObservation ? sim.arrays.take_observation()
                                               : py::array_t<float>(Shape{sim.size, width});
  auto* data = data_of<float>(rows);
  sim.run([&] { sim.core->observe(Kind, data); });
  return rows;
}

py::tuple step(PySimulator& sim, const Input<float>& actions, int autoreset) {
  const float* data = checked(actions, "actions", {sim.size, kActionSize});
  return sim.arrays.batch([&](const StepOutput& output) {
    sim.run([&] { sim.core->step(data, static_cast<Autoreset>(autoreset), output); });
  });
}

py::tuple step_single(PySimulator& sim, const Input<float>& action, const py::tuple& reasons) {
  if (sim.size != 1) throw py::value_error("step_single needs num_envs=1");
  const float* data = checked(action, "action", {kActionSize});
  return sim.arrays.single(reasons, [&](const StepOutput& output) {
    sim.run([&] { sim.core->step(data, Autoreset::kNever, output); });
  });
}

py::dict move(PySimulator& sim, const Input<float>& actions) {
  const float* data = checked(actions, "actions", {sim.size, kActionSize});
  py::dict result;
  const std::vector<void*> columns = sim.task_columns.take(result);
  bool* moved = add_array<bool>(result, "moved", {sim.size});
  sim.run([&] { sim.core->move(data, columns, moved); });
  return result;
}

py::tuple settle(PySimulator& sim, const Optional<float>& reward_terms,
                 const Optional<std::uint8_t>& reasons, const Optional<bool>& doing_well,
                 int autoreset) {
  const py::ssize_t terms =
      std::ranges::count(sim.core->layout().columns, Column::Kind::kReward, &Column::kind);
  const Judgement judgement{checked(reward_terms, "reward_terms", {terms, sim.size}),
                            checked(reasons, "reasons", {sim.size}),
                            checked(doing_well, "doing_well", {sim.size})};
  py::array_t<bool> restarted(sim.size);
  bool* flags = restarted.mutable_data();
  py::tuple results = sim.arrays.batch([&](const StepOutput& output) {
    sim.run([&] { sim.core->settle(judgement, static_cast<Autoreset>(autoreset), output, flags); });
  });
  results[4]["restarted"] = restarted;
  return results;
}

void present(PySimulator& sim, const Input<float>& frames, const Optional<bool>& mask) {
  const float* data = checked(frames, "frames", {sim.size, size_of(sim.core->layout().frame)});
  const bool* mask_data = sim.read_mask(mask);
  sim.run([&] { sim.core->present(data, mask_data); });
}

void set_force(PySimulator& sim, const Input<double>& force, const Optional<bool>& mask) {
  const double* data = checked(force, "force", {sim.size, 3});
  const bool* mask_data = sim.read_mask(mask);
  sim.run([&] { sim.core->set_force(data, mask_data); });
}

void set_conditions(PySimulator& sim, const Input<double>& conditions, const Optional<bool>& mask) {
  const double* data = checked(conditions, "conditions", {sim.size, kConditionCount});
  const bool* mask_data = sim.read_mask(mask);
  sim.run([&] { sim.core->set_conditions(data, mask_data); });
}

py::array cascaded_actions(PySimulator& sim) {
  py::array_t<float> actions(Shape{sim.size, kActionSize});
  float* data = actions.mutable_data();
  sim.run([&] { sim.core->cascaded_actions(data); });
  return actions;
}

}  // namespace

void bind_simulator(py::module_& module) {
  using namespace py::literals;
  module.attr("MAX_DRONES") = kMaxDrones;
  module.attr("ACTION_SIZE") = kActionSize;
  module.attr("FLYING") = static_cast<int>(kFlying);
  module.attr("NEVER") = static_cast<int>(Autoreset::kNever);
  module.attr("SAME_STEP") = static_cast<int>(Autoreset::kSameStep);
  module.attr("NEXT_STEP") = static_cast<int>(Autoreset::kNextStep);
  py::dict widths;
  state_arrays([&](const char* name, py::ssize_t width) -> double* {
    widths[name] = width;
    return nullptr;
  });
  module.attr("STATE_WIDTHS") = widths;
  module.def("list_tasks", [] {
    py::dict tasks;
    for (const TaskSummary& task : list_tasks()) {
      tasks[py::str(task.name)] =
          py::dict("description"_a = task.description, "options"_a = write_options(task.options));
    }
    return tasks;
  });
  module.attr("OPERATIONS") = kOperationNames;
  module.attr("CONTROLLERS") = controller_names();
  module.def("read_tune", read_tune);
  module.def("resolve_options", [](const std::string& task, const py::dict& options) {
    return write_values(resolve_options(task, read_options(options)));
  });

  py::class_<PySimulator> simulator(module, "Simulator", py::module_local());
  simulator
      .def(py::init([](const std::string& task, const py::dict& options, std::size_t size,
                       int threads, std::size_t memory, const std::optional<py::dict>& extension) {
             return std::make_unique<PySimulator>(
                 make_simulator(task, read_options(options), {size, threads, memory},
                                read_extension(extension)),
                 size);
           }),
           "task"_a, "options"_a, "size"_a, "threads"_a, "memory"_a, "extension"_a = py::none())
      .def("__enter__", [](PySimulator& sim) { sim.turns.begin(); })
      .def("__exit__", [](PySimulator& sim, const py::args& /*error*/) { sim.turns.end(); })
      .def("layout", [](const PySimulator& sim) { return write_layout(sim.core->layout()); })
      .def("reset", &reset)
      .def("observe", &observe<Sight::kObservation>)
      .def("observe_task", &observe<Sight::kTaskFrame>)
      .def("observe_privileged", &observe<Sight::kPrivileged>)
      .def("step", &step)
      .def("step_single", &step_single)
      .def("move", &move)
      .def("settle", &settle)
      .def("present", &present)
      .def("set_force", &set_force)
      .def("set_conditions", &set_conditions)
      .def("cascaded_actions", &cascaded_actions);
  bind_state(simulator);
  bind_python_task(module, simulator);
  bind_rollouts(simulator);
  bind_gradients(module, simulator);
  bind_closed_loop(module, simulator);
}

}  // namespace flybots::bindings
