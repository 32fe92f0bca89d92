#pragma once

#include <cstddef>
#include <functional>

namespace flybots {

/// Calls `work(begin, end)` on pieces of 0..count, each at most `grain` long, on up to `threads`
/// threads. The caller is one of them, and does the share of any that the system holds up.
/// `work` must not throw. It runs with denormal numbers flushed to zero.
void parallel_for(std::size_t count, std::size_t grain, int threads,
                  const std::function<void(std::size_t, std::size_t)>& work);

inline constexpr int kMaxThreads = 256;

}  // namespace flybots
