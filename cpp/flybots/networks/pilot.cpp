#include "flybots/api/network.hpp"
#include "flybots/networks/block_pilot.hpp"
#include "flybots/simd/rows.hpp"
#include "flybots/support/parallel.hpp"

namespace flybots {
namespace {

class BatchPilot final : public Pilot {
 public:
  BatchPilot(Policies policies, std::size_t drones, int threads)
      : shape_(*policies.shape),
        drones_(drones),
        blocks_((drones + kWidth - 1) / kWidth),
        threads_(threads),
        is_shared_(policies.count == 1) {
    policies.shape = &shape_;
    check_split(policies, drones, shape_.sizes.front());
    const std::size_t count = is_shared_ ? std::min<std::size_t>(threads, blocks_) : blocks_;
    pilots_.reserve(count);
    for (std::size_t i = 0; i < count; ++i) pilots_.emplace_back(policies, drones, rows(i));
  }

  void act(const float* observations, float* actions) override {
    constexpr std::size_t kWeightsPerPiece = 40'000;  // some 10 microseconds
    const int width = shape_.sizes.front();
    parallel_for(blocks_, kWeightsPerPiece / shape_.parameter_count() + 1, threads_,
                 [&](std::size_t begin, std::size_t end) {
                   std::vector<Real> columns(width, Real(0.0));
                   for (std::size_t block = begin; block < end; ++block) {
                     load_rows(observations, rows(block), columns.data(), width);
                     const Vec4<Real> action =
                         pilots_[is_shared_ ? thread_index() : block].act(columns.data());
                     store_rows(action.data(), kActionSize, rows(block), actions);
                   }
                 });
  }

 private:
  [[nodiscard]] Rows rows(std::size_t block) const {
    return {block * kWidth,
            static_cast<int>(std::min<std::size_t>(kWidth, drones_ - block * kWidth))};
  }

  Mlp shape_;
  std::size_t drones_;
  std::size_t blocks_;
  int threads_;
  bool is_shared_;
  std::vector<BlockPilot> pilots_;  // one for each thread if the policy is shared, else each block
};

}  // namespace

std::unique_ptr<Pilot> make_pilot(const Policies& policies, std::size_t drones, int threads) {
  return std::make_unique<BatchPilot>(policies, drones, threads);
}

}  // namespace flybots
