// What a task in Python needs in every step. With few drones, NumPy's cost for each call would
// outweigh the task's own work.
#include <cmath>
#include <cstring>
#include <span>
#include <utility>

#include "simulator.hpp"

namespace flybots::bindings {
namespace {

using Strided = py::array_t<double, py::array::forcecast>;

/// NumPy's numbers need not be aligned.
template <class T>
T read(const std::byte* at) {
  T value{};
  std::memcpy(&value, at, sizeof(T));
  return value;
}

/// Column x drone: the parts of `get_state`, and the rotation.
py::array_t<double> get_state_block(PySimulator& sim, bool estimated) {
  py::array_t<double> block(Shape{kStateColumns, sim.size});
  double* columns = block.mutable_data();
  sim.run([&] { sim.core->get_state_columns(columns, estimated); });
  return block;
}

/// Read-only views of that. Column by column, NumPy sums and scales short rows several times as
/// fast.
py::dict get_state_columns(PySimulator& sim, bool estimated) {
  py::array_t<double> block = get_state_block(sim, estimated);
  double* next = block.mutable_data();
  block.attr("setflags")(false);  // and so are its views

  const py::ssize_t number = sizeof(double);
  const py::ssize_t column = number * sim.size;
  py::dict state;
  state_arrays([&](const char* name, py::ssize_t width) {
    state[name] = py::array(block.dtype(), {sim.size, width}, {number, column}, next, block);
    return std::exchange(next, next + width * sim.size);
  });
  state["rotation"] =
      py::array(block.dtype(), Shape{sim.size, 3, 3}, {number, 3 * column, column}, next, block);
  return state;
}

py::array to_body(const Strided& rotations, const Strided& vectors) {
  const auto rotation = rotations.unchecked<3>();
  const py::ssize_t drones = rotation.shape(0);
  const py::ssize_t axes = vectors.ndim();
  Shape shape(vectors.shape(), vectors.shape() + axes);
  const bool is_shared = axes == 1 || (axes > 1 && shape[0] == 1);
  if (axes == 0 || axes > 3 || shape.back() != 3 || !(is_shared || shape[0] == drones)) {
    throw py::value_error(text("to_body takes the shapes (3,), (", drones, ", 3) and (", drones,
                               ", any, 3); got ", spell(shape)));
  }
  const py::ssize_t each = axes == 3 ? shape[1] : 1;
  const py::ssize_t to_next_drone = is_shared ? 0 : vectors.strides(0);
  py::array_t<double, py::array::f_style> turned(axes == 3 ? Shape{drones, each, 3}
                                                           : Shape{drones, 3});
  double* out = turned.mutable_data();
  const py::ssize_t to_next_axis = vectors.strides(axes - 1);
  for (py::ssize_t k = 0; k < each; ++k) {
    const auto* first = static_cast<const std::byte*>(vectors.py::array::data()) +
                        (axes == 3 ? k * vectors.strides(1) : 0);
    for (py::ssize_t drone = 0; drone < drones; ++drone) {
      const std::byte* x = first + drone * to_next_drone;
      const std::array v{read<double>(x), read<double>(x + to_next_axis),
                         read<double>(x + 2 * to_next_axis)};
      for (py::ssize_t i = 0; i < 3; ++i) {
        out[(i * each + k) * drones + drone] = rotation(drone, 0, i) * v[0] +
                                               rotation(drone, 1, i) * v[1] +
                                               rotation(drone, 2, i) * v[2];
      }
    }
  }
  return turned;
}

/// Copies an array of one or two axes, whose entry (i, j) goes to `out[i * stride + j]`.
template <class T>
void copy_as_floats(const py::array& array, float* out, py::ssize_t stride) {
  const bool has_rows = array.ndim() == 2;
  const py::ssize_t count = array.shape(0);
  const py::ssize_t to_next_row = array.strides(0);
  for (py::ssize_t j = 0; j < (has_rows ? array.shape(1) : 1); ++j) {
    const auto* column =
        static_cast<const std::byte*>(array.data()) + (has_rows ? j * array.strides(1) : 0);
    for (py::ssize_t i = 0; i < count; ++i)
      out[i * stride + j] = static_cast<float>(read<T>(column + i * to_next_row));
  }
}

/// A method's results in one array of floats: side by side if they are `rows`, and else one below
/// another. None unless they are plain: a dict of just these names, in order, and in it arrays of
/// floats or flags with an entry for each drone.
py::object gather(const py::handle& results, const py::list& names, py::ssize_t count, bool rows) {
  if (!py::isinstance<py::dict>(results) || py::len(results) != names.size()) return py::none();
  std::vector<std::pair<py::array, decltype(&copy_as_floats<float>)>> parts;
  py::ssize_t width = 0;
  for (const auto& [name, value] : py::reinterpret_borrow<py::dict>(results)) {
    const auto copy = py::isinstance<py::array_t<double>>(value)  ? &copy_as_floats<double>
                      : py::isinstance<py::array_t<float>>(value) ? &copy_as_floats<float>
                      : py::isinstance<py::array_t<bool>>(value)  ? &copy_as_floats<std::uint8_t>
                                                                  : nullptr;
    if (copy == nullptr || !name.equal(names[parts.size()])) return py::none();
    const auto array = py::reinterpret_borrow<py::array>(value);
    if (array.ndim() != (rows ? 2 : 1) || array.shape(0) != count) return py::none();
    parts.emplace_back(array, copy);
    width += rows ? array.shape(1) : 1;
  }
  py::array_t<float> table(rows ? Shape{count, width} : Shape{width, count});
  float* next = table.mutable_data();
  for (const auto& [array, copy] : parts) {
    copy(array, next, rows ? width : 1);
    next += rows ? array.shape(1) : count;
  }
  return table;
}

bool is_finite(const Input<float>& numbers) {
  return std::ranges::all_of(std::span(numbers.data(), numbers.size()),
                             [](float x) { return std::isfinite(x); });
}

}  // namespace

void bind_python_task(py::module_& module, py::class_<PySimulator>& simulator) {
  module.def("to_body", &to_body);
  module.def("gather", &gather);
  module.def("is_finite", &is_finite);
  simulator.def("get_state_block", &get_state_block);
  simulator.def("get_state_columns", &get_state_columns);
}

}  // namespace flybots::bindings
