#pragma once

#include <map>
#include <memory>
#include <string>

#include "exclusive.hpp"
#include "step_arrays.hpp"

namespace flybots::bindings {

/// The core's simulator, and what its methods share. They are free functions, grouped by file.
struct PySimulator {
  PySimulator(std::unique_ptr<Simulator> made, std::size_t count)
      : core(std::move(made)),
        size(static_cast<py::ssize_t>(core->size())),
        worlds(static_cast<py::ssize_t>(count)),
        arrays(core->layout(), size),
        task_columns(core->layout().task.columns, size) {}

  /// For work that takes about as long as a step.
  template <class Work>
  auto run(const Work& work) {
    return turns.run(work, size <= 64);
  }

  [[nodiscard]] const bool* read_mask(const Optional<bool>& mask) const {
    return checked(mask, "mask", {size});
  }

  std::unique_ptr<Simulator> core;
  Exclusive turns;
  py::ssize_t size;  // rows
  py::ssize_t worlds;
  StepArrays arrays;
  ColumnArrays task_columns;
  NamedPools flight_arrays;
  NamedPools images;
};

using NamedArrays = std::map<std::string, Input<double>>;

/// Gathers `part(name, width)` for each part of the state.
template <class Part>
auto state_arrays(const Part& part) {
  using Number = std::remove_pointer_t<decltype(part("", 0))>;
  return StateArrays<Number>{part("position", 3), part("velocity", 3), part("quaternion", 4),
                             part("body_rates", 3), part("rotor_speeds", 4)};
}

void bind_state(py::class_<PySimulator>& simulator);
void bind_python_task(py::module_& module, py::class_<PySimulator>& simulator);
void bind_gradients(py::module_& module, py::class_<PySimulator>& simulator);
void bind_closed_loop(py::module_& module, py::class_<PySimulator>& simulator);
void bind_rollouts(py::class_<PySimulator>& simulator);

}  // namespace flybots::bindings
