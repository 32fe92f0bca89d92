// Counter-based random numbers: a draw depends on (key, episode, stream, index) and nothing else.
#pragma once

#include <array>
#include <cstdint>

#include "flybots/simd/math.hpp"

namespace flybots {

/// Threefry-2x32 with 13 rounds, which passes BigCrush (Salmon et al., SC 2011).
template <class Word>
std::array<Word, 2> threefry(const std::array<Word, 2>& key, const std::array<Word, 2>& counter) {
  constexpr std::array<std::uint32_t, 8> kRotations{13, 15, 26, 6, 17, 29, 16, 24};
  const std::array<Word, 3> schedule{key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDAU};
  Word a = counter[0] + key[0];
  Word b = counter[1] + key[1];
#pragma GCC unroll 13
  for (std::uint32_t round = 0; round < 13; ++round) {
    const std::uint32_t by = kRotations[round % 8];
    a += b;
    b = ((b << by) | (b >> (32 - by))) ^ a;
    if (round % 4 == 3) {
      const std::uint32_t injection = round / 4 + 1;
      a += schedule[injection % 3];
      b += schedule[(injection + 1) % 3] + injection;
    }
  }
  return {a, b};
}

/// Each use of randomness has its own stream, so that switching one on changes no other.
enum class Stream : std::uint8_t {
  kSpawn,
  kTrack,
  kAirframe,
  kResiduals,
  kGusts,
  kExploration,
  kUser,
  kPath,
  kTrainingLength,
  kJitter,
  kDelay,
  kExtras,
  kImu,
  kDetections,
  kReplay,
  kFlaws,  // index 0 is the controller's gain, 1 to 7 the imbalance, and the rest dropouts
};

/// Names one episode of one drone.
template <class S>
struct EpisodeKey {
  std::array<WordOf<S>, 2> seed;  // low and high word
  WordOf<S> episode;

  /// That of the drone so many seats on in the same world. Seat 0 has the world's own.
  [[nodiscard]] EpisodeKey seats_on(int seats) const {
    return {{seed[0], seed[1] + static_cast<std::uint32_t>(seats) * 0x9E3779B9U}, episode};
  }

  /// One drone's key, in every lane of scalar `T`.
  template <class T>
  [[nodiscard]] EpisodeKey<T> of_lane(int lane) const {
    const auto spread = [lane](const WordOf<S>& word) {
      return WordOf<T>{} + get_lane(word, lane);
    };
    return {{spread(seed[0]), spread(seed[1])}, spread(episode)};
  }
};

/// The two steps of Box-Muller on 16 bits. A word's high half gives the radius.
template <class Word>
auto coarse_radius(Word bits) {
  return sqrt(-2.0 * log((to_real(bits >> 16U) + 0.5) * 0x1p-16));
}

template <class S>
Vec4<S> coarse_normals(const std::array<WordOf<S>, 2>& bits, const std::array<S, 2>& radii) {
  const auto [a, b] = cos_sin_turns(to_real(bits[0] << 16U) * 0x1p-32);
  const auto [c, d] = cos_sin_turns(to_real(bits[1] << 16U) * 0x1p-32);
  return {radii[0] * a, radii[0] * b, radii[1] * c, radii[1] * d};
}

template <class S>
class Random {
 public:
  using Word = WordOf<S>;

  /// `first` is the index to start from. A call uses up one index unless it says otherwise.
  Random(const EpisodeKey<S>& key, Stream stream, Word first = Word{})
      : key_(key), stream_(static_cast<std::uint32_t>(stream) << kIndexBits), index_(first) {}

  /// In (0, 1), and the same number for both scalars.
  std::array<S, 2> uniform_pair() {
    const auto [a, b] = next();
    return {(to_real(a >> 9U) + 0.5) * 0x1p-23, (to_real(b >> 9U) + 0.5) * 0x1p-23};
  }

  /// Box-Muller. No draw exceeds 5.8.
  std::array<S, 2> normal_pair() {
    const auto [u, turns] = uniform_pair();
    const S radius = sqrt(-2.0 * log(u));
    return {radius * cos_turns(turns), radius * sin_turns(turns)};
  }

  S uniform(S low, S high) { return low + (high - low) * uniform_pair()[0]; }

  /// Uniform in the cube of this half-width, with 21 random bits on each axis.
  Vec3<S> within(S limit) {
    const auto [a, b] = next();
    const Vec3<S> whole(to_real(a >> 11U), to_real(b >> 11U),
                        to_real((a & 0x7FFU) << 10U | (b & 0x3FFU)));
    return (whole - Vec3<S>::Constant(0x1p20 - 0.5)) * (limit * 0x1p-20);
  }

  /// Uses two indices.
  Vec4<S> normal4() {
    const auto [a, b] = normal_pair();
    const auto [c, d] = normal_pair();
    return {a, b, c, d};
  }

  /// From one index, with 16 random bits each: for numbers that will be rounded anyway.
  Vec4<S> coarse_normal4() {
    const std::array<Word, 2> bits = next();
    return coarse_normals<S>(bits, {coarse_radius(bits[0]), coarse_radius(bits[1])});
  }

  Vec3<S> normal3() { return normal4().template head<3>(); }

  /// The bare bits of one index.
  std::array<Word, 2> next() {
    const Word counter = (index_ & ((1U << kIndexBits) - 1)) | stream_;
    index_ += 1U;
    return threefry<Word>(key_.seed, {key_.episode, counter});
  }

 private:
  static constexpr std::uint32_t kIndexBits = 28;

  EpisodeKey<S> key_;
  std::uint32_t stream_;
  Word index_;
};

}  // namespace flybots
