// Moves numbers between lanes (a register per quantity) and users' arrays (a row per drone).
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <utility>

#include "flybots/lanes/scalar.hpp"

namespace flybots {

/// Lane i of the result is lane `Source::of(i)` of a and b laid end to end.
template <class Source>
FloatVector shuffle(FloatVector a, FloatVector b) {
  return [&]<int... I>(std::integer_sequence<int, I...>) {
#if defined(__clang__)
    return __builtin_shufflevector(a, b, Source::of(I)...);
#else
    return __builtin_shuffle(a, b, IntVector{Source::of(I)...});
#endif
  }(std::make_integer_sequence<int, kLaneWidth>{});
}

template <int Size, bool Upper>
struct SwapSquares {
  static constexpr int of(int i) {
    return ((i & Size) != 0 ? i - Size + kLaneWidth : i) + (Upper ? Size : 0);
  }
};

/// Transposes each square of side Height, by swapping off-diagonal squares of side Size, ..., 1.
template <int Size, std::size_t Height>
void transpose(std::array<FloatVector, Height>& tile) {
#pragma GCC unroll 16
  for (std::size_t row = 0; row < Height; ++row) {
    if ((row & Size) != 0) continue;
    const FloatVector a = tile[row];
    const FloatVector b = tile[row + Size];
    tile[row] = shuffle<SwapSquares<Size, false>>(a, b);
    tile[row + Size] = shuffle<SwapSquares<Size, true>>(a, b);
  }
  if constexpr (Size > 1) transpose<Size / 2>(tile);
}

/// Writes columns `first` to `first + Count` of a whole block's rows.
template <int Count>
void store_tile(const Lane* columns, int first, std::ptrdiff_t stride, float* rows, float* copy) {
  std::array<FloatVector, Count> tile;
#pragma GCC unroll 16
  for (int i = 0; i < Count; ++i) tile[i] = columns[first + i].values;
  transpose<Count / 2>(tile);
  for (float* target : {rows, copy}) {
    if (target == nullptr) break;
#pragma GCC unroll 16
    for (int lane = 0; lane < kLaneWidth; ++lane) {
      const float* part =
          reinterpret_cast<const float*>(&tile[lane % Count]) + lane / Count * Count;
      std::memcpy(target + lane * stride + first, part, Count * sizeof(float));
    }
  }
}

/// Writes one drone's row.
template <class S, class T>
void store_row(const S* columns, int count, int lane, T* row) {
  for (int i = 0; i < count; ++i) row[i] = static_cast<T>(get_lane(columns[i], lane));
}

/// Writes a row of `count` numbers for each of the first `drones` lanes, and to any `copy` too.
template <class S>
[[gnu::flatten]] void store_rows(const S* columns, int count, int drones, float* rows,
                                 float* copy = nullptr) {
  const std::ptrdiff_t stride = count;
  if constexpr (kIsLane<S>) {
    if (drones == kLaneWidth && count >= 4) {
      // A tile that would stick out is moved back, to overlap the one before.
      const int wide_until = count >= kLaneWidth ? count - 4 : 0;
      int next = 0;
      for (; next < wide_until; next += kLaneWidth) {
        store_tile<kLaneWidth>(columns, std::min(next, count - kLaneWidth), stride, rows, copy);
      }
      for (; next < count; next += 4) {
        store_tile<4>(columns, std::min(next, count - 4), stride, rows, copy);
      }
      return;
    }
  }
  for (int lane = 0; lane < drones; ++lane) store_row(columns, count, lane, rows + lane * stride);
  if (copy != nullptr) std::copy_n(rows, drones * stride, copy);
}

/// Writes whole numbers that fit `T`, which has four bytes or one.
template <class T>
void store_whole(WordLane words, T* column) {
  if constexpr (sizeof(T) == sizeof(words[0])) {
    std::memcpy(column, &words, sizeof(words));
  } else {
    using Bytes = std::uint8_t __attribute__((vector_size(kLaneWidth)));
    const Bytes bytes = __builtin_convertvector(words, Bytes);
    std::memcpy(column, &bytes, sizeof(bytes));
  }
}

/// Writes one number for each of the first `drones` lanes.
template <class S, class T>
void store_column(const S& values, int drones, T* column) {
  if constexpr (kIsLane<S>) {
    if (drones == kLaneWidth) {
      if constexpr (std::is_same_v<T, float>) {
        std::memcpy(column, &values, sizeof(values));
      } else {
        store_whole(to_word(values), column);
      }
      return;
    }
  }
  for (int lane = 0; lane < drones; ++lane) column[lane] = static_cast<T>(get_lane(values, lane));
}

/// Reads a block's rows of a batch. The lanes outside `who` stay as they are.
template <class S, class T>
void read_rows(std::size_t block, MaskOf<S> who, const T* rows, S* columns, std::size_t count) {
  for_each_lane(who, [&](int lane) {
    const T* row = rows + (block * kWidthOf<S> + lane) * count;
    for (std::size_t i = 0; i < count; ++i) set_lane(columns[i], lane, row[i]);
  });
}

template <int Offset>
struct EverySecond {
  static constexpr int of(int i) { return 2 * i + Offset; }
};

/// Reads a row of four numbers for each of the first `drones` lanes. The other lanes get zeros.
template <class S>
Vec4<S> load_rows4(const float* rows, int drones) {
  if constexpr (kIsLane<S>) {
    std::array<FloatVector, 4> raw{};
    if (drones == kLaneWidth) {
      std::memcpy(raw.data(), rows, sizeof(raw));
    } else {
      std::memcpy(raw.data(), rows, sizeof(float) * 4 * drones);
    }
    const auto even = shuffle<EverySecond<0>>;
    const auto odd = shuffle<EverySecond<1>>;
    const std::array<FloatVector, 4> half{even(raw[0], raw[1]), even(raw[2], raw[3]),
                                          odd(raw[0], raw[1]), odd(raw[2], raw[3])};
    return {Lane(even(half[0], half[1])), Lane(even(half[2], half[3])), Lane(odd(half[0], half[1])),
            Lane(odd(half[2], half[3]))};
  } else {
    return {rows[0], rows[1], rows[2], rows[3]};
  }
}

}  // namespace flybots
