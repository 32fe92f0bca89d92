#pragma once

#include <vector>

#include "array_pool.hpp"

namespace flybots::bindings {

template <class T>
T* data_of(py::array& array) {
  return static_cast<T*>(array.mutable_data());
}

/// The arrays of a batch's `info`.
class ColumnArrays {
 public:
  ColumnArrays(const std::vector<Column>& columns, py::ssize_t size) {
    for (const Column& column : columns)
      columns_.push_back({py::str(column.name), column.kind, {type_of(column.kind), {size}}});
  }

  /// Puts new arrays in `info`, and says where the core should write them.
  std::vector<void*> take(py::dict& info) {
    std::vector<void*> places;
    places.reserve(columns_.size());
    for (Entry& column : columns_) {
      py::array array = column.arrays.take();
      places.push_back(array.mutable_data());
      info[column.key] = array;
    }
    return places;
  }

  /// For a batch of one, a place of each kind.
  struct Cell {
    float real = 0;
    std::int32_t count = 0;
    bool flag = false;
  };

  [[nodiscard]] std::vector<void*> places_in(std::vector<Cell>& cells) const {
    cells.resize(columns_.size());
    std::vector<void*> places(cells.size());
    for (std::size_t i = 0; i < cells.size(); ++i)
      visit(columns_[i].kind, cells[i], [&](auto& value) { places[i] = &value; });
    return places;
  }

  void put(std::vector<Cell>& cells, py::dict& info) const {
    for (std::size_t i = 0; i < cells.size(); ++i)
      visit(columns_[i].kind, cells[i], [&](auto value) { info[columns_[i].key] = value; });
  }

 private:
  struct Entry {
    py::str key;
    Column::Kind kind;
    ArrayPool arrays;
  };

  template <class Visit>
  static void visit(Column::Kind kind, Cell& cell, const Visit& work) {
    if (kind == Column::Kind::kCount) return work(cell.count);
    if (kind == Column::Kind::kFlag) return work(cell.flag);
    work(cell.real);
  }

  static py::dtype type_of(Column::Kind kind) {
    Cell cell;
    py::dtype type;
    visit(kind, cell, [&](auto value) { type = py::dtype::of<decltype(value)>(); });
    return type;
  }

  std::vector<Entry> columns_;
};

/// The arrays of a step's results.
class StepArrays {
 public:
  StepArrays(const Layout& layout, py::ssize_t size)
      : observations_(py::dtype::of<float>(), {size, size_of(layout.observation)}),
        final_observations_(observations_),
        single_observations_(py::dtype::of<float>(), {size_of(layout.observation)}),
        rewards_(py::dtype::of<float>(), {size}),
        terminated_(py::dtype::of<bool>(), {size}),
        truncated_(terminated_),
        reasons_(py::dtype::of<std::uint8_t>(), {size}),
        columns_(layout.columns, size) {}

  py::array take_observation() { return observations_.take(); }

  /// Calls `fill(output)`, and returns the five results of Gymnasium's `step`.
  template <class Fill>
  py::tuple batch(const Fill& fill) {
    py::array observation = observations_.take();
    py::array final_observation = final_observations_.take();
    py::array reward = rewards_.take();
    py::array terminated = terminated_.take();
    py::array truncated = truncated_.take();
    py::array reason = reasons_.take();
    py::dict info;
    info[reason_key_] = reason;
    info[final_key_] = final_observation;
    fill(StepOutput{data_of<float>(observation), data_of<float>(final_observation),
                    data_of<float>(reward), data_of<bool>(terminated), data_of<bool>(truncated),
                    data_of<std::uint8_t>(reason), columns_.take(info)});
    return py::make_tuple(observation, reward, terminated, truncated, info);
  }

  /// The same for a batch of one, in Python's own numbers. `reasons` names the codes.
  template <class Fill>
  py::tuple single(const py::tuple& reasons, const Fill& fill) {
    py::array observation = single_observations_.take();
    float reward = 0;
    bool terminated = false;
    bool truncated = false;
    std::uint8_t reason = 0;
    std::vector<ColumnArrays::Cell> cells;
    fill(StepOutput{data_of<float>(observation), nullptr, &reward, &terminated, &truncated, &reason,
                    columns_.places_in(cells)});
    py::dict info;
    info[reason_key_] = reasons[reason];
    columns_.put(cells, info);
    return py::make_tuple(observation, reward, terminated, truncated, info);
  }

 private:
  ArrayPool observations_;
  ArrayPool final_observations_;
  ArrayPool single_observations_;
  ArrayPool rewards_;
  ArrayPool terminated_;
  ArrayPool truncated_;
  ArrayPool reasons_;
  ColumnArrays columns_;
  py::str reason_key_{"reason"};
  py::str final_key_{"final_obs"};
};

}  // namespace flybots::bindings
