// Several small integers in each 32-bit word, for the bulky data that each drone keeps.
#pragma once

#include "flybots/simd/math.hpp"

namespace flybots {

/// Rounds two numbers within +-32767 to the low and the high half of a word.
template <class S>
WordOf<S> pack_halves(S low, S high) {
  return (round_to_word(low) & 0xFFFFU) | (round_to_word(high) << 16U);
}

template <class Word>
auto low_half(Word word) {
  return to_real(word << 16U) * 0x1p-16;
}

template <class Word>
auto high_half(Word word) {
  return to_real(word & 0xFFFF0000U) * 0x1p-16;
}

/// Rounds four numbers to signed bytes, the first lowest. They saturate at +-127.
template <class S>
WordOf<S> pack_bytes(const Vec4<S>& values) {
  WordOf<S> word{};
  for (std::uint32_t i = 0; i < 4; ++i) {
    word |= (round_to_word(clamp(values[i], -127.0, 127.0)) & 0xFFU) << (8 * i);
  }
  return word;
}

using HalfLane = std::uint16_t __attribute__((vector_size(FLYBOTS_LANE_BYTES)));

/// Makes the low byte of each half its high one, over a zero.
inline WordLane raise_low_bytes(WordLane word) {
  return std::bit_cast<WordLane>(std::bit_cast<HalfLane>(word) << 8U);
}

/// low(a) low(b) + high(a) high(b), all signed.
inline WordLane dot_halves(WordLane a, WordLane b) {
#if defined(FLYBOTS_X86)
  using Native = long long __attribute__((vector_size(FLYBOTS_LANE_BYTES)));
  return std::bit_cast<WordLane>(
      FLYBOTS_X86(madd_epi16)(std::bit_cast<Native>(a), std::bit_cast<Native>(b)));
#else
  const auto high = [](WordLane word) { return std::bit_cast<IntVector>(word) >> 16; };
  return std::bit_cast<WordLane>(high(a) * high(b) + high(a << 16U) * high(b << 16U));
#endif
}

/// Whether `plus_byte_products` may be called: with AVX-512, on all but the first such CPUs.
inline bool has_byte_products() {
#if defined(__AVX512F__)
  return __builtin_cpu_supports("avx512vnni");
#else
  return false;
#endif
}

/// Each sum, plus the four products of a word's unsigned bytes and another's signed ones.
inline WordLane plus_byte_products(WordLane sums, [[maybe_unused]] WordLane natural,
                                   [[maybe_unused]] WordLane whole) {
#if defined(__AVX512F__)
  // The flag that admits the intrinsic would let the compiler use the instruction unasked.
  asm volatile("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(natural), "v"(whole));
#endif
  return sums;
}

/// Four signed halves as 256 x high + low, in signed bytes: low first, and each in the order
/// low(a), low(b), high(a), high(b).
inline std::array<WordLane, 2> split_halves(WordLane a, WordLane b) {
  const auto rounded = [](WordLane word) {
    return std::bit_cast<WordLane>(std::bit_cast<HalfLane>(word) + 128);
  };
  const auto merged = [](WordLane even, WordLane odd) {
    return (even & 0x00FF00FFU) | (odd & 0xFF00FF00U);
  };
  return {merged(a, b << 8U), merged(rounded(a) >> 8U, rounded(b))};
}

}  // namespace flybots
