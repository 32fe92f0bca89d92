// Moves numbers between lanes (a register per quantity) and users' arrays (a row per drone).
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>
#include <utility>

#include "flybots/simd/scalar.hpp"

namespace flybots {

/// Which of a batch's rows are a block's.
struct Rows {
  std::size_t first;
  int count;  // the last blocks may have lanes to spare
  int stride = 1;

  [[nodiscard]] std::size_t of(int lane) const {
    return first + static_cast<std::size_t>(lane) * stride;
  }
  /// The same drones, so many rows on.
  [[nodiscard]] Rows after(std::size_t rows) const { return {first + rows, count, stride}; }
};

using Quarter = float __attribute__((vector_size(16)));
using WordQuarter = std::uint32_t __attribute__((vector_size(16)));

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

inline FloatVector end_to_end(const std::array<Quarter, kLaneWidth / 4>& parts) {
#if defined(__AVX512F__)
  // GCC would move their numbers one by one.
  const auto half = [&](int i) { return _mm256_set_m128(parts[i + 1], parts[i]); };
  return _mm512_insertf32x8(_mm512_castps256_ps512(half(0)), half(2), 1);
#elif defined(__AVX2__)
  return _mm256_set_m128(parts[1], parts[0]);
#else
  return parts[0];
#endif
}

template <int Size, bool Upper>
struct SwapSquares {
  static constexpr int of(int i) {
    return ((i & Size) != 0 ? i - Size + kLaneWidth : i) + (Upper ? Size : 0);
  }
};

/// Within each run of four lanes, takes turns between the lower or upper halves of a and b.
template <bool Upper>
struct Interleave {
  static constexpr int of(int i) {
    return i / 4 * 4 + (Upper ? 2 : 0) + i % 4 / 2 + i % 2 * kLaneWidth;
  }
};

/// Every second lane of a, and then of b.
template <int First>
struct EverySecond {
  static constexpr int of(int i) { return 2 * i + First; }
};

/// Transposes each square of side Height, by swapping off-diagonal squares of side Size, ..., 2.
/// Interleaving does the rest, as most CPUs take two instructions to swap single numbers.
template <int Size, std::size_t Height>
void transpose(std::array<FloatVector, Height>& tile) {
#pragma GCC unroll 16
  for (std::size_t row = 0; Size == 2 && row < Height; row += 4) {
    const std::array<FloatVector, 4> four{tile[row], tile[row + 1], tile[row + 2], tile[row + 3]};
    tile[row] = shuffle<Interleave<false>>(four[0], four[1]);
    tile[row + 1] = shuffle<Interleave<false>>(four[2], four[3]);
    tile[row + 2] = shuffle<Interleave<true>>(four[0], four[1]);
    tile[row + 3] = shuffle<Interleave<true>>(four[2], four[3]);
  }
  constexpr std::size_t kApart = Size == 2 ? 1 : Size;
#pragma GCC unroll 16
  for (std::size_t row = 0; row < Height; ++row) {
    if ((row & kApart) != 0) continue;
    const FloatVector a = tile[row];
    const FloatVector b = tile[row + kApart];
    tile[row] = shuffle<SwapSquares<Size, false>>(a, b);
    tile[row + kApart] = shuffle<SwapSquares<Size, true>>(a, b);
  }
  if constexpr (Size > 2) transpose<Size / 2>(tile);
}

/// Writes columns `first` to `first + Count` of a whole block's rows.
template <int Count>
void store_tile(const Lane* columns, int first, std::ptrdiff_t stride, float* rows) {
  std::array<FloatVector, Count> tile;
#pragma GCC unroll 16
  for (int i = 0; i < Count; ++i) tile[i] = columns[first + i].values;
  transpose<Count / 2>(tile);
  rows += first;
#pragma GCC unroll 16
  for (int lane = 0; lane < kLaneWidth; ++lane, rows += stride) {
    const float* part = reinterpret_cast<const float*>(&tile[lane % Count]) + lane / Count * Count;
    std::memcpy(rows, part, Count * sizeof(float));
  }
}

/// Writes one drone's row.
template <class S, class T>
void store_row(const S* columns, int count, int lane, T* row) {
  for (int i = 0; i < count; ++i) row[i] = static_cast<T>(get_lane(columns[i], lane));
}

/// Writes a row of `count` numbers for each of a block's drones.
template <class S>
[[gnu::flatten]] void store_rows(const S* columns, int count, Rows at, float* rows) {
  const std::ptrdiff_t stride = static_cast<std::ptrdiff_t>(count) * at.stride;
  rows += at.first * count;
  if constexpr (kIsLane<S>) {
    if (at.count == kLaneWidth && count >= 4) {
      // A tile that would stick out is moved back, to overlap the one before.
      const int wide_until = count >= kLaneWidth ? count - 4 : 0;
      int next = 0;
      for (; next < wide_until; next += kLaneWidth) {
        store_tile<kLaneWidth>(columns, std::min(next, count - kLaneWidth), stride, rows);
      }
      for (; next < count; next += 4) {
        store_tile<4>(columns, std::min(next, count - 4), stride, rows);
      }
      return;
    }
  }
  for (int lane = 0; lane < at.count; ++lane) store_row(columns, count, lane, rows + lane * stride);
}

#if defined(__AVX2__)
/// Writes a whole block's rows of three or four doubles, plus any `remainders`. GCC would widen
/// the numbers before it shuffles them, which takes three times as long.
template <int Count>
void store_doubles(const Eigen::Matrix<Lane, Count, 1>& columns, const Lane* remainders,
                   double* rows) {
  const auto transposed = [](const Lane* own) {
    std::array<FloatVector, 4> tile{own[0].values, own[1].values, own[2].values,
                                    own[Count - 1].values};
    transpose<2>(tile);
    return std::bit_cast<std::array<Quarter, kLaneWidth>>(tile);
  };
  const auto whole = transposed(columns.data());
  const auto rest = remainders != nullptr ? transposed(remainders) : whole;
#pragma GCC unroll 16
  for (int lane = 0; lane < kLaneWidth; ++lane, rows += Count) {
    const int part = lane % 4 * (kLaneWidth / 4) + lane / 4;
    __m256d row = _mm256_cvtps_pd(whole[part]);
    if (remainders != nullptr) row += _mm256_cvtps_pd(rest[part]);
    // The next row overwrites what sticks out.
    std::memcpy(rows, &row, lane + 1 < kLaneWidth ? sizeof(row) : Count * sizeof(double));
  }
}
#endif

/// Only those of `who`.
template <class S>
void store_some_rows(MaskOf<S> who, const S* columns, int count, Rows at, float* rows) {
  if (std::popcount(bits(who)) == at.count) return store_rows(columns, count, at, rows);
  for_each_lane(who,
                [&](int lane) { store_row(columns, count, lane, rows + at.of(lane) * count); });
}

/// Writes whole numbers that fit `T`, which has four bytes or one.
template <class T>
void store_whole(WordLane words, T* column) {
  if constexpr (sizeof(T) == sizeof(words[0])) {
    std::memcpy(column, &words, sizeof(words));
  } else {
    // GCC would narrow them one by one.
#if defined(__AVX512F__)
    const __m128i bytes = _mm512_cvtepi32_epi8(std::bit_cast<__m512i>(words));
#elif defined(__AVX2__)
    const auto all = std::bit_cast<__m256i>(words);
    const __m128i halves =
        _mm_packs_epi32(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1));
    const __m128i bytes = _mm_packus_epi16(halves, halves);
#elif defined(__SSE2__)
    const __m128i halves = _mm_packs_epi32(std::bit_cast<__m128i>(words), __m128i{});
    const __m128i bytes = _mm_packus_epi16(halves, halves);
#else
    using Bytes = std::uint8_t __attribute__((vector_size(kLaneWidth)));
    const Bytes bytes = __builtin_convertvector(words, Bytes);
#endif
    std::memcpy(column, &bytes, kLaneWidth);
  }
}

