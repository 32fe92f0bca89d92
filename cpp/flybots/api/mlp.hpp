#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace flybots {

enum class Activation : std::uint8_t { kTanh, kRectifier, kElu };

/// The shape of a multilayer perceptron. Its parameters are one flat array: for each layer an
/// inputs x outputs matrix, row-major, then the bias.
struct Mlp {
  std::vector<int> sizes;  // inputs, hidden layers, outputs
  Activation activation = Activation::kTanh;
  float leak = 0;  // a rectifier's slope below zero, from 0 to 1; or ELU's alpha
  bool tanh_output = false;
  std::vector<float> input_centre;  // inputs are clamp((x - centre) * gain, +-limit)
  std::vector<float> input_gain;
  float input_limit = 0;
  /// Unless they are empty, a policy's tanh output is stretched to these, and a plain one clipped.
  std::vector<float> output_low;
  std::vector<float> output_high;

  [[nodiscard]] std::size_t layers() const { return sizes.size() - 1; }

  /// Where a layer's parameters start.
  [[nodiscard]] std::size_t offset(std::size_t layer) const {
    std::size_t result = 0;
    for (std::size_t i = 0; i < layer; ++i) {
      result += static_cast<std::size_t>(sizes[i] + 1) * sizes[i + 1];
    }
    return result;
  }

  [[nodiscard]] std::size_t bias_offset(std::size_t layer) const {
    return offset(layer + 1) - sizes[layer + 1];
  }

  [[nodiscard]] std::size_t parameter_count() const { return offset(layers()); }
};

/// Networks of one shape. The batch is split evenly among them, in order.
struct Policies {
  const Mlp* shape = nullptr;  // null for the cascaded controller
  const float* parameters = nullptr;
  std::size_t count = 1;
  bool by_seat = false;  // then there is one for each of a world's drones instead
};

}  // namespace flybots
