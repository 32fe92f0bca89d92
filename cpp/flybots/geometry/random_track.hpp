#pragma once

#include "flybots/api/track.hpp"
#include "flybots/simd/random.hpp"

namespace flybots {

inline constexpr int kMaxRandomGates = 8;

/// A closed course of 4 to 8 gates, 3.5 to 12 m apart and 1 to 4 m high. It turns either way by
/// up to 170 degrees, and each gate faces up to 80 degrees off the leg that leads to it.
Track random_track(const EpisodeKey<double>& key);

}  // namespace flybots