/// Writes one number for each of a block's drones.
template <class S, class T>
void store_column(const S& values, Rows at, T* column) {
  if constexpr (kIsLane<S>) {
    if (at.count == kLaneWidth && at.stride == 1) {
      if constexpr (std::is_same_v<T, float>) {
        std::memcpy(column + at.first, &values, sizeof(values));
      } else {
        store_whole(to_word(values), column + at.first);
      }
      return;
    }
  }
  for (int lane = 0; lane < at.count; ++lane)
    column[at.of(lane)] = static_cast<T>(get_lane(values, lane));
}

/// Reads a block's rows of a batch. The lanes outside `who` stay as they are.
template <class S, class T>
void read_rows(Rows at, MaskOf<S> who, const T* rows, S* columns, std::size_t count) {
  for_each_lane(who, [&](int lane) {
    const T* row = rows + at.of(lane) * count;
    for (std::size_t i = 0; i < count; ++i) set_lane(columns[i], lane, row[i]);
  });
}

/// Reads four numbers for each lane, from `row_of(lane)`.
template <class RowOf>
Vec4<Lane> gather4(const RowOf& row_of) {
  // Each run of four lanes takes its own four rows, which are then transposed where they are.
  std::array<FloatVector, 4> tile;
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    std::array<Quarter, kLaneWidth / 4> parts;
#pragma GCC unroll 4
    for (int run = 0; run < kLaneWidth / 4; ++run)
      std::memcpy(&parts[run], row_of(4 * run + i), sizeof(Quarter));
    tile[i] = end_to_end(parts);
  }
  transpose<2>(tile);
  return {Lane(tile[0]), Lane(tile[1]), Lane(tile[2]), Lane(tile[3])};
}

