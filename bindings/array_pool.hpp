#pragma once

#include <algorithm>
#include <map>
#include <new>
#include <string>
#include <vector>

#include "bindings.hpp"

namespace flybots::bindings {

/// Hands out arrays of one shape, reusing one only when Python has let go of it and of every view
/// of it. A result is so never overwritten, and a loop pays for no allocation or page fault.
class ArrayPool {
 public:
  ArrayPool(py::dtype type, Shape shape) : type_(std::move(type)), shape_(std::move(shape)) {}

  [[nodiscard]] const Shape& shape() const { return shape_; }

  /// Needs the GIL.
  py::array take() {
    for (py::array& array : arrays_) {
      if (array.ref_count() > 1) continue;
      if (!is_intact(array)) array = allocate();
      return array;
    }
    if (arrays_.size() == kMostKept) arrays_.erase(arrays_.begin());
    return arrays_.emplace_back(allocate());
  }

 private:
  static constexpr std::size_t kMostKept = 3;

  static constexpr std::align_val_t kCacheLine{64};

  /// NumPy's own memory is not aligned, and would split each of the core's stores in two.
  [[nodiscard]] py::array allocate() const {
    py::ssize_t bytes = type_.itemsize();
    for (const py::ssize_t extent : shape_) bytes *= extent;
    void* data = ::operator new(bytes, kCacheLine);
    const py::capsule owner(data, [](void* memory) { ::operator delete(memory, kCacheLine); });
    return {type_, shape_, data, owner};
  }

  /// Its last holder may have reshaped it or made it read-only.
  [[nodiscard]] bool is_intact(const py::array& array) const {
    return array.writeable() && (array.flags() & py::array::c_style) != 0 &&
           array.dtype().is(type_) &&
           std::equal(shape_.begin(), shape_.end(), array.shape(), array.shape() + array.ndim());
  }

  py::dtype type_;
  Shape shape_;
  std::vector<py::array> arrays_;
};

/// A pool for each name, of the shape that was last asked for.
class NamedPools {
 public:
  template <class T = double>
  T* add(py::dict& arrays, const char* name, const Shape& shape) {
    const auto found = pools_.find(name);
    if (found == pools_.end() || found->second.shape() != shape)
      pools_.insert_or_assign(name, ArrayPool(py::dtype::of<T>(), shape));
    py::array array = pools_.at(name).take();
    arrays[name] = array;
    return static_cast<T*>(array.mutable_data());
  }

 private:
  std::map<std::string, ArrayPool> pools_;
};

}  // namespace flybots::bindings
