// Two numbers in 32 bits, for the bulky data whose size sets the cost of a step.
#pragma once

#include "flybots/lanes/math.hpp"

namespace flybots {

/// Keeps two numbers within +-range, each to range / 2^15.
template <class S>
WordOf<S> pack(S first, S second, double range) {
  const auto fixed = [range](S value) {
    return to_word(nearest_integer(clamp(value * (0x1p15 / range), -32767.0, 32767.0)));
  };
  return (fixed(first) << 16U) + fixed(second);
}

/// Multiply what the two functions below return by this.
constexpr double packed_unit(double range) { return range * 0x1p-31; }

/// The second number stays on as an error of at most half a step, which saves an instruction.
template <class Word>
auto unpack_first(Word packed) {
  return to_real(packed);
}

template <class Word>
auto unpack_second(Word packed) {
  return to_real(packed << 16U);
}

}  // namespace flybots
