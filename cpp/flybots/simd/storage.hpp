// Owns all per-drone memory. What is given a name is stored in snapshots, and so in users' files;
// the rest must follow from that.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "flybots/api/simulator.hpp"
#include "flybots/simd/real.hpp"
#include "flybots/simd/rows.hpp"
#include "flybots/support/lookahead.hpp"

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
  [[nodiscard]] std::size_t count() const { return count_; }

 private:
  T* data_ = nullptr;
  std::size_t count_ = 0;
};

/// An array is worth fetching ahead only if every step reads most of it.
enum class Use : std::uint8_t { kEveryStep, kSparse };

/// A *group* is kWidth worlds, each in its lane. It has a block for each of a world's seats.
class Storage {
 public:
  Storage(std::size_t worlds, int seats, std::size_t memory)
      : worlds_(worlds), seats_(seats), memory_(memory) {}

  [[nodiscard]] int seats() const { return seats_; }
  [[nodiscard]] std::size_t drones() const { return worlds_ * seats_; }
  [[nodiscard]] std::size_t groups() const { return (worlds_ + kWidth - 1) / kWidth; }
  [[nodiscard]] std::size_t blocks() const { return groups() * seats_; }

  /// The test spares a division.
  [[nodiscard]] std::size_t group_of(std::size_t block) const {
    return seats_ > 1 ? block / seats_ : block;
  }
  [[nodiscard]] int seat_of(std::size_t block) const {
    return static_cast<int>(block - group_of(block) * seats_);
  }
  /// A world's drones have consecutive rows.
  [[nodiscard]] Rows rows(std::size_t block) const {
    const std::size_t world = group_of(block) * kWidth;
    return {world * seats_ + seat_of(block),
            static_cast<int>(std::min<std::size_t>(kWidth, worlds_ - world)), seats_};
  }

  /// Zeroed. `T` must consist of Reals and Words alone.
  template <class T>
  PerBlock<T> allocate(std::size_t count = 1, Use use = Use::kEveryStep) {
    static_assert(sizeof(T) % sizeof(Word) == 0 && alignof(T) <= kAlignment);
    return {static_cast<T*>(allocate_bytes(sizeof(T) * count, use)), count};
  }

  /// The same, for an array that a step reads or writes through its `run`, and a tape so watches.
  template <class T>
  PerBlock<T> allocate_variable(std::size_t count = 1, Use use = Use::kEveryStep) {
    const PerBlock<T> array = allocate<T>(count, use);
    add_variable(array, count);
    return array;
  }

  /// A variable that starts as `usual`. Unless it `varies`, all drones share that one, but for
  /// those of one world, which each need a gradient of their own.
  template <class T>
  PerBlock<T> share_variable(T& usual, bool varies) {
    const PerBlock<T> array = varies || seats_ > 1 ? allocate<T>() : PerBlock<T>::shared(&usual);
    if (!varies && seats_ > 1) std::fill_n(array.row(0), blocks(), usual);
    add_variable(array, 1);
    return array;
  }

  /// Calls `visit` with a group's part of each variable.
  template <class Visit>
  void for_each_variable(std::size_t group, const Visit& visit) const {
    for (const auto& [first, stride, size] : variables_)
      visit(std::span(first + group * seats_ * stride, seats_ * size));
  }

  /// Stores `member`, which is a part of `array[0]` made of `Number`s, for every block.
  template <class Number = Real, class T, class Member>
  void name(const char* name, const PerBlock<T>& array, Member& member) {
    add<Number>(name, array, &member, count_in<Member, Number>(), 1);
  }

  /// Stores all of each block's row, as `entries` of one size.
  template <class Number = Real, class T>
  void name_row(const char* name, const PerBlock<T>& array, std::size_t entries) {
    add<Number>(name, array, array.row(0), sizeof(T) * array.count() / sizeof(Number), entries);
  }

  /// A named array of Reals, and how many of them a drone has.
  [[nodiscard]] std::pair<PerBlock<Real>, std::size_t> numbers(const std::string& name) const {
    const Field& field = find(name);
    return {{reinterpret_cast<Real*>(field.first), field.block_bytes / sizeof(Real)},
            field.is_words ? 0 : field.shape.width};
  }

  /// Adds what a step reads of these arrays.
  void add_to(Footprint& footprint) const;

  [[nodiscard]] std::size_t bytes_per_drone() const;
  /// As the simulator's.
  void check_memory(double bytes, const std::string& what, const char* remedy) const;

  /// All of a group's memory, named or not, for this same storage to load again.
  [[nodiscard]] std::vector<std::byte> save_group(std::size_t group) const;
  void load_group(std::size_t group, const std::vector<std::byte>& bytes);

  [[nodiscard]] std::vector<StoredArray> stored() const;
  void read(const std::string& name, double* rows) const;
  /// Throws unless `write` can take these.
  void check(const std::string& name, std::span<const double> rows) const;
  void write(const std::string& name, std::size_t block, const double* rows);

 private:
  static constexpr std::size_t kAlignment = 64;

  struct Array {
    std::unique_ptr<void, void (*)(void*)> owner;
    std::byte* data;
    std::size_t block_bytes;
    Use use;
  };

  struct Variable {
    const Real* first;
    std::size_t stride;  // from block to block
    std::size_t size;
  };

  struct Field {
    StoredArray shape;
    std::byte* first;
    std::size_t block_bytes;
    bool is_words;
  };

  template <class Number, class T>
  void add(const char* name, const PerBlock<T>& array, void* first, std::size_t width,
           std::size_t entries) {
    fields_.push_back({{name, width, entries},
                       static_cast<std::byte*>(first),
                       sizeof(T) * array.count(),
                       std::is_same_v<Number, Word>});
  }

  template <class T>
  void add_variable(const PerBlock<T>& array, std::size_t count) {
    constexpr std::size_t kSize = count_in<T, Real>();
    variables_.push_back(
        {reinterpret_cast<const Real*>(array.row(0)), array.count() * kSize, count * kSize});
  }

  void* allocate_bytes(std::size_t block_bytes, Use use);
  [[nodiscard]] const Field& find(const std::string& name) const;

  template <class Visit>
  void for_each_number(const Field& field, std::size_t block, Visit visit) const;

  std::size_t worlds_;
  int seats_;
  std::size_t memory_;  // bytes
  std::vector<Array> arrays_;
  std::vector<Variable> variables_;
  std::vector<Field> fields_;
};

}  // namespace flybots
