// A policy for the drones of one block, each in its lane, so that flight never leaves the core.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "flybots/api/mlp.hpp"
#include "flybots/lanes/math.hpp"
#include "flybots/lanes/real.hpp"

namespace flybots {

/// `Weight` is float where the drones share one policy, and Real where each has its own. Both sum
/// in the same order, and so give the same bits.
template <class Weight>
class LanePolicy {
 public:
  /// `parameter(i)` gives the i-th. They are kept in the order of use, which the CPU can prefetch.
  template <class Source>
  LanePolicy(const Mlp& shape, const Source& parameter)
      : shape_(shape),
        inputs_(*std::max_element(shape.sizes.begin(), shape.sizes.end())),
        outputs_(inputs_.size()) {
    weights_.resize(shape.parameter_count());
    Weight* next = weights_.data();
    for (std::size_t layer = 0; layer < shape.layers(); ++layer) {
      const std::size_t offset = shape.offset(layer);
      const std::size_t rows = shape.sizes[layer] + 1;  // the bias is the last
      for_each_tile(layer, [&](auto width, int first) {
        for (std::size_t i = 0; i < rows; ++i) {
          const std::size_t start = offset + i * shape.sizes[layer + 1] + first;
          for (int j = 0; j < width; ++j) *next++ = parameter(start + j);
        }
      });
    }
  }

  [[gnu::flatten]] Vec4<Real> act(const Real* observation) {
    for (int i = 0; i < shape_.sizes[0]; ++i) {
      inputs_[i] = clamp<Real>((observation[i] - shape_.input_centre[i]) * shape_.input_gain[i],
                               -shape_.input_limit, shape_.input_limit);
    }
    const Weight* next = weights_.data();
    for (std::size_t layer = 0; layer < shape_.layers(); ++layer) {
      for_each_tile(layer, [&](auto width, int first) {
        next = multiply<width>(next, shape_.sizes[layer], &outputs_[first]);
      });
      if (layer + 1 < shape_.layers()) {
        activate(shape_.activation, shape_.sizes[layer + 1]);
      } else if (shape_.tanh_output) {
        activate(Activation::kTanh, shape_.sizes[layer + 1]);
      }
      inputs_.swap(outputs_);
    }
    for (std::size_t i = 0; i < shape_.output_low.size(); ++i) {
      const Real low = shape_.output_low[i];
      const Real high = shape_.output_high[i];
      inputs_[i] = shape_.tanh_output ? low + 0.5 * (inputs_[i] + 1.0) * (high - low)
                                      : clamp(inputs_[i], low, high);
    }
    return Vec4<Real>(inputs_.data());
  }

 private:
  static constexpr int kTile = kWidth == 16 ? 16 : 8;  // as many sums as the registers hold

  /// Calls `visit(width, first)` for runs of a layer's outputs, with the width as a constant.
  template <class Visit>
  void for_each_tile(std::size_t layer, const Visit& visit) const {
    const int count = shape_.sizes[layer + 1];
    int first = 0;
    for (; first + kTile <= count; first += kTile)
      visit(std::integral_constant<int, kTile>{}, first);
    for (; first + 4 <= count; first += 4) visit(std::integral_constant<int, 4>{}, first);
    for (; first < count; ++first) visit(std::integral_constant<int, 1>{}, first);
  }

  /// Returns where the next tile's weights start.
  template <int Width>
  const Weight* multiply(const Weight* weights, int inputs, Real* results) const {
    std::array<Real, Width> sums;
    sums.fill(0.0);
    for (int i = 0; i < inputs; ++i, weights += Width) {
      const Real input = inputs_[i];
#pragma GCC unroll 16
      for (int j = 0; j < Width; ++j) sums[j] += input * Real(weights[j]);
    }
#pragma GCC unroll 16
    for (int j = 0; j < Width; ++j) results[j] = sums[j] + Real(weights[j]);
    return weights + Width;
  }

  void activate(Activation activation, int count) {
    const Real leak = shape_.leak;
    for (int i = 0; i < count; ++i) {
      const Real x = outputs_[i];
      if (activation == Activation::kRectifier) {
        outputs_[i] = max(x, leak * x);
      } else if (activation == Activation::kTanh) {
        outputs_[i] = tanh(x);
      } else {
        outputs_[i] = select(x > 0.0, x, leak * (exp(min(x, 0.0)) - 1.0));
      }
    }
  }

  const Mlp& shape_;
  std::vector<Weight> weights_;
  std::vector<Real> inputs_;
  std::vector<Real> outputs_;
};

}  // namespace flybots
