#pragma once

#include <algorithm>
#include <vector>

#include "flybots/networks/bfloat16_product.hpp"
#include "flybots/networks/eigen_passes.hpp"

namespace flybots::bfloat16 {

/// What `EigenPasses` does, for rectifier networks, with the factors of each product in bfloat16.
class Passes {
 public:
  struct Tape {
    int rows = 0;
    std::vector<Pairs> inputs;  // of each layer
  };

  explicit Passes(const Mlp& shape) : shape_(shape), layers_(shape.layers()) {}

  void set_parameters(const float* parameters) {
    for (std::size_t index = 0; index < layers_.size(); ++index) {
      Layer& layer = layers_[index];
      const int in = shape_.sizes[index];
      const int out = shape_.sizes[index + 1];
      round(parameters + shape_.offset(index), in, out, rounded_);
      layer.forward.pair_rows(rounded_, padded(in), padded(out));
      layer.backward.resize(padded(out) / 2, padded(in));
      for (int pair = 0; index > 0 && pair < padded(out) / 2; ++pair) {
        std::uint32_t* row = layer.backward.row(pair);
        for (int i = 0; i < padded(in); ++i) row[i] = rounded_.row(i)[pair];
      }
      layer.bias.assign(padded(out), 0);
      std::copy_n(parameters + shape_.bias_offset(index), out, layer.bias.begin());
    }
  }

  void forward(const RowMatrix& inputs, Tape& tape, float* outputs) const {
    tape.rows = static_cast<int>(inputs.rows());
    tape.inputs.resize(layers_.size());
    round(inputs.data(), tape.rows, shape_.sizes[0], tape.inputs[0]);
    for (std::size_t index = 0; index < layers_.size(); ++index) {
      const Layer& layer = layers_[index];
      const int out = shape_.sizes[index + 1];
      const auto run = [&](const auto& finish) {
        multiply(by_rows(tape.inputs[index]), layer.forward, padded(tape.rows), shape_.sizes[index],
                 padded(out), finish);
      };
      const float* bias = layer.bias.data();
      if (index + 1 == layers_.size()) {
        run([=, rows = tape.rows](int row, int column, FloatVector sums) {
          store(outputs, rows, out, row, column, sums + _mm512_loadu_ps(bias + column));
        });
        continue;
      }
      Pairs& next = tape.inputs[index + 1];
      next.resize(padded(tape.rows), padded(out) / 2);
      run([&next, bias, leak = shape_.leak](int row, int column, FloatVector sums) {
        const FloatVector x = sums + _mm512_loadu_ps(bias + column);
        next.store(row, column, _mm512_max_ps(x, leak * x));
      });
    }
  }

  void backward(const Tape& tape, const float* output_gradient, float* gradient) const {
    thread_local Pairs delta;  // the gradient in a layer's linear output
    thread_local Pairs earlier;
    const int rows = padded(tape.rows);
    round(output_gradient, tape.rows, shape_.sizes.back(), delta);
    for (std::size_t index = layers_.size(); index-- > 0;) {
      const Pairs& input = tape.inputs[index];
      parameter_gradient(index, input, delta, rows, gradient);
      if (index == 0) break;
      const int in = padded(shape_.sizes[index]);
      earlier.resize(rows, in / 2);
      multiply(
          by_rows(delta), layers_[index].backward, rows, shape_.sizes[index + 1], in,
          [&input, &result = earlier, leak = shape_.leak](int row, int column, FloatVector sums) {
            const auto output = std::bit_cast<IntVector>(input.load(row, column) << 16U);
            result.store(row, column, output > 0 ? sums : leak * sums);
          });
      std::swap(delta, earlier);
    }
  }

 private:
  struct Layer {
    Pairs forward;   // inputs x outputs, paired along the inputs
    Pairs backward;  // outputs x inputs, paired along the outputs
    std::vector<float> bias;
  };

  static Left by_rows(const Pairs& matrix) { return {matrix.row(0), matrix.stride(), 1}; }

  /// Which of the 16 numbers from (row, column) on lie within an unpadded matrix.
  static __mmask16 within(int rows, int columns, int row, int column) {
    return row < rows ? (1U << std::min(columns - column, kTile)) - 1 : 0;
  }

  static void round(const float* source, int rows, int columns, Pairs& result) {
    result.resize(padded(rows), padded(columns) / 2);
    for (int row = 0; row < padded(rows); ++row) {
      for (int column = 0; column < columns; column += kTile) {
        const float* first = source + static_cast<std::ptrdiff_t>(row) * columns + column;
        result.store(row, column, _mm512_maskz_loadu_ps(within(rows, columns, row, column), first));
      }
    }
  }

  static void store(float* target, int rows, int columns, int row, int column, FloatVector values) {
    _mm512_mask_storeu_ps(target + static_cast<std::ptrdiff_t>(row) * columns + column,
                          within(rows, columns, row, column), values);
  }

  /// Sums over the rows, so both factors are paired along them first.
  void parameter_gradient(std::size_t index, const Pairs& input, const Pairs& delta, int rows,
                          float* gradient) const {
    thread_local Pairs inputs;
    thread_local Pairs deltas;
    const int in = shape_.sizes[index];
    const int out = shape_.sizes[index + 1];
    inputs.pair_rows(input, rows, padded(in));
    deltas.pair_rows(delta, rows, padded(out));
    const auto into = [out](float* target, int count) {
      return [=](int row, int column, FloatVector sums) {
        store(target, count, out, row, column, sums);
      };
    };
    multiply({inputs.row(0), 1, inputs.stride()}, deltas, padded(in), rows, padded(out),
             into(gradient + shape_.offset(index), in));
    static constexpr std::uint32_t kOnes = 0x3F803F80U;
    multiply({&kOnes, 0, 0}, deltas, 1, rows, padded(out),
             into(gradient + shape_.bias_offset(index), 1));
  }

  const Mlp& shape_;
  std::vector<Layer> layers_;
  Pairs rounded_;
};

}  // namespace flybots::bfloat16
