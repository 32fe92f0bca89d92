// Brings the memory of a coming group of drones into the cache while another is worked on.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

namespace flybots {

/// The cache lines that one group's step touches, and how far on the next group's are.
class Footprint {
 public:
  static constexpr std::size_t kLineBytes = 64;

  struct Line {
    const std::byte* first;  // for group 0
    std::size_t stride;
  };

  void clear() { lines_.clear(); }
  void add(const void* first, std::size_t bytes, std::size_t stride) {
    for (std::size_t at = 0; at < bytes; at += kLineBytes)
      lines_.push_back({static_cast<const std::byte*>(first) + at, stride});
  }

  [[nodiscard]] std::span<const Line> lines() const { return lines_; }

 private:
  std::vector<Line> lines_;
};

/// A step's many arrays defeat the CPU's own prefetching, and it drops prefetches that come all at
/// once. So a step calls `fetch` at short intervals, and each call asks for an even share.
class Lookahead {
 public:
  /// It expects as many calls of `fetch` as there have been since it was last aimed.
  void aim(std::span<const Footprint::Line> lines, std::size_t first_group, std::size_t groups) {
    lines_ = lines;
    next_ = 0;
    group_ = first_group;
    end_group_ = first_group + groups;
    share_ = lines.size() * groups / std::max<std::size_t>(calls_, 1) + 1;
    calls_ = 0;
  }

  void rest() { share_ = 0; }

  /// Asks for lines in the L2 cache, without waiting for them.
  void fetch() {
    if (share_ != 0) [[unlikely]]
      fetch_share();
  }

 private:
  [[gnu::noinline]] void fetch_share() {
    for (std::size_t wanted = share_; wanted > 0 && group_ < end_group_;) {
      const std::size_t count = std::min(wanted, lines_.size() - next_);
#pragma GCC unroll 2
      for (const Footprint::Line& line : lines_.subspan(next_, count)) {
        __builtin_prefetch(line.first + group_ * line.stride, 0, 2);
        asm volatile("");  // without it, GCC deletes the loop as having no effect
      }
      wanted -= count;
      next_ += count;
      if (next_ < lines_.size()) break;
      next_ = 0;
      ++group_;
    }
    ++calls_;
  }

  std::span<const Footprint::Line> lines_;
  std::size_t next_ = 0;  // of those
  std::size_t group_ = 0;
  std::size_t end_group_ = 0;
  std::size_t share_ = 0;
  std::size_t calls_ = 0;
};

}  // namespace flybots
