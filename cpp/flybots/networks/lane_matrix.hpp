#pragma once

#include <array>
#include <vector>

#include "flybots/simd/real.hpp"

namespace flybots {

/// Vector registers. Arm cores have up to four multipliers, which only 16 sums keep busy.
#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int kRegisters = 32;
#else
inline constexpr int kRegisters = 16;
#endif

/// Weights for the drones of one block, kept in the order of use, which the CPU can prefetch.
/// `Weight` is float where the drones share them, and Real where each has its own. Both sum in the
/// same order, and so give the same bits.
template <class Weight>
class LaneMatrix {
 public:
  /// `entry(input, output)` gives each weight and, with one input past the last, the bias.
  template <class Source>
  void assign(int inputs, int outputs, const Source& entry) {
    inputs_ = inputs;
    outputs_ = outputs;
    weights_.resize(static_cast<std::size_t>(inputs + 1) * outputs);
    Weight* next = weights_.data();
    for_each_tile([&](auto width, int first) {
      for (int i = 0; i <= inputs; ++i) {
        for (int j = 0; j < width; ++j) *next++ = entry(i, first + j);
      }
    });
  }

  void multiply(const Real* inputs, Real* outputs) const {
    const Weight* next = weights_.data();
    for_each_tile(
        [&](auto width, int first) { next = multiply_tile<width>(next, inputs, outputs + first); });
  }

 private:
  static constexpr int kTile = kRegisters / 2;  // sums at once

  /// Calls `visit(width, first)` for runs of the outputs, with the width as a constant.
  template <class Visit>
  void for_each_tile(const Visit& visit) const {
    int first = 0;
    for (; first + kTile <= outputs_; first += kTile)
      visit(std::integral_constant<int, kTile>{}, first);
    for (; first + 4 <= outputs_; first += 4) visit(std::integral_constant<int, 4>{}, first);
    for (; first < outputs_; ++first) visit(std::integral_constant<int, 1>{}, first);
  }

  /// Returns where the next tile's weights start.
  template <int Width>
  const Weight* multiply_tile(const Weight* weights, const Real* inputs, Real* results) const {
    std::array<Real, Width> sums;
    sums.fill(0.0);
    for (int i = 0; i < inputs_; ++i, weights += Width) {
      const Real input = inputs[i];
#pragma GCC unroll 16
      for (int j = 0; j < Width; ++j) sums[j] += input * Real(weights[j]);
    }
#pragma GCC unroll 16
    for (int j = 0; j < Width; ++j) results[j] = sums[j] + Real(weights[j]);
    return weights + Width;
  }

  int inputs_ = 0;
  int outputs_ = 0;
  std::vector<Weight> weights_;
};

}  // namespace flybots
