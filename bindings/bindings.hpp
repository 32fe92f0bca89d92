#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <vector>

#include "flybots/api/options.hpp"
#include "flybots/support/text.hpp"

namespace flybots::bindings {

namespace py = pybind11;

/// Converts lists, other types and strided arrays by copying.
template <class T>
using Input = py::array_t<T, py::array::c_style | py::array::forcecast>;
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

OptionValues read_options(const py::dict& options);
py::list write_options(const std::vector<Option>& options);

void bind_network(py::module_& module);
void bind_simulator(py::module_& module);

}  // namespace flybots::bindings
