// Elementary functions: the standard library's for `double`, minimax polynomials for lanes.
// The lane versions are within 3e-7, absolute for angles and sines, relative for exp and log,
// plus what the argument's last bit is worth.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "flybots/simd/scalar.hpp"

namespace flybots {

inline constexpr double kPi = std::numbers::pi;
inline constexpr double kTurn = 2 * kPi;
inline constexpr double kDegree = kPi / 180;

using std::atan2;
using std::exp;
using std::floor;
using std::log;
using std::tanh;

/// first + x (second + x (...))
template <class... Rest>
Lane polynomial(Lane x, double first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return first;
  } else {
    return first + x * polynomial(x, rest...);
  }
}

inline double nearest_integer(double x) { return std::nearbyint(x); }

/// For |x| < 2^22: the sum has no bits left for a fraction.
inline Lane nearest_integer(Lane x) {
  constexpr double kShift = 0x1.8p23;
  return (x + kShift) - kShift;
}

inline std::uint32_t round_to_word(double x) { return to_word(nearest_integer(x)); }

/// To signed integers, for |x| < 2^22.
inline WordLane round_to_word(Lane x) {
  return std::bit_cast<WordLane>(x + 0x1.8p23) - 0x4B400000U;
}

inline Lane floor(Lane x) {
  const Lane nearest = nearest_integer(x);
  return select(nearest > x, nearest - 1.0, nearest);
}

/// To +-1/2. Angles in turns need no multiple of pi for this.
template <class S>
S wrap_turns(S turns) {
  return turns - nearest_integer(turns);
}

inline double cos_turns(double turns) { return std::cos(kTurn * turns); }

inline Lane cos_turns(Lane turns) {
  const Lane x = 0.25 - abs(wrap_turns(turns));
  return x * polynomial(x * x, 6.28318516, -41.34165503, 81.60100414, -76.54978347, 39.53671299);
}

template <class S>
S sin_turns(S turns) {
  return cos_turns(turns - 0.25);
}

inline std::array<double, 2> cos_sin_turns(double turns) {
  return {cos_turns(turns), sin_turns(turns)};
}

/// For wrapped turns x: both for little more than the price of one, and to 1e-5 only.
inline std::array<Lane, 2> cos_sin_turns(Lane x) {
  const Lane x2 = x * x;
  return {
      polynomial(x2, 0.999999225, -19.7389828, 64.9287324, -85.2724496, 58.7942485, -21.0770862),
      x * polynomial(x2, 6.28305581, -41.3312146, 81.3668186, -74.4780187, 32.781421)};
}

inline Lane exp(Lane x) {
  x = clamp(x, -87.0, 88.0);
  const Lane whole = nearest_integer(x * std::numbers::log2e);
  // ln 2 in two parts, the first exact in float, keeps the remainder accurate.
  const Lane rest = (x - whole * 0.693359375 + whole * 2.12194440e-4) * std::numbers::log2e;
  const Lane power = std::bit_cast<FloatVector>((to_word(whole) + 127U) << 23U);
  return power * polynomial(rest, 1.0, 0.6931472063, 0.2402265133, 0.05550327742, 0.009618005408,
                            0.001340028349, 0.0001547589853);
}

/// The whole part of log2 x, for positive, normal x.
inline double exponent_of(double x) { return std::logb(x); }
inline Lane exponent_of(Lane x) { return to_real((std::bit_cast<WordLane>(x) >> 23U) - 127U); }

/// exp(min(x, 0)) to within 2e-7, in two thirds of the operations. It is exactly 1 at 0.
inline Lane exp_of_negative(Lane x) {
  const Lane power = clamp(x * std::numbers::log2e, -60.0, 0.0);
  constexpr double kRounder = 0x1.8p23;  // a sum with this has the nearest integer in its low bits
  const Lane shifted = power + kRounder;
  const Lane rest = power - (shifted - kRounder);
  const Lane fraction =
      polynomial(rest, 1.0, 0.693146978, 0.240222421, 0.0555073374, 0.00967151265, 0.00132647272);
  return std::bit_cast<Lane>(std::bit_cast<WordLane>(fraction) +
                             (std::bit_cast<WordLane>(shifted) << 23U));
}
inline double exp_of_negative(double x) { return std::exp(std::min(x, 0.0)); }

/// For positive, normal x.
inline Lane log(Lane x) {
  constexpr std::uint32_t kRootHalf = 0x3F3504F3U;
  const auto word = std::bit_cast<WordLane>(x);
  const WordLane exponent = (word - kRootHalf) & 0xFF800000U;
  const Lane mantissa = std::bit_cast<FloatVector>(word - exponent);  // sqrt(1/2) to sqrt(2)
  const Lane s = (mantissa - 1.0) / (mantissa + 1.0);
  return to_real(exponent) * (std::numbers::ln2 * 0x1p-23) +
         s * polynomial(s * s, 2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9);
}

/// The square root of x, or 0 unless x is above `least`, which is positive. With AVX-512 it may be
/// an ulp off, and several overlap where true roots would queue for the one divider.
template <class S>
S root_above(S x, S least) {
#if defined(__AVX512F__)
  if constexpr (kIsLane<S>) {
    const Lane inverse = _mm512_rsqrt14_ps(x.values);
    const Lane root = x * inverse;
    return select(x > least, root + (x - root * root) * (0.5 * inverse), Lane(0.0));
  }
#endif
  return select(x > least, sqrt(x), S(0.0));
}

/// Exactly 0 at 0.
inline Lane tanh(Lane x) {
  const Lane grown = exp(2.0 * clamp(x, -10.0, 10.0));
  return (grown - 1.0) / (grown + 1.0);
}

inline Lane atan2(Lane y, Lane x) {
  const Lane ratio = min(abs(x), abs(y)) / max(max(abs(x), abs(y)), 1e-30);
  Lane angle =
      ratio * polynomial(ratio * ratio, 0.9999993356, -0.3332986082, 0.1994656571, -0.1390862886,
                         0.09642193832, -0.05591226189, 0.02186290381, -0.004054550264);
  angle = select(abs(y) > abs(x), kPi / 2 - angle, angle);
  angle = select(x < 0.0, kPi - angle, angle);
  return select(y < 0.0, -angle, angle);
}

/// False for NaN, and for values that would overflow a float.
template <class S>
MaskOf<S> is_finite(S x) {
  return abs(x) < 3e38;
}

}  // namespace flybots
