#include "flybots/api/network.hpp"

#include <algorithm>
#include <vector>

#include "flybots/networks/matrix.hpp"
#include "flybots/support/parallel.hpp"

namespace flybots {
namespace {

using Row = Eigen::RowVectorXf;

void activate(const Mlp& shape, Matrix& values) {
  if (shape.activation == Activation::kTanh) {
    values = values.array().tanh();
  } else {
    values = values.cwiseMax(values * shape.leak);
  }
}

/// Turns a gradient in an activation's `output` into one in its input.
void pull_back(const Mlp& shape, const Matrix& output, Matrix& gradient) {
  if (shape.activation == Activation::kTanh) {
    gradient.array() *= 1 - output.array().square();
  } else {
    const float leak = shape.leak;
    gradient = gradient.binaryExpr(output, [leak](float g, float y) { return g * (y > 0 ? 1 : leak); });
  }
}

class EigenNetwork final : public Network {
 public:
  EigenNetwork(Mlp shape, int threads) : shape_(std::move(shape)), threads_(threads) {}

  void forward(const float* parameters, const float* inputs, const std::int64_t* rows,
               std::size_t count, bool remember, float* outputs) override {
    parameters_.assign(parameters, parameters + shape_.parameter_count());
    remembered_ = remember ? count : 0;
    const std::size_t grain = piece_size(count);
    if (remember) pieces_.resize((count + grain - 1) / grain);
    parallel_for(count, grain, threads_, [&](std::size_t begin, std::size_t end) {
      thread_local Piece scratch;
      Piece& piece = remember ? pieces_[begin / grain] : scratch;
      piece.inputs.resize(shape_.layers());
      gather(inputs, rows, begin, end, piece.inputs[0]);
      forward_piece(piece, outputs + begin * shape_.sizes.back());
    });
  }

  void backward(const float* output_gradient, float* gradient) override {
    const std::size_t grain = piece_size(remembered_);
    parallel_for(remembered_, grain, threads_, [&](std::size_t begin, std::size_t /*end*/) {
      backward_piece(pieces_[begin / grain], output_gradient + begin * shape_.sizes.back());
    });
    Eigen::Map<Eigen::VectorXf> total(gradient, static_cast<Eigen::Index>(parameters_.size()));
    total.setZero();
    for (const Piece& piece : pieces_) total += piece.gradient;
  }

  [[nodiscard]] std::size_t remembered() const override { return remembered_; }

 private:
  /// Some rows of a batch. Their gradients are summed in a fixed order, whichever thread made them.
  struct Piece {
    std::vector<Matrix> inputs;  // of each layer
    Eigen::VectorXf gradient;
  };

  static std::size_t piece_size(std::size_t count) {
    return std::clamp<std::size_t>(count / 8, 64, 256);
  }

  [[nodiscard]] ConstMatrixView weights(std::size_t layer) const {
    return {&parameters_[shape_.offset(layer)], shape_.sizes[layer], shape_.sizes[layer + 1]};
  }

  [[nodiscard]] std::size_t bias_offset(std::size_t layer) const {
    return shape_.offset(layer + 1) - shape_.sizes[layer + 1];
  }

  void gather(const float* inputs, const std::int64_t* rows, std::size_t begin, std::size_t end,
              Matrix& scaled) const {
    const Eigen::Index width = shape_.sizes[0];
    const Eigen::Map<const Row> centre(shape_.input_centre.data(), width);
    const Eigen::Map<const Row> gain(shape_.input_gain.data(), width);
    scaled.resize(static_cast<Eigen::Index>(end - begin), width);
    for (Eigen::Index i = 0; i < scaled.rows(); ++i) {
      const auto row = rows != nullptr ? rows[begin + i] : static_cast<std::int64_t>(begin + i);
      scaled.row(i) = (Eigen::Map<const Row>(inputs + row * width, width) - centre).cwiseProduct(gain);
    }
    scaled = scaled.cwiseMin(shape_.input_limit).cwiseMax(-shape_.input_limit);
  }

  void forward_piece(Piece& piece, float* outputs) const {
    const Eigen::Index count = piece.inputs[0].rows();
    for (std::size_t layer = 0; layer < shape_.layers(); ++layer) {
      const Eigen::Index width = shape_.sizes[layer + 1];
      const bool is_last = layer + 1 == shape_.layers();
      if (!is_last) piece.inputs[layer + 1].resize(count, width);
      MatrixView result(is_last ? outputs : piece.inputs[layer + 1].data(), count, width);
      result.rowwise() = Eigen::Map<const Row>(&parameters_[bias_offset(layer)], width);
      result.noalias() += piece.inputs[layer] * weights(layer);
      if (!is_last) activate(shape_, piece.inputs[layer + 1]);
    }
  }

  void backward_piece(Piece& piece, const float* output_gradient) const {
    thread_local std::vector<Matrix> slopes;  // the gradient in each layer's linear output
    slopes.resize(std::max(slopes.size(), shape_.layers()));
    piece.gradient.resize(static_cast<Eigen::Index>(parameters_.size()));
    slopes[shape_.layers() - 1] =
        ConstMatrixView(output_gradient, piece.inputs[0].rows(), shape_.sizes.back());
    for (std::size_t layer = shape_.layers(); layer-- > 0;) {
      const Matrix& input = piece.inputs[layer];
      const Matrix& slope = slopes[layer];
      MatrixView(piece.gradient.data() + shape_.offset(layer), input.cols(), slope.cols()).noalias() =
          input.transpose() * slope;
      Eigen::Map<Row>(piece.gradient.data() + bias_offset(layer), slope.cols()) = slope.colwise().sum();
      if (layer == 0) break;
      slopes[layer - 1].noalias() = slope * weights(layer).transpose();
      pull_back(shape_, input, slopes[layer - 1]);
    }
  }

  Mlp shape_;
  int threads_;
  std::vector<float> parameters_;
  std::vector<Piece> pieces_;
  std::size_t remembered_ = 0;
};

}  // namespace

bool has_bfloat16() { return false; }

std::unique_ptr<Network> make_network(const Mlp& shape, int threads, bool /*bfloat16*/) {
  return std::make_unique<EigenNetwork>(shape, threads);
}

}  // namespace flybots
