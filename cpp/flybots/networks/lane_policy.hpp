// A policy for the drones of one block, each in its lane, so that flight never leaves the core.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "flybots/api/mlp.hpp"
#include "flybots/lanes/math.hpp"
#include "flybots/lanes/real.hpp"

namespace flybots {

/// Holds scratch space: use one for each thread.
class LanePolicy {
 public:
  explicit LanePolicy(const Mlp& shape)
      : shape_(shape),
        inputs_(*std::max_element(shape.sizes.begin(), shape.sizes.end())),
        outputs_(inputs_.size()) {}

  /// `Weight` is float where all drones share the parameters, and Real where each has its own.
  /// Both sum in the same order, and so give the same bits.
  template <class Weight>
  [[gnu::flatten]] Vec4<Real> act(const Weight* parameters, const Real* observation) {
    for (int i = 0; i < shape_.sizes[0]; ++i) {
      inputs_[i] = clamp<Real>((observation[i] - shape_.input_centre[i]) * shape_.input_gain[i],
                               -shape_.input_limit, shape_.input_limit);
    }
    for (std::size_t layer = 0; layer < shape_.layers(); ++layer) {
      const int in = shape_.sizes[layer];
      const int out = shape_.sizes[layer + 1];
      int done = 0;
      for (; done + kTile <= out; done += kTile) multiply<kTile>(parameters, in, out, done);
      for (; done + 4 <= out; done += 4) multiply<4>(parameters, in, out, done);
      for (; done < out; ++done) multiply<1>(parameters, in, out, done);

      if (layer + 1 < shape_.layers()) {
        activate(shape_.activation, out);
      } else if (shape_.tanh_output) {
        activate(Activation::kTanh, out);
      }
      inputs_.swap(outputs_);
      parameters += static_cast<std::ptrdiff_t>(in + 1) * out;
    }
    return Vec4<Real>(inputs_.data());
  }

 private:
  static constexpr int kTile = kWidth == 16 ? 16 : 8;  // as many sums as the registers hold

  template <int Count, class Weight>
  void multiply(const Weight* weights, std::ptrdiff_t in, std::ptrdiff_t out, int first) {
    std::array<Real, Count> sums;
#pragma GCC unroll 16
    for (int j = 0; j < Count; ++j) sums[j] = weights[in * out + first + j];
    for (std::ptrdiff_t i = 0; i < in; ++i) {
      const Real input = inputs_[i];
#pragma GCC unroll 16
      for (int j = 0; j < Count; ++j) sums[j] += input * Real(weights[i * out + first + j]);
    }
#pragma GCC unroll 16
    for (int j = 0; j < Count; ++j) outputs_[first + j] = sums[j];
  }

  void activate(Activation activation, int count) {
    const Real leak = shape_.leak;
    for (int i = 0; i < count; ++i) {
      const Real x = outputs_[i];
      outputs_[i] = activation == Activation::kTanh ? tanh(x) : max(x, leak * x);
    }
  }

  const Mlp& shape_;
  std::vector<Real> inputs_;
  std::vector<Real> outputs_;
};

}  // namespace flybots
