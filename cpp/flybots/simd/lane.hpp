// A SIMD register of floats that behaves as one number, so that Eigen can compute with it.
#pragma once

#include <Eigen/Core>
#include <bit>
#include <cmath>
#include <cstdint>

#if defined(__SSE2__)
#include <immintrin.h>
#endif

// The one place that spells an instruction by name: FLYBOTS_X86(min_ps) is _mm256_min_ps on AVX2.
#if defined(__AVX512F__)
#define FLYBOTS_LANE_BYTES 64
#define FLYBOTS_X86(name) _mm512_##name
#elif defined(__AVX2__)
#define FLYBOTS_LANE_BYTES 32
#define FLYBOTS_X86(name) _mm256_##name
#elif defined(__SSE2__)
#define FLYBOTS_LANE_BYTES 16
#define FLYBOTS_X86(name) _mm_##name
#else
#define FLYBOTS_LANE_BYTES 16
#endif

namespace flybots {

inline constexpr int kLaneWidth = FLYBOTS_LANE_BYTES / 4;

using FloatVector = float __attribute__((vector_size(FLYBOTS_LANE_BYTES)));
using IntVector = std::int32_t __attribute__((vector_size(FLYBOTS_LANE_BYTES)));
using WordLane = std::uint32_t __attribute__((vector_size(FLYBOTS_LANE_BYTES)));

/// What comparing two lanes gives, where two doubles give a bool.
struct LaneMask {
#if defined(__AVX512F__)
  using Bits = __mmask16;  // a bit for each lane
#else
  using Bits = IntVector;  // all ones or all zeros in each lane
#endif
  Bits set;

  // NOLINTBEGIN(readability-redundant-casting): only AVX-512's bits are promoted to an int
  friend LaneMask operator&&(LaneMask a, LaneMask b) { return {static_cast<Bits>(a.set & b.set)}; }
  friend LaneMask operator||(LaneMask a, LaneMask b) { return {static_cast<Bits>(a.set | b.set)}; }
  friend LaneMask operator!(LaneMask a) { return {static_cast<Bits>(~a.set)}; }
  // NOLINTEND(readability-redundant-casting)
};

struct Lane {
  FloatVector values;

  Lane() = default;
  Lane(double value) : values(static_cast<float>(value) - FloatVector{}) {}
  Lane(FloatVector vector) : values(vector) {}

  friend Lane operator-(Lane a) { return -a.values; }
  friend Lane operator+(Lane a, Lane b) { return a.values + b.values; }
  friend Lane operator-(Lane a, Lane b) { return a.values - b.values; }
  friend Lane operator*(Lane a, Lane b) { return a.values * b.values; }
  friend Lane operator/(Lane a, Lane b) { return a.values / b.values; }
  Lane& operator+=(Lane other) { return *this = *this + other; }
  Lane& operator-=(Lane other) { return *this = *this - other; }
  Lane& operator*=(Lane other) { return *this = *this * other; }
  Lane& operator/=(Lane other) { return *this = *this / other; }

#if defined(__AVX512F__)
  friend LaneMask operator<(Lane a, Lane b) { return {_mm512_cmplt_ps_mask(a.values, b.values)}; }
  friend LaneMask operator<=(Lane a, Lane b) { return {_mm512_cmple_ps_mask(a.values, b.values)}; }
  friend LaneMask operator==(Lane a, Lane b) { return {_mm512_cmpeq_ps_mask(a.values, b.values)}; }
#else
  friend LaneMask operator<(Lane a, Lane b) { return {a.values < b.values}; }
  friend LaneMask operator<=(Lane a, Lane b) { return {a.values <= b.values}; }
  friend LaneMask operator==(Lane a, Lane b) { return {a.values == b.values}; }
#endif
  friend LaneMask operator>(Lane a, Lane b) { return b < a; }
  friend LaneMask operator>=(Lane a, Lane b) { return b <= a; }
};

inline Lane select(LaneMask mask, Lane yes, Lane no) {
#if defined(__AVX512F__)
  return _mm512_mask_blend_ps(mask.set, no.values, yes.values);
#elif defined(__AVX2__)
  return mask.set < 0 ? yes.values : no.values;  // the blend reads the sign, and needs no test
#else
  return mask.set ? yes.values : no.values;
#endif
}

inline WordLane select(LaneMask mask, WordLane yes, WordLane no) {
  return std::bit_cast<WordLane>(select(mask, std::bit_cast<Lane>(yes), std::bit_cast<Lane>(no)));
}

/// Bit i is set where lane i is.
inline std::uint32_t bits(LaneMask mask) {
#if defined(__AVX512F__)
  return mask.set;
#elif defined(FLYBOTS_X86)
  return FLYBOTS_X86(movemask_ps)(std::bit_cast<FloatVector>(mask.set));
#else
  std::uint32_t result = 0;
  for (int i = 0; i < kLaneWidth; ++i) result |= mask.set[i] & (1U << i);
  return result;
#endif
}

/// The mask whose `bits` are these.
inline LaneMask lane_mask(std::uint32_t lanes) {
#if defined(__AVX512F__)
  return {static_cast<LaneMask::Bits>(lanes)};
#else
  WordLane bit{};
  for (int i = 0; i < kLaneWidth; ++i) bit[i] = 1U << i;
  return {(bit & lanes) != 0};
#endif
}

#if defined(FLYBOTS_X86)
inline Lane min(Lane a, Lane b) { return FLYBOTS_X86(min_ps)(a.values, b.values); }
inline Lane max(Lane a, Lane b) { return FLYBOTS_X86(max_ps)(a.values, b.values); }
inline Lane sqrt(Lane a) { return FLYBOTS_X86(sqrt_ps)(a.values); }
#else
inline Lane min(Lane a, Lane b) { return select(a < b, a, b); }
inline Lane max(Lane a, Lane b) { return select(a > b, a, b); }
inline Lane sqrt(Lane a) {
  for (int i = 0; i < kLaneWidth; ++i) a.values[i] = std::sqrt(a.values[i]);
  return a;
}
#endif

inline Lane abs(Lane a) {
  return std::bit_cast<FloatVector>(std::bit_cast<WordLane>(a) & 0x7FFFFFFFU);
}

/// The words read as signed integers.
inline Lane to_real(WordLane words) {
  return __builtin_convertvector(std::bit_cast<IntVector>(words), FloatVector);
}

/// Rounds towards zero, to signed integers.
inline WordLane to_word(Lane a) {
  return std::bit_cast<WordLane>(__builtin_convertvector(a.values, IntVector));
}

}  // namespace flybots

template <>
struct Eigen::NumTraits<flybots::Lane> : Eigen::GenericNumTraits<float> {
  using Real = flybots::Lane;
  using NonInteger = flybots::Lane;
  using Nested = flybots::Lane;
  using Literal = flybots::Lane;
};
