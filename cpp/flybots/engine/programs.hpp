// A script's programs, linked to the arrays that they read and write.
#pragma once

#include <span>

#include "flybots/api/layout.hpp"
#include "flybots/autodiff/interpreter.hpp"
#include "flybots/autodiff/tape.hpp"
#include "flybots/simd/storage.hpp"

namespace flybots {

class Programs {
 public:
  /// The script's own arrays, which are not stored. The engine fills those that a program reads.
  enum Section : std::uint8_t {
    kEstimate,   // a State
    kTime,       // s
    kGoal,       // and its heading
    kImu,        // the gyro, and the accelerometer
    kColumns,    // the task's
    kFrame,      // the task's
    kClearance,  // and the direction in which that grows
    kRanges,     // for each ray: its range, and the normal of what it hits
    kDraws,      // uniform numbers
    kStart,      // a State
    kResults,
    kSections
  };

  /// Call it once all other arrays are named.
  Programs(const Script& script, const Layout& layout, Storage& storage);

  [[nodiscard]] const Script& script() const { return script_; }
  [[nodiscard]] bool has(Part part) const { return !linked(part).outputs.empty(); }
  [[nodiscard]] Real* at(Section section, std::size_t block) const {
    return own_.row(block) + starts_[section];
  }
  [[nodiscard]] int size(Section section) const { return starts_[section + 1] - starts_[section]; }
  [[nodiscard]] bool reads(Part part, Section section, int first = 0, int count = 1 << 30) const {
    const std::span<const char> flags = linked(part).reads;
    const auto own = flags.subspan(starts_[section], size(section));
    const auto wanted = own.subspan(std::min<std::size_t>(first, own.size()));
    return std::ranges::count(wanted.first(std::min<std::size_t>(count, wanted.size())), 1) > 0;
  }
  [[nodiscard]] bool reads_any(Part part, Section section) const {
    return (linked(part).sections >> section & 1U) != 0;
  }

  /// Runs a program on a group, and keeps its outputs for `who` in each seat. Returns those of them
  /// with an output that is not finite.
  Mask run(Part part, std::size_t group, std::span<const Mask> who, Tape* tape) const;

  [[nodiscard]] double tape_bytes_per_step() const;

 private:
  struct Place {
    Real* first;
    std::size_t stride;  // from group to group
    int seat;

    [[nodiscard]] Real& of(std::size_t group) const { return first[group * stride]; }
  };

  struct Linked {
    std::vector<Place> inputs;
    std::vector<Place> outputs;
    Interpreter forward;
    Interpreter backward;
    std::vector<int> differentiated;
    std::vector<char> reads;  // for each number of the script's own
    unsigned sections = 0;
  };

  [[nodiscard]] const Linked& linked(Part part) const { return linked_[static_cast<int>(part)]; }
  [[nodiscard]] Place find(const ScriptPort& port, const Storage& storage) const;
  static void pull_back(const Linked& program, std::size_t group, const Real* inputs, Tape& tape);

  Script script_;
  std::array<int, kSections + 1> starts_{};
  PerBlock<Real> own_;
  std::array<Linked, 5> linked_;
};

}  // namespace flybots
