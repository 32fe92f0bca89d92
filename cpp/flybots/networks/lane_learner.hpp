// A policy in lanes that remembers a horizon of steps, and takes gradients back through them.
#pragma once

#include <cstring>
#include <vector>

#include "flybots/networks/lane_policy.hpp"
#include "flybots/simd/rows.hpp"

namespace flybots {

class LaneLearner {
 public:
  LaneLearner(const Mlp& shape, const float* parameters, int steps, std::vector<Real>& memory)
      : shape_(shape),
        policy_(shape, [parameters](std::size_t i) { return parameters[i]; }),
        transposed_(shape.layers()),
        steps_(steps),
        pitch_(steps | 1),
        gradients_(std::ranges::max(shape.sizes)),
        earlier_(gradients_.size()) {
    std::size_t rows = 0;
    for (const int size : shape.sizes) {
      first_rows_.push_back(rows);
      rows += size + kTile;  // a row of ones for the bias, and space for a tile to stick out
    }
    memory.resize(2 * rows * pitch_, Real(0.0));
    values_ = memory.data();
    sum_gradients_ = values_ + rows * pitch_;
    for (std::size_t layer = 0; layer < shape.layers(); ++layer) {
      const int outputs = shape.sizes[layer + 1];
      const float* weights = parameters + shape.offset(layer);
      transposed_[layer].assign(outputs, shape.sizes[layer], [&](int j, int i) {
        return j < outputs ? weights[i * outputs + j] : 0;
      });
      std::fill_n(row(values_, layer, shape.sizes[layer]), steps, Real(1.0));
    }
  }

  static double bytes_per_step(const Mlp& shape) {
    double units = 0;
    for (const int size : shape.sizes) units += size + kTile;
    return 2 * units * sizeof(Real);
  }

  Vec4<Real> act(int step, const Real* observation) {
    return policy_.act(observation, [&](std::size_t layer, const Real* values) {
      Real* kept = row(values_, layer, 0) + step;
      for (int i = 0; i < shape_.sizes[layer]; ++i) kept[i * pitch_] = values[i];
    });
  }

  /// From the gradient with respect to that step's action, adds to the gradient with respect to its
  /// observation.
  [[gnu::flatten]] void pull_back(int step, const Vec4<Real>& in_action, Real* in_observation) {
    std::ranges::copy(in_action, gradients_.begin());
    for (std::size_t layer = shape_.layers(); layer > 0; --layer) {
      const Real* values = row(values_, layer, 0) + step;
      Real* kept = row(sum_gradients_, layer, 0) + step;
      const bool is_last = layer == shape_.layers();
      const Activation activation = is_last ? Activation::kTanh : shape_.activation;
      for (int j = 0; j < shape_.sizes[layer]; ++j) {
        if (!is_last || shape_.tanh_output)
          gradients_[j] *= derivative(activation, values[j * pitch_]);
        kept[j * pitch_] = gradients_[j];
      }
      transposed_[layer - 1].multiply(gradients_.data(), earlier_.data());
      gradients_.swap(earlier_);
    }
    for (int i = 0; i < shape_.sizes[0]; ++i) {
      const Mask is_free = abs(row(values_, 0, i)[step]) < shape_.input_limit;
      in_observation[i] += select(is_free, gradients_[i] * shape_.input_gain[i], Real(0.0));
    }
  }

  /// The gradient with respect to the parameters, summed over the drones and all the steps.
  [[gnu::flatten]] void write_gradient(float* gradient) const {
    for (std::size_t layer = 0; layer < shape_.layers(); ++layer) {
      for (int i = 0; i <= shape_.sizes[layer]; i += kTileRows) {
        for (int j = 0; j < shape_.sizes[layer + 1]; j += kTile)
          write_tile(layer, i, j, gradient + shape_.offset(layer));
      }
    }
  }

 private:
  static constexpr int kTile = 4;
  static constexpr int kTileRows = kRegisters / 2 / kTile;

  /// One unit's numbers, step by step.
  [[nodiscard]] Real* row(Real* all, std::size_t layer, int unit) const {
    return all + (first_rows_[layer] + unit) * pitch_;
  }

  /// The activation's derivative, from its output.
  [[nodiscard]] Real derivative(Activation activation, Real output) const {
    if (activation == Activation::kTanh) return 1.0 - square(output);
    const Real leak = shape_.leak;
    return select(output > 0.0, Real(1.0), activation == Activation::kElu ? output + leak : leak);
  }

  void write_tile(std::size_t layer, int first_input, int first_output, float* gradient) const {
    const Real* inputs = row(values_, layer, first_input);
    const Real* gradients = row(sum_gradients_, layer + 1, first_output);
    std::array<std::array<Real, kTile>, kTileRows> sums{};
    for (int step = 0; step < steps_; ++step) {
#pragma GCC unroll 16
      for (int k = 0; k < kTileRows * kTile; ++k) {
        sums[k / kTile][k % kTile] +=
            inputs[k / kTile * pitch_ + step] * gradients[k % kTile * pitch_ + step];
      }
    }
    const int width = shape_.sizes[layer + 1];
#pragma GCC unroll 4
    for (int i = 0; i < kTileRows; ++i) {
      if (first_input + i > shape_.sizes[layer]) break;
      const std::array<float, kTile> totals = sum_lanes(sums[i]);
      float* target =
          gradient + static_cast<std::ptrdiff_t>(first_input + i) * width + first_output;
      if (first_output + kTile <= width) {
        std::memcpy(target, totals.data(), sizeof(totals));
      } else {
        std::copy_n(totals.begin(), width - first_output, target);
      }
    }
  }

  const Mlp& shape_;
  LanePolicy<float> policy_;
  std::vector<LaneMatrix<float>> transposed_;
  int steps_;
  std::ptrdiff_t pitch_;  // odd, so that the rows spread over the cache's sets
  std::vector<std::size_t> first_rows_;
  Real* values_;         // each layer's inputs, and the outputs
  Real* sum_gradients_;  // in the sums that gave those
  std::vector<Real> gradients_;
  std::vector<Real> earlier_;
};

}  // namespace flybots
