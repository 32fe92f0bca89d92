// A policy for the drones of one block, each in its lane, so that flight never leaves the core.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "flybots/api/mlp.hpp"
#include "flybots/networks/lane_matrix.hpp"
#include "flybots/simd/math.hpp"

namespace flybots {

template <class Weight>
class LanePolicy {
 public:
  /// `parameter(i)` gives the i-th.
  template <class Source>
  LanePolicy(const Mlp& shape, const Source& parameter)
      : shape_(shape),
        layers_(shape.layers()),
        inputs_(std::ranges::max(shape.sizes)),
        outputs_(inputs_.size()) {
    for (std::size_t layer = 0; layer < shape.layers(); ++layer) {
      const std::size_t offset = shape.offset(layer);
      const std::size_t width = shape.sizes[layer + 1];
      layers_[layer].assign(shape.sizes[layer], shape.sizes[layer + 1],
                            [&](int i, int j) { return parameter(offset + i * width + j); });
    }
  }

  Vec4<Real> act(const Real* observation) {
    return act(observation, [](std::size_t /*layer*/, const Real* /*values*/) {});
  }

  /// `note(layer, values)` is shown each layer's inputs and, last, the outputs before any bounds.
  template <class Note>
  [[gnu::flatten]] Vec4<Real> act(const Real* observation, const Note& note) {
    for (int i = 0; i < shape_.sizes[0]; ++i) {
      inputs_[i] = clamp<Real>((observation[i] - shape_.input_centre[i]) * shape_.input_gain[i],
                               -shape_.input_limit, shape_.input_limit);
    }
    for (std::size_t layer = 0; layer < shape_.layers(); ++layer) {
      note(layer, inputs_.data());
      layers_[layer].multiply(inputs_.data(), outputs_.data());
      if (layer + 1 < shape_.layers()) {
        activate(shape_.activation, shape_.sizes[layer + 1]);
      } else if (shape_.tanh_output) {
        activate(Activation::kTanh, shape_.sizes[layer + 1]);
      }
      inputs_.swap(outputs_);
    }
    note(shape_.layers(), inputs_.data());
    for (std::size_t i = 0; i < shape_.output_low.size(); ++i) {
      const Real low = shape_.output_low[i];
      const Real high = shape_.output_high[i];
      inputs_[i] = shape_.tanh_output ? low + 0.5 * (inputs_[i] + 1.0) * (high - low)
                                      : clamp(inputs_[i], low, high);
    }
    return Vec4<Real>(inputs_.data());
  }

 private:
  void activate(Activation activation, int count) {
    const Real leak = shape_.leak;
    for (Real& x : std::span(outputs_).first(count)) {
      if (activation == Activation::kRectifier) {
        x = max(x, leak * x);
      } else if (activation == Activation::kTanh) {
        x = tanh(x);
      } else {
        x = max(x, 0.0) + (leak * exp_of_negative(x) - leak);
      }
    }
  }

  const Mlp& shape_;
  std::vector<LaneMatrix<Weight>> layers_;
  std::vector<Real> inputs_;
  std::vector<Real> outputs_;
};

}  // namespace flybots
