// Spreads a fleet's blocks over threads, and moves numbers between lanes and callers' rows.
#pragma once

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "flybots/engine/fleet.hpp"
#include "flybots/simd/rows.hpp"
#include "flybots/support/parallel.hpp"
#include "flybots/support/text.hpp"

namespace flybots {

/// Fewer drones than this step faster than another thread can join in.
inline constexpr std::size_t kDronesPerPiece = 128;

inline std::size_t groups_per_piece(const Fleet& fleet) {
  return std::max<std::size_t>(kDronesPerPiece / kWidth / fleet.seats(), 1);
}

template <class Work>
void for_each_group(const Fleet& fleet, int threads, const Work& work) {
  parallel_for(fleet.groups(), groups_per_piece(fleet), threads,
               [&work](std::size_t begin, std::size_t end) {
                 for (std::size_t group = begin; group < end; ++group) work(group);
               });
}

/// Lends a group's memory to another flight, and gives it back as it was.
class Borrowed {
 public:
  Borrowed(Storage& storage, std::size_t group)
      : storage_(storage), group_(group), own_(storage.save_group(group)) {}
  Borrowed(Storage& storage, std::size_t group, const std::vector<std::byte>& other)
      : Borrowed(storage, group) {
    storage.load_group(group, other);
  }
  ~Borrowed() { storage_.load_group(group_, own_); }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;

  [[nodiscard]] const std::vector<std::byte>& own() const { return own_; }

 private:
  Storage& storage_;
  std::size_t group_;
  std::vector<std::byte> own_;
};

/// The block's part of `mask`, which is null for all.
inline Mask chosen(const Fleet& fleet, std::size_t block, const bool* mask) {
  if (mask == nullptr) return fleet.occupied(block);
  const Rows at = fleet.rows(block);
  std::uint32_t lanes = 0;
  for (int lane = 0; lane < at.count; ++lane) {
    if (mask[at.of(lane)]) lanes |= 1U << lane;
  }
  return mask_from<Real>(lanes);
}

inline void write_mask(Rows at, Mask who, bool* flags) {
  store_column(select(who, Real(1.0), Real(0.0)), at, flags);
}

/// Calls `visit(the caller's number, the lane's)` for each of a block's rows and columns.
template <class Columns, class T, class Visit>
[[gnu::flatten]] void for_each_entry(Rows at, Columns& columns, T* rows, const Visit& visit) {
  using Number = NumberOf<Real>;
  using Own = std::conditional_t<std::is_const_v<Columns>, const Number, Number>;
  const std::size_t count = columns.size();
  Own* numbers = reinterpret_cast<Own*>(columns.data());
  const auto each = [&](Rows own) {
    for (int lane = 0; lane < own.count; ++lane) {
      for (std::size_t i = 0; i < count; ++i)
        visit(rows[own.of(lane) * count + i], numbers[i * kWidth + lane]);
    }
  };
  // The usual case is known to the compiler, which then shuffles whole registers.
  at.count == kWidth&& at.stride == 1 ? each({at.first, kWidth}) : each(at);
}

template <class Columns, class T>
void write_rows(Rows at, const Columns& columns, T* rows) {
  for_each_entry(at, columns, rows, [](T& to, auto from) { to = static_cast<T>(from); });
}

/// Adds the caller's rows to the columns.
template <class Columns>
void add_rows(Rows at, const double* rows, Columns& columns) {
  for_each_entry(at, columns, rows,
                 []<class Number>(double from, Number& to) { to += static_cast<Number>(from); });
}

/// Calls `visit(rows, columns)` for each part of the state that has an array.
template <class T, class DroneState, class Visit>
void for_each_part(const StateArrays<T>& arrays, DroneState& state, Visit visit) {
  if (arrays.position) visit(arrays.position, state.position);
  if (arrays.velocity) visit(arrays.velocity, state.velocity);
  if (arrays.quaternion) visit(arrays.quaternion, state.attitude.coeffs());
  if (arrays.body_rates) visit(arrays.body_rates, state.body_rates);
  if (arrays.rotor_speeds) visit(arrays.rotor_speeds, state.rotor_speeds);
}

[[gnu::flatten]] inline void write_state(Rows at, const State<Real>& state,
                                         const StateArrays<double>& arrays) {
#if defined(__AVX2__) && !defined(FLYBOTS_REFERENCE)
  if (at.count == kWidth && at.stride == 1) {
    return for_each_part(arrays, state, [&](double* rows, const auto& columns) {
      const bool is_position = columns.data() == state.position.data();
      store_doubles(columns, is_position ? state.remainder.data() : nullptr,
                    rows + at.first * columns.size());
    });
  }
#endif
  for_each_part(arrays, state,
                [&](double* rows, const auto& columns) { write_rows(at, columns, rows); });
  if (arrays.position == nullptr) return;
  for_each_entry(at, state.remainder, arrays.position, [](double& to, double from) { to += from; });
}

[[gnu::flatten]] inline void write_state_columns(Rows at, const State<Real>& state,
                                                 std::size_t drones, double* columns) {
  const auto parts = in_a_row(state.position, state.velocity, state.attitude.coeffs(),
                              state.body_rates, state.rotor_speeds);
  static_assert(std::tuple_size_v<decltype(parts)> + 9 == kStateColumns);
  const auto entry = [&](std::size_t column, int lane) -> double& {
    return columns[column * drones + at.of(lane)];
  };
  for (std::size_t i = 0; i < parts.size(); ++i) {
    for (int lane = 0; lane < at.count; ++lane) entry(i, lane) = get_lane(parts[i], lane);
  }
  for (int lane = 0; lane < at.count; ++lane) {
    for (int axis = 0; axis < 3; ++axis) entry(axis, lane) += get_lane(state.remainder[axis], lane);
    // In floats, the cosine of a small tilt would be 1.
    const Eigen::Quaterniond attitude(
        get_lane(state.attitude.w(), lane), get_lane(state.attitude.x(), lane),
        get_lane(state.attitude.y(), lane), get_lane(state.attitude.z(), lane));
    const Eigen::Matrix3d rotation = attitude.toRotationMatrix();
    for (int i = 0; i < 9; ++i) entry(parts.size() + i, lane) = rotation(i / 3, i % 3);
  }
}

[[gnu::flatten]] inline void read_state(Rows at, Mask who, const StateArrays<const double>& arrays,
                                        State<Real>& state) {
  for_each_part(arrays, state, [&](const double* rows, auto& columns) {
    read_rows(at, who, rows, columns.data(), columns.size());
  });
  for_each_lane(arrays.position != nullptr ? who : Mask{}, [&](int lane) {
    for (int axis = 0; axis < 3; ++axis) {
      const double exact = arrays.position[at.of(lane) * 3 + axis];
      set_lane(state.remainder[axis], lane, exact - get_lane(state.position[axis], lane));
    }
  });
}

inline void check_finite(const float* actions, std::size_t drones) {
  const auto is_bad = [](float x) {
    return (std::bit_cast<std::uint32_t>(x) & 0x7F800000U) == 0x7F800000U;
  };
  const std::span<const float> all(actions, drones * kActionSize);
  std::uint32_t found = 0;
  for (const float x : all) found |= is_bad(x) ? 1U : 0U;  // no early exit, so that it vectorises
  if (found == 0) return;
  const auto at = std::find_if(all.begin(), all.end(), is_bad) - all.begin();
  throw std::invalid_argument(text("actions must be finite; drone ", at / kActionSize, " has ",
                                   all[at], " at index ", at % kActionSize));
}

}  // namespace flybots
