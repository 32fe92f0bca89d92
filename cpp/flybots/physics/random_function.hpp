// Gaussian-process draws by random Fourier features.
#pragma once

#include <array>
#include <span>

#include "flybots/api/residuals.hpp"
#include "flybots/simd/packed.hpp"
#include "flybots/simd/random.hpp"

namespace flybots {

/// The cosine and sine of each frequency's phase.
template <class S>
using Waves = std::array<std::array<S, 2>, kFrequencyCount>;

/// Sets `values` by `evaluate(wave, values)`, which must be linear in the cosines and sines that
/// `wave(i)` gives. `input` is in length scales.
///
/// The weights are packed integers, which no stage can hold. But by that linearity the same
/// function of the waves' derivatives is the Jacobian.
template <class S, class Number, std::size_t Inputs, class Evaluate, class Run>
void run_on_waves(const std::array<std::array<Number, Inputs>, kFrequencyCount>& frequencies,
                  const S* input, std::span<Vec3<S>> values, const Evaluate& evaluate, Run& run) {
  using Input = Eigen::Matrix<S, Inputs, 1>;
  const Input in_turns = Input(input) * S(1 / kTurn);
  // Two short loops, whose rounds the CPU overlaps better than those of one long one.
  std::array<S, kFrequencyCount> turns;
#pragma GCC unroll 2
  for (int i = 0; i < kFrequencyCount; ++i) {
    const Eigen::Matrix<Number, Inputs, 1> frequency(frequencies[i].data());
    turns[i] = wrap_turns(frequency.template cast<S>().dot(in_turns));
  }
  if constexpr (!Run::kIsTaped) {
    evaluate([&](int i) { return cos_sin_turns(turns[i]); }, values.data());
  } else {
    Waves<S> waves;
    evaluate([&](int i) { return waves[i] = cos_sin_turns(turns[i]); }, values.data());
    auto* jacobian = reinterpret_cast<Vec3<S>*>(
        run.record_jacobian({input, Inputs}, {values[0].data(), 3 * values.size()}));
    for (std::size_t axis = 0; axis < Inputs; ++axis) {
      const auto derivative = [&](int i) {
        const S frequency = frequencies[i][axis];
        return std::array<S, 2>{-frequency * waves[i][1], frequency * waves[i][0]};
      };
      evaluate(derivative, jacobian + axis * values.size());
    }
  }
}

/// One draw of a function with three outputs.
///
/// Every step reads every weight of every drone, so their size sets the speed of a large batch.
/// Each is one byte: N(0, 1) to the nearest 1/32, which adds 0.008% to the variance.
template <class S>
struct RandomFunction {
  static constexpr double kWeightStep = 1.0 / 32;
  static constexpr int kWords = 3 * kFrequencyCount / 2;

  /// [pair of frequencies][output]. From the lowest byte: two cosines' weights, then two sines'.
  std::array<WordOf<S>, kWords> weights;

  /// Draws one drone's weights. `which` tells that drone's functions apart.
  void draw(const EpisodeKey<S>& key, int lane, int which) {
    const EpisodeKey<S> own = key.template of_lane<S>(lane);
    WordOf<S> offsets{};
    for (int i = 0; i < kWidthOf<S>; ++i) set_lane(offsets, i, i);
    // The lanes now run over this drone's weights, so one restart costs one drone's draws.
    // The CPU overlaps the rounds of short loops better than those of one long one.
    constexpr int kRuns = kWords / kWidthOf<S>;
    std::array<std::array<WordOf<S>, 2>, kRuns> bits;
    std::array<std::array<S, 2>, kRuns> radii;
    for (int i = 0; i < kRuns; ++i) {
      const auto first = static_cast<std::uint32_t>(which * kWords + i * kWidthOf<S>);
      bits[i] = Random<S>(own, Stream::kResiduals, offsets + first).next();
    }
    for (int i = 0; i < kRuns; ++i)
      radii[i] = {coarse_radius(bits[i][0]), coarse_radius(bits[i][1])};
    std::array<WordOf<S>, kRuns> drawn;
    for (int i = 0; i < kRuns; ++i)
      drawn[i] = pack_bytes<S>(coarse_normals(bits[i], radii[i]) * S(1 / kWeightStep));
    const auto words = std::bit_cast<std::array<std::uint32_t, kWords>>(drawn);
#pragma GCC unroll 8
    for (int i = 0; i < kWords; ++i) set_lane(weights[i], lane, words[i]);
  }
};

/// The features at one point. One evaluation serves every function.
template <class S>
class Features {
 public:
  /// `wave(i)` gives the cosine and sine at frequency i.
  template <class Wave>
  explicit Features(const Wave& wave) {
#pragma GCC unroll 2
    for (int i = 0; i < kFrequencyCount; ++i) values_[i] = pack(wave(i));
    split();
  }

