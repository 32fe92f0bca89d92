// Matrix products by the AVX-512 BF16 dot-product instruction, which Eigen does not use. It does
// twice the work of a float multiply-add, on neighbouring pairs along the summed index.
#pragma once

#include <immintrin.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <vector>

#include "flybots/simd/lane.hpp"

namespace flybots::bfloat16 {

/// Every dimension is padded with zeros to a multiple of this.
inline constexpr int kTile = 16;

constexpr int padded(int size) { return (size + kTile - 1) / kTile * kTile; }

/// A row-major matrix of words, each a pair of bfloat16s with the first in its low half.
class Pairs {
 public:
  /// Rows are a cache line longer than needed, so that a column spreads over the cache's sets.
  void resize(int rows, int columns) {
    stride_ = padded(columns) + kTile;
    lines_.resize(rows * stride_ / kTile);
  }

  [[nodiscard]] std::ptrdiff_t stride() const { return stride_; }
  [[nodiscard]] const std::uint32_t* row(int i) const {
    return lines_[0].words.data() + i * stride_;
  }
  std::uint32_t* row(int i) { return lines_[0].words.data() + i * stride_; }

  /// Rounds 16 numbers into a row that pairs neighbouring columns.
  void store(int i, int column, FloatVector values) {
    const __m256bh rounded = _mm512_cvtneps_pbh(values);
    std::memcpy(row(i) + column / 2, &rounded, sizeof(rounded));
  }

  /// Reads them back, each in the low half of a word.
  [[nodiscard]] WordLane load(int i, int column) const {
    __m256i halves;
    std::memcpy(&halves, row(i) + column / 2, sizeof(halves));
    return std::bit_cast<WordLane>(_mm512_cvtepu16_epi32(halves));
  }

  /// Becomes `source` with neighbouring rows paired, in place of neighbouring columns.
  void pair_rows(const Pairs& source, int rows, int columns) {
    resize(rows / 2, columns);
    for (int i = 0; i < rows; i += 2) {
      for (int column = 0; column < columns; column += kTile) {
        const WordLane both = source.load(i, column) | (source.load(i + 1, column) << 16U);
        std::memcpy(row(i / 2) + column, &both, sizeof(both));
      }
    }
  }

 private:
  struct alignas(64) Line {
    std::array<std::uint32_t, kTile> words;
  };

  std::vector<Line> lines_;
  std::ptrdiff_t stride_ = 0;
};

/// The left factor of a product: its pair (row, k) is at first[row * per_row + k * per_pair].
struct Left {
  const std::uint32_t* first;
  std::ptrdiff_t per_row;
  std::ptrdiff_t per_pair;
};

template <int Vectors, class Finish>
void multiply_tile(Left a, const Pairs& b, int depth, int row, int column, const Finish& finish) {
  constexpr int kRows = kTile / Vectors;
  std::array<FloatVector, kTile> sums{};
  const std::uint32_t* left = a.first + row * a.per_row;
  const std::uint32_t* right = b.row(0) + column;
  for (int k = 0; 2 * k < depth; ++k, left += a.per_pair, right += b.stride()) {
#pragma GCC unroll 16
    for (int i = 0; i < kTile; ++i) {
      const auto x = _mm512_set1_epi32(static_cast<int>(left[i / Vectors * a.per_row]));
      const auto y = _mm512_load_si512(right + static_cast<std::ptrdiff_t>(i % Vectors) * kTile);
      sums[i] = _mm512_dpbf16_ps(sums[i], std::bit_cast<__m512bh>(x), std::bit_cast<__m512bh>(y));
    }
  }
#pragma GCC unroll 16
  for (int i = 0; i < kRows * Vectors; ++i) {
    finish(row + i / Vectors, column + i % Vectors * kTile, sums[i]);
  }
}

/// Calls `finish(row, column, 16 sums)` over a (rows x depth) times b (depth x columns).
template <class Finish>
[[gnu::flatten]] void multiply(Left a, const Pairs& b, int rows, int depth, int columns,
                               const Finish& finish) {
  int column = 0;
  for (; column + 4 * kTile <= columns; column += 4 * kTile) {
    for (int row = 0; row < rows; row += 4) multiply_tile<4>(a, b, depth, row, column, finish);
  }
  for (; column < columns; column += kTile) {
    for (int row = 0; row < rows; row += kTile) multiply_tile<1>(a, b, depth, row, column, finish);
  }
}

}  // namespace flybots::bfloat16
