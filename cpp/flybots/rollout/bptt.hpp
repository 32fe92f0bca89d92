#pragma once

#include <vector>

#include "flybots/api/simulator.hpp"
#include "flybots/engine/fleet.hpp"

namespace flybots {

/// Backpropagation through time: flies a horizon with a policy inside, forwards and then backwards.
class Bptt {
 public:
  Bptt(Fleet& fleet, int threads) : fleet_(fleet), threads_(threads) {}

  double policy_gradient(const Mlp& shape, const float* parameters, const Horizon& horizon,
                         float* gradient);

 private:
  /// What a thread keeps from horizon to horizon, so as not to allocate it again.
  struct Memory {
    Tape tape;
    std::array<std::vector<Real>, kMaxSeats> networks;
  };

  void check(const Mlp& shape, const Horizon& horizon, std::size_t threads) const;

  Fleet& fleet_;
  int threads_;
  std::vector<Memory> memories_;
  std::vector<float> gradients_;  // of each block that learns
};

}  // namespace flybots
