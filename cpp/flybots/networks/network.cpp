#include "flybots/api/network.hpp"

#include <algorithm>
#include <vector>

#include "flybots/networks/eigen_passes.hpp"
#include "flybots/support/parallel.hpp"

#if defined(__AVX512BF16__)
#include "flybots/networks/bfloat16_passes.hpp"
#endif

namespace flybots {
namespace {

/// Cuts a batch into pieces for the threads. The cuts, and the order in which the pieces'
/// gradients are summed, depend on the batch's size alone.
template <class Passes>
class PiecewiseNetwork final : public Network {
 public:
  PiecewiseNetwork(Mlp shape, int threads)
      : shape_(std::move(shape)), passes_(shape_), threads_(threads) {}

  void forward(const float* parameters, const float* inputs, const std::int64_t* rows,
               std::size_t count, bool remember, float* outputs) override {
    passes_.set_parameters(parameters);
    remembered_ = remember ? count : 0;
    const std::size_t grain = piece_size(count);
    if (remember) pieces_.resize((count + grain - 1) / grain);
    parallel_for(count, grain, threads_, [&](std::size_t begin, std::size_t end) {
      thread_local RowMatrix scaled;
      thread_local typename Passes::Tape scratch;
      gather(inputs, rows, begin, end, scaled);
      passes_.forward(scaled, remember ? pieces_[begin / grain].tape : scratch,
                      outputs + begin * shape_.sizes.back());
    });
  }

  void backward(const float* output_gradient, float* gradient) override {
    const std::size_t grain = piece_size(remembered_);
    const auto size = static_cast<Eigen::Index>(shape_.parameter_count());
    parallel_for(remembered_, grain, threads_, [&](std::size_t begin, std::size_t /*end*/) {
      Piece& piece = pieces_[begin / grain];
      piece.gradient.resize(size);
      passes_.backward(piece.tape, output_gradient + begin * shape_.sizes.back(),
                       piece.gradient.data());
    });
    Eigen::Map<Eigen::VectorXf> total(gradient, size);
    total.setZero();
    for (const Piece& piece : pieces_) total += piece.gradient;
  }

  [[nodiscard]] std::size_t remembered() const override { return remembered_; }

 private:
  struct Piece {
    typename Passes::Tape tape;
    Eigen::VectorXf gradient;
  };

  static std::size_t piece_size(std::size_t count) {
    return std::clamp<std::size_t>(count / 4, 64, 256);
  }

  void gather(const float* inputs, const std::int64_t* rows, std::size_t begin, std::size_t end,
              RowMatrix& scaled) const {
    const Eigen::Index width = shape_.sizes[0];
    const auto source = [&](std::size_t i) {
      return inputs + (rows != nullptr ? rows[i] : static_cast<std::int64_t>(i)) * width;
    };
    scaled.resize(static_cast<Eigen::Index>(end - begin), width);
    // Copying first lets the cache misses of many rows overlap.
    for (std::size_t i = begin; i < end; ++i) {
      std::copy_n(source(i), width, scaled.data() + (i - begin) * width);
    }
    const float* centre = shape_.input_centre.data();
    const float* gain = shape_.input_gain.data();
    const float limit = shape_.input_limit;
    for (float* row = scaled.data(); row < scaled.data() + scaled.size(); row += width) {
      for (Eigen::Index i = 0; i < width; ++i) {
        row[i] = std::min(std::max((row[i] - centre[i]) * gain[i], -limit), limit);
      }
    }
  }

  Mlp shape_;
  Passes passes_;
  int threads_;
  std::vector<Piece> pieces_;
  std::size_t remembered_ = 0;
};

}  // namespace

bool has_bfloat16() {
#if defined(__AVX512BF16__)
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

std::unique_ptr<Network> make_network(const Mlp& shape, int threads,
                                      [[maybe_unused]] bool bfloat16) {
#if defined(__AVX512BF16__)
  if (bfloat16 && has_bfloat16() && shape.activation == Activation::kRectifier) {
    return std::make_unique<PiecewiseNetwork<bfloat16::Passes>>(shape, threads);
  }
#endif
  return std::make_unique<PiecewiseNetwork<EigenPasses>>(shape, threads);
}

}  // namespace flybots
