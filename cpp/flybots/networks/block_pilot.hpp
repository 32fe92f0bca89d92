#pragma once

#include <optional>
#include <stdexcept>

#include "flybots/api/layout.hpp"
#include "flybots/networks/lane_policy.hpp"
#include "flybots/simd/rows.hpp"
#include "flybots/support/text.hpp"

namespace flybots {

inline void check_split(const Policies& policies, std::size_t drones, int observation_size) {
  const std::vector<int>& sizes = policies.shape->sizes;
  if (sizes.front() != observation_size || sizes.back() != kActionSize) {
    throw std::invalid_argument(text("the policy maps ", sizes.front(), " observations to ",
                                     sizes.back(), " actions, but the task has ", observation_size,
                                     " and ", kActionSize));
  }
  if (policies.count == 0 || drones % policies.count != 0) {
    throw std::invalid_argument(
        text(drones, " drones cannot be split evenly among ", policies.count, " policies"));
  }
}

/// The policies of one block of a batch of `drones`.
class BlockPilot {
 public:
  BlockPilot(const Policies& policies, std::size_t drones, Rows at) {
    const std::size_t size = policies.shape->parameter_count();
    const std::size_t drones_each = drones / policies.count;
    std::array<const float*, kWidth> sources{};
    for (int lane = 0; lane < kWidth; ++lane) {
      const std::size_t drone = at.of(std::min(lane, at.count - 1));
      const std::size_t policy = policies.by_seat ? drone % policies.count : drone / drones_each;
      sources[lane] = policies.parameters + policy * size;
    }
    if (sources.front() == sources.back()) {
      shared_.emplace(*policies.shape, [source = sources[0]](std::size_t i) { return source[i]; });
      return;
    }
    own_.emplace(*policies.shape, [&](std::size_t i) {
      Real value = 0.0;
      for (int lane = 0; lane < kWidth; ++lane) set_lane(value, lane, sources[lane][i]);
      return value;
    });
  }

  Vec4<Real> act(const Real* observation) {
    if (shared_) return shared_->act(observation);
    return own_ ? own_->act(observation) : Vec4<Real>::Zero();
  }

 private:
  std::optional<LanePolicy<float>> shared_;
  std::optional<LanePolicy<Real>> own_;
};

}  // namespace flybots
