// Many steps in one call, with the policy inside. A block stays in the cache through its steps.
#pragma once

#include "flybots/api/simulator.hpp"
#include "flybots/engine/fleet.hpp"

namespace flybots {

Episodes fly_episodes(Fleet& fleet, int threads, const Policies& policies, const Poll& poll);

void collect_experience(Fleet& fleet, int threads, const Policies& policies,
                        const std::array<float, kActionSize>& noise_std, int steps,
                        const Experience& experience, const Poll& poll);

}  // namespace flybots