/// Gives each lane the row of its own index. Rows have `Count` numbers, and at least four.
template <int Count, class S>
void gather_rows(const NumberOf<S>* rows, WordOf<S> index, S* columns) {
  if constexpr (kIsLane<S>) {
    const auto starts = std::bit_cast<std::array<std::uint32_t, kLaneWidth>>(index * Count);
#pragma GCC unroll 8
    for (int next = 0; next < Count; next += 4) {
      const int first = std::min(next, Count - 4);
      const Vec4<S> four = gather4([&](int lane) { return rows + starts[lane] + first; });
      for (int i = 0; i < 4; ++i) columns[first + i] = four[i];
    }
  } else {
    std::copy_n(rows + std::size_t{index} * Count, Count, columns);
  }
}

/// Reads four numbers from each of a block's rows, which are `width` long. Lanes to spare get
/// zeros.
template <class S>
Vec4<S> load_rows4(const float* rows, Rows at, std::size_t width = 4) {
  if constexpr (kIsLane<S>) {
    if (kLaneWidth == 16 && at.count == kLaneWidth && at.stride == 1 && width == 4) {
      // Only AVX-512 shuffles across a whole register in one instruction.
      std::array<FloatVector, 4> tile;
      for (int i = 0; i < 4; ++i)
        std::memcpy(&tile[i], rows + at.first * 4 + std::ptrdiff_t{i} * kLaneWidth, sizeof(S));
      for (int round = 0; round < 2; ++round) {
        tile = {
            shuffle<EverySecond<0>>(tile[0], tile[1]), shuffle<EverySecond<0>>(tile[2], tile[3]),
            shuffle<EverySecond<1>>(tile[0], tile[1]), shuffle<EverySecond<1>>(tile[2], tile[3])};
      }
      return {S(tile[0]), S(tile[1]), S(tile[2]), S(tile[3])};
    }
    if (at.count == kLaneWidth)
      return gather4([&](int lane) { return rows + at.of(lane) * width; });
  }
  Vec4<S> columns = four_of<S>(0.0);
  for (int lane = 0; lane < at.count; ++lane) {
    for (int i = 0; i < 4; ++i) set_lane(columns[i], lane, rows[at.of(lane) * width + i]);
  }
  return columns;
}

/// Reads all of a block's rows.
template <class S>
void load_rows(const float* rows, Rows at, S* columns, int count) {
  if (count < 4) return read_rows(at, mask_from<S>((1U << at.count) - 1), rows, columns, count);
  for (int next = 0; next < count; next += 4) {
    const int first = std::min(next, count - 4);
    std::ranges::copy(load_rows4<S>(rows + first, at, count), columns + first);
  }
}

/// Each of the four, summed over its lanes.
template <class S>
std::array<float, 4> sum_lanes(const std::array<S, 4>& values) {
  if constexpr (kIsLane<S>) {
    std::array<FloatVector, 4> tile{values[0].values, values[1].values, values[2].values,
                                    values[3].values};
    transpose<2>(tile);
    Quarter total{};
    for (const Quarter part : std::bit_cast<std::array<Quarter, kLaneWidth / 4>>(
             (tile[0] + tile[1]) + (tile[2] + tile[3])))
      total += part;
    return std::bit_cast<std::array<float, 4>>(total);
  } else {
    return {static_cast<float>(values[0]), static_cast<float>(values[1]),
            static_cast<float>(values[2]), static_cast<float>(values[3])};
  }
}

}  // namespace flybots
