#pragma once

#include <vector>

#include "flybots/api/simulator.hpp"
#include "flybots/engine/fleet.hpp"
#include "flybots/gradients/tape.hpp"

namespace flybots {

/// What a thread keeps for each seat from window to window, so as not to allocate it again.
struct SeatMemory {
  Tape tape;
  std::vector<Real> network;
};

/// Flies windows of steps with a policy inside, forwards and then backwards.
class Practice {
 public:
  Practice(Fleet& fleet, int threads) : fleet_(fleet), threads_(threads) {}

  double fly_window(const Mlp& shape, const float* parameters, const Lesson& lesson,
                    float* gradient);

 private:
  void check(const Mlp& shape, const Lesson& lesson, std::size_t threads) const;

  Fleet& fleet_;
  int threads_;
  std::vector<SeatMemory> memories_;
  std::vector<float> gradients_;  // of each block that learns
};

}  // namespace flybots
