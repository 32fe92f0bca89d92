// Where the terms of an observation and of a cost go. Each is recorded on the tape, if there is
// one.
#pragma once

#include "derivatives.hpp"
#include "flybots/autodiff/tape.hpp"

namespace flybots {

/// Appends terms to a frame of the observation.
struct FrameWriter {
  template <auto Function, class... Arguments>
  [[gnu::flatten]] void add(Stage<Function> stage, Arguments&&... arguments) {
    using Row = decltype(Function(arguments...));
    if (tape != nullptr) [[unlikely]]
      record(stage, arguments..., *reinterpret_cast<const Row*>(next));
    Row row = Function(arguments...);  // NOLINT(misc-const-correctness): GCC 12 would store it
#pragma GCC unroll 32
    for (std::size_t i = 0; i < row.size(); ++i) next[i] = row[i];
    next += row.size();
  }

  /// For a stage that only adds to a sum.
  template <auto Function, class... Arguments>
  void run(Stage<Function> stage, Arguments&&... arguments) {
    if (tape != nullptr) [[unlikely]]
      record(stage, arguments...);
    Function(arguments...);
  }

  template <auto Function, class... Arguments>
  [[gnu::noinline]] void record(Stage<Function> stage, const Arguments&... arguments) const {
    tape->record(stage, arguments...);
  }

  // No more than two words, which are passed in registers.
  Real* __restrict next;
  Tape* tape = nullptr;
};

/// Adds terms to a step's cost, each times `weight`.
struct CostWriter {
  template <auto Function, class... Arguments>
  [[gnu::flatten]] void add(Stage<Function> stage, const Arguments&... arguments) const {
    if (tape != nullptr) tape->record_term(weight, stage, arguments...);
    total += weight * Function(arguments...);
  }

  [[nodiscard]] CostWriter times(Real factor) const { return {weight * factor, total, tape}; }

  [[nodiscard]] CostWriter only(Mask who) const {
    return {select(who, weight, Real(0.0)), total, tape};
  }

  Real weight;
  Real& total;
  Tape* tape;
};

}  // namespace flybots
