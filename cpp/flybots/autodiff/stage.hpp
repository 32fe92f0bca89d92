// A stage is a function template over the scalar, whose arguments are made of that scalar alone.
// Code that calls its stages through a `run` object just computes with `Direct`, and can be
// differentiated with a `Tape`, whose derivatives are generated from the same templates.
#pragma once

#include <array>
#include <cstdint>

#include "flybots/simd/scalar.hpp"

/// Has the build write the derivative of a stage. Put it after the function.
#ifndef FLYBOTS_DIFFERENTIATE
#define FLYBOTS_DIFFERENTIATE(name) static_assert(true)
#endif

namespace flybots {

/// What an argument is to a derivative. A struct may give its `kRole`. Otherwise one that is
/// passed by reference is a variable, and one that is passed by value has a stop-gradient.
enum class Role : std::uint8_t {
  kVariable,  // it has a gradient, and the stage may change it
  kStopGradient,
  kConstant,  // it also outlasts the tape, which so need not copy it
};

template <auto Function>
struct Stage {};

template <auto Function>
inline constexpr Stage<Function> stage;

/// `Tape` says what each member is for.
struct Direct {
  static constexpr bool kIsTaped = false;

  struct Scope {};

  template <auto Function, class... Arguments>
  void operator()(Stage<Function> /*stage*/, Arguments&&... arguments) const {
    Function(arguments...);
  }

  Scope watch_locals(const auto&... /*variables*/) const { return {}; }

  template <class T>
  void reset(T& variable, const T& constant) const {
    variable = constant;
  }

  template <class T>
  void copy(const T& from, T& to) const {
    to = from;
  }

  template <class S>
  void copy(MaskOf<S> who, const S* from, S* to, int count) const {
    for (int i = 0; i < count; ++i) to[i] = select(who, from[i], to[i]);
  }

  template <class S>
  void mean(const S* from, int runs, int stride, S* to, int count) const {
    for (int i = 0; i < count; ++i) {
      S sum = from[i];
      for (int run = 1; run < runs; ++run) sum += from[run * stride + i];
      to[i] = sum * (1.0 / runs);
    }
  }
};

inline constexpr Direct kDirect;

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
