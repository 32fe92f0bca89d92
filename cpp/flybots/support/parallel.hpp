#pragma once

#include <cstddef>
#include <functional>

namespace flybots {

/// Calls `work(begin, end)` on pieces of 0..count, each at most `grain` long, on up to `threads`
/// threads. The caller is one of them, and does the share of any that the system holds up.
/// If `work` throws, so does this, once every thread has left it. It runs with denormal numbers
/// flushed to zero.
void parallel_for(std::size_t count, std::size_t grain, int threads,
                  const std::function<void(std::size_t, std::size_t)>& work);

/// Within `work`: which of the threads this is, from 0. No more take part than there are pieces.
int thread_index();

inline constexpr int kMaxThreads = 256;

}  // namespace flybots
