// Owns all per-drone memory, so that a snapshot covers whatever the engine and the task keep.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <span>
#include <vector>

#include "flybots/lanes/real.hpp"
#include "flybots/support/prefetch.hpp"

namespace flybots {

/// One or more `T` for each block. Empty, and false, if never allocated.
template <class T>
class PerBlock {
 public:
  PerBlock() = default;
  PerBlock(T* data, std::size_t count) : data_(data), count_(count) {}

  /// The same values for every block.
  static PerBlock shared(T* data) { return {data, 0}; }

  explicit operator bool() const { return data_ != nullptr; }
  T& operator[](std::size_t block) const { return data_[block * count_]; }
  [[nodiscard]] T* row(std::size_t block) const { return data_ + block * count_; }

 private:
  T* data_ = nullptr;
  std::size_t count_ = 0;
};

class Storage {
 public:
  explicit Storage(std::size_t drones) : drones_(drones) {}

  [[nodiscard]] std::size_t drones() const { return drones_; }
  [[nodiscard]] std::size_t blocks() const { return (drones_ + kWidth - 1) / kWidth; }

  /// Zeroed. `T` must consist of Reals and Words alone.
  template <class T>
  PerBlock<T> allocate(std::size_t count = 1) {
    static_assert(sizeof(T) % sizeof(Word) == 0 && alignof(T) <= kAlignment);
    return {static_cast<T*>(allocate_bytes(sizeof(T) * count)), count};
  }

  /// Fetches the start of each of the block's arrays: all of most.
  void prefetch(std::size_t block) const {
    constexpr std::size_t kHead = 36 * sizeof(Real);
    for (const Array& array : arrays_) {
      flybots::prefetch(array.data + block * array.block_bytes, std::min(array.block_bytes, kHead));
    }
  }

  [[nodiscard]] std::size_t bytes_per_drone() const;

  /// Laid out drone by drone, which makes it independent of the lanes' width.
  [[nodiscard]] std::vector<std::byte> snapshot() const;
  void restore(std::span<const std::byte> snapshot);

 private:
  static constexpr std::size_t kAlignment = 64;

  struct Array {
    std::unique_ptr<void, void (*)(void*)> owner;
    std::byte* data;
    std::size_t block_bytes;
  };

  void* allocate_bytes(std::size_t block_bytes);

  template <class Visit>
  void for_each_word(Visit visit) const;

  std::size_t drones_;
  std::vector<Array> arrays_;
};

}  // namespace flybots