  /// The function's value here. Over draws it has unit variance.
  [[nodiscard]] Vec3<S> operator()(const RandomFunction<S>& function) const {
    const double unit = RandomFunction<S>::kWeightStep / std::sqrt(kFrequencyCount);
    const Sums sums = weighed(function);
    Vec3<S> result;
    for (int output = 0; output < 3; ++output) {
      if constexpr (kIsLane<S>) {
        result[output] = to_real(sums[output]) * (unit / (256 * kFixedOne));
      } else {
        result[output] = sums[output] * unit;
      }
    }
    return result;
  }

 private:
  /// Lanes multiply in 16-bit integers, two at a time. This scale lets the sums reach 11
  /// standard deviations, and costs 1e-4 of one in accuracy.
  static constexpr double kFixedOne = 4096;

  using Pair = std::conditional_t<kIsLane<S>, WordLane, std::array<double, 2>>;

  using Sums = std::array<std::conditional_t<kIsLane<S>, WordLane, double>, 3>;

  static constexpr std::uint32_t kSignBits = 0x80808080U;

  /// For a CPU that multiplies bytes four at a time, which gives the same sums in half the time.
  void split() {
    if constexpr (kIsLane<S>) {
      if (!has_byte_products()) return;
      std::array<WordLane, 2> sums{};
      for (int i = 0; i < kFrequencyCount; i += 2) {
        const std::array<WordLane, 2> bytes = split_halves(values_[i], values_[i + 1]);
        for (int half = 0; half < 2; ++half) {
          values_[i + half] = bytes[half];
          sums[half] = plus_byte_products(sums[half], WordLane{} + kSignBits, bytes[half]);
        }
      }
      excess_ = sums[0] + (sums[1] << 8U);
    }
  }

  /// Unrolled in full, these loops would push a step out of the cache of decoded instructions.
  [[nodiscard]] Sums weighed(const RandomFunction<S>& function) const {
    Sums sums{};
    const WordOf<S>* weights = function.weights.data();
    if constexpr (kIsLane<S>) {
      if (has_byte_products()) {
        Sums high{};
#pragma GCC unroll 2
        for (int i = 0; i < kFrequencyCount; i += 2) {
#pragma GCC unroll 3
          for (int output = 0; output < 3; ++output) {
            const WordLane raised = *weights++ ^ kSignBits;
            sums[output] = plus_byte_products(sums[output], raised, values_[i]);
            high[output] = plus_byte_products(high[output], raised, values_[i + 1]);
          }
        }
#pragma GCC unroll 3
        for (int i = 0; i < 3; ++i) sums[i] = (sums[i] + (high[i] << 8U) - excess_) << 8U;
        return sums;
      }
    }
#pragma GCC unroll 2
    for (int i = 0; i < kFrequencyCount; i += 2) {
      for (auto& sum : sums) sum += weigh(*weights++, values_[i], values_[i + 1]);
    }
    return sums;
  }

  static Pair pack(const std::array<S, 2>& wave) {
    if constexpr (kIsLane<S>) {
      return pack_halves(wave[0] * kFixedOne, wave[1] * kFixedOne);
    } else {
      return wave;
    }
  }

  /// Bytes 0 and 2 weigh `even`, and bytes 1 and 3 `odd`. Lanes give 256 times the sum.
  static auto weigh(WordOf<S> bytes, const Pair& even, const Pair& odd) {
    if constexpr (kIsLane<S>) {
      return dot_halves(raise_low_bytes(bytes), even) + dot_halves(bytes & 0xFF00FF00U, odd);
    } else {
      const auto byte = [bytes](int i) { return static_cast<std::int8_t>(bytes >> (8 * i)); };
      return byte(0) * even[0] + byte(2) * even[1] + byte(1) * odd[0] + byte(3) * odd[1];
    }
  }

  std::array<Pair, kFrequencyCount> values_;  // cosine and sine; once split, low and high bytes
  WordOf<S> excess_{};                        // what raising every weight by 128 adds to a sum
};

}  // namespace flybots
