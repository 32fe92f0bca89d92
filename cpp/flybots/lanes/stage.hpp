// A stage is a function template over the scalar, whose arguments are made of that scalar alone.
// Code that calls its stages through a `run` object flies with `Direct`, and is differentiated
// with a `Tape`, whose derivatives are generated from the same templates.
#pragma once

#include <array>
#include <cstdint>

#include "flybots/lanes/scalar.hpp"

namespace flybots {

/// What an argument is to a derivative. A struct may give its `kRole`. Otherwise one that is
/// passed by reference is a variable, and one that is passed by value is held.
enum class Role : std::uint8_t {
  kVariable,  // it has a slope, and the stage may change it
  kHeld,      // taken as a constant
  kLasting,   // a constant that outlasts the tape, which so need not copy it
};

template <auto Function>
struct Stage {};

template <auto Function>
inline constexpr Stage<Function> stage;

struct Direct {
  template <auto Function, class... Arguments>
  void operator()(Stage<Function> /*stage*/, Arguments&&... arguments) const {
    Function(arguments...);
  }

  template <class T>
  void copy(const T& from, T& to) const {
    to = from;
  }

  template <class S>
  void copy(MaskOf<S> who, const S* from, S* to, int count) const {
    for (int i = 0; i < count; ++i) to[i] = select(who, from[i], to[i]);
  }

  /// Of `runs` runs of `count` numbers, which begin `stride` apart.
  template <class S>
  void mean(const S* from, int runs, int stride, S* to, int count) const {
    for (int i = 0; i < count; ++i) {
      S sum = from[i];
      for (int run = 1; run < runs; ++run) sum += from[run * stride + i];
      to[i] = sum * (1.0 / runs);
    }
  }
};

/// The matrices' numbers end to end, each row by row.
template <class... Parts>
auto in_a_row(const Eigen::MatrixBase<Parts>&... parts) {
  std::array<std::common_type_t<typename Parts::Scalar...>, (int{Parts::SizeAtCompileTime} + ...)>
      row;
  std::size_t next = 0;
  const auto append = [&]<class Plain>(const Plain& plain) {
#pragma GCC unroll 12
    for (int i = 0; i < Plain::SizeAtCompileTime; ++i) {
      row[next++] = plain(i / Plain::ColsAtCompileTime, i % Plain::ColsAtCompileTime);
    }
  };
  (append(parts.eval()), ...);
  return row;
}

}  // namespace flybots
