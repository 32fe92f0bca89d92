#pragma once

#include <cstddef>

namespace flybots {

/// Asks for a range of memory in the L2 cache, without waiting for it.
inline void prefetch(const void* first, std::size_t bytes) {
  constexpr std::size_t kLine = 64;
#pragma GCC unroll 8
  for (std::size_t at = 0; at < bytes; at += kLine) {
    __builtin_prefetch(static_cast<const std::byte*>(first) + at, 0, 2);
    asm volatile("");  // without it, GCC deletes the loop as having no effect
  }
}

}  // namespace flybots
