#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <vector>

#include "flybots/api/simulator.hpp"
#include "flybots/support/text.hpp"

namespace flybots::bindings {

namespace py = pybind11;

/// Converts lists, other types and strided arrays by copying.
template <class T>
using Input = py::array_t<T, py::array::c_style | py::array::forcecast>;
template <class T>
using Optional = std::optional<Input<T>>;
using Shape = std::vector<py::ssize_t>;

inline std::string spell(const Shape& shape) {
  return text("(", joined(shape), shape.size() == 1 ? ",)" : ")");
}

template <class T>
const T* checked(const Input<T>& array, const char* name,
                 std::initializer_list<py::ssize_t> shape) {
  if (!std::equal(shape.begin(), shape.end(), array.shape(), array.shape() + array.ndim())) {
    throw py::value_error(text(name, " must have shape ", spell(shape), "; got ",
                               spell({array.shape(), array.shape() + array.ndim()})));
  }
  return array.data();
}

/// Null for none.
template <class T>
const T* checked(const Optional<T>& array, const char* name,
                 std::initializer_list<py::ssize_t> shape) {
  return array ? checked(*array, name, shape) : nullptr;
}

/// Makes an array under a name, for the core to fill.
template <class T = double>
T* add_array(py::dict& arrays, const char* name, const Shape& shape) {
  py::array_t<T> array(shape);
  arrays[name] = array;
  return array.mutable_data();
}

inline Policies read_policies(const Mlp& shape, const Input<float>& parameters,
                              bool by_seat = false) {
  const py::ssize_t count = parameters.shape(0);
  return {
      &shape,
      checked(parameters, "parameters", {count, static_cast<py::ssize_t>(shape.parameter_count())}),
      static_cast<std::size_t>(count), by_seat};
}

template <class T>
void take(py::handle object, const char* name, T& field) {
  field = object.attr(name).cast<T>();
}

TrackGate read_gate(py::handle object);
TrackObstacle read_obstacle(py::handle object);
std::optional<Extension> read_extension(const std::optional<py::dict>& extension);
py::dict write_layout(const Layout& layout);
py::dict write_track(const Track& track);
py::dict write_surroundings(const Surroundings& surroundings);

OptionValues read_options(const py::dict& options);
py::list write_options(const std::vector<Option>& options);
/// Three dicts by name: the values in force, the defaults, and why a value has no effect.
py::tuple write_values(const std::vector<Option>& options);

void bind_geometry(py::module_& module);
void bind_network(py::module_& module);
void bind_simulator(py::module_& module);

}  // namespace flybots::bindings
