#pragma once

#include "flybots/api/layout.hpp"
#include "flybots/physics/state.hpp"
#include "flybots/simd/random.hpp"
#include "flybots/simd/real.hpp"

namespace flybots {

/// What every drone has, whatever the task and options.
struct Block {
  State<Real> state;
  Vec4<Real> previous_action;  // clipped, but neither smoothed nor delayed
  EpisodeKey<Real> key;
  Word steps;   // of this episode
  Real reason;  // why it ended, or kFlying

  [[nodiscard]] Mask flying() const { return reason == Real(kFlying); }
};

}  // namespace flybots
