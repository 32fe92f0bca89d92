#pragma once

#include <Eigen/Core>
#include <vector>

#include "flybots/api/mlp.hpp"

namespace flybots {

/// A row for each sample or, for weights, for each input.
using RowMatrix = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// The forward and backward pass over some rows, in float.
class EigenPasses {
 public:
  /// What a forward pass leaves for the backward one: each layer's input.
  using Tape = std::vector<RowMatrix>;

  explicit EigenPasses(const Mlp& shape) : shape_(shape) {}

  void set_parameters(const float* parameters) {
    parameters_.assign(parameters, parameters + shape_.parameter_count());
  }

  void forward(const RowMatrix& inputs, Tape& tape, float* outputs) const {
    tape.resize(shape_.layers());
    tape[0] = inputs;
    for (std::size_t layer = 0; layer < shape_.layers(); ++layer) {
      const Eigen::Index width = shape_.sizes[layer + 1];
      const bool is_last = layer + 1 == shape_.layers();
      if (!is_last) tape[layer + 1].resize(inputs.rows(), width);
      Eigen::Map<RowMatrix> result(is_last ? outputs : tape[layer + 1].data(), inputs.rows(),
                                   width);
      result.rowwise() = Eigen::Map<const Row>(&parameters_[shape_.bias_offset(layer)], width);
      result.noalias() += tape[layer] * weights(layer);
      if (!is_last) activate(tape[layer + 1]);
    }
  }

  void backward(const Tape& tape, const float* output_gradient, float* gradient) const {
    thread_local std::vector<RowMatrix> deltas;  // the gradient in each layer's linear output
    deltas.resize(std::max(deltas.size(), shape_.layers()));
    deltas[shape_.layers() - 1] =
        Eigen::Map<const RowMatrix>(output_gradient, tape[0].rows(), shape_.sizes.back());
    for (std::size_t layer = shape_.layers(); layer-- > 0;) {
      const RowMatrix& delta = deltas[layer];
      Eigen::Map<RowMatrix>(gradient + shape_.offset(layer), tape[layer].cols(), delta.cols())
          .noalias() = tape[layer].transpose() * delta;
      Eigen::Map<Row> in_bias(gradient + shape_.bias_offset(layer), delta.cols());
      in_bias.setZero();
      for (Eigen::Index row = 0; row < delta.rows(); ++row) in_bias += delta.row(row);
      if (layer == 0) break;
      deltas[layer - 1].noalias() = delta * weights(layer).transpose();
      pull_back(tape[layer], deltas[layer - 1]);
    }
  }

 private:
  using Row = Eigen::RowVectorXf;

  [[nodiscard]] Eigen::Map<const RowMatrix> weights(std::size_t layer) const {
    return {&parameters_[shape_.offset(layer)], shape_.sizes[layer], shape_.sizes[layer + 1]};
  }

  void activate(RowMatrix& values) const {
    if (shape_.activation == Activation::kTanh) {
      values = values.array().tanh();
    } else if (shape_.activation == Activation::kElu) {
      values = values.array().max(0.0F) + shape_.leak * (values.array().min(0.0F).exp() - 1);
    } else {
      values = values.cwiseMax(values * shape_.leak);
    }
  }

  /// Turns a gradient in the activation's `output` into one in its input.
  void pull_back(const RowMatrix& output, RowMatrix& delta) const {
    if (shape_.activation == Activation::kTanh) {
      delta.array() *= 1 - output.array().square();
    } else if (shape_.activation == Activation::kElu) {
      delta = delta.binaryExpr(
          output, [alpha = shape_.leak](float g, float y) { return g * (y > 0 ? 1 : y + alpha); });
    } else {
      delta = delta.binaryExpr(
          output, [leak = shape_.leak](float g, float y) { return g * (y > 0 ? 1 : leak); });
    }
  }

  const Mlp& shape_;
  std::vector<float> parameters_;
};

}  // namespace flybots
