#pragma once

#include <vector>

#include "flybots/api/simulator.hpp"
#include "flybots/engine/fleet.hpp"
#include "flybots/gradients/tape.hpp"

namespace flybots {

/// Flies windows of steps with a policy inside, forwards and then backwards.
class Practice {
 public:
  Practice(Fleet& fleet, int threads) : fleet_(fleet), threads_(threads) {}

  double fly_window(const Mlp& shape, const float* parameters, const Lesson& lesson,
                    float* gradient);

 private:
  /// What a thread keeps from window to window, so as not to allocate it again.
  struct Memory {
    Tape tape;
    std::vector<Real> network;
  };

  Fleet& fleet_;
  int threads_;
  std::vector<Memory> memories_;
  std::vector<float> gradients_;  // of each block
};

}  // namespace flybots
