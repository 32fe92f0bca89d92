// Draws from a Gaussian process that was fitted to flights, which give way to the prior's draws
// where no flight went.
#pragma once

#include <algorithm>
#include <array>

#include "flybots/api/residuals.hpp"
#include "flybots/physics/residuals.hpp"

namespace flybots {

/// Draws how an episode's weights differ from a posterior's mean. They vary no more than the
/// prior's, so they fit the same bytes, and the mean is kept once for all drones.
template <class S>
class WeightSampler {
 public:
  WeightSampler() = default;

  explicit WeightSampler(const Posterior& posterior) {
    for (Weights& column : columns_) column.fill(Vec4<S>::Zero());
    for (int pair = 0; pair < kPairs; ++pair) {
      for (int byte = 0; byte < 4; ++byte) {
        const int row = byte / 2 * kFrequencyCount + 2 * pair + byte % 2;
        for (int column = 0; column <= row; ++column) {
          const double entry = posterior.factor[row * (row + 1) / 2 + column];
          set_lane(columns_[column][pair / kLanes][byte], pair % kLanes,
                   entry / RandomFunction<S>::kWeightStep);
        }
      }
    }
  }

  /// As `RandomFunction::draw`, with the lanes running over one drone's weights.
  void draw(const EpisodeKey<S>& key, int lane, int which, RandomFunction<S>& function) const {
    const EpisodeKey<S> own = key.template of_lane<S>(lane);
    WordOf<S> offsets{};
    for (int i = 0; i < kLanes; ++i) set_lane(offsets, i, i);
    for (int output = 0; output < 3; ++output) {
      Weights normals;
      Weights sums;
      for (int i = 0; i < kChunks; ++i) {
        const auto first = static_cast<std::uint32_t>((3 * which + output) * kPairs + i * kLanes);
        normals[i] = Random<S>(own, Stream::kResiduals, offsets + first).coarse_normal4();
        sums[i].setZero();
      }
      for (int column = 0; column < kFeatureCount; ++column) {
        const int pair = column / 4;
        const S normal = get_lane(normals[pair / kLanes][column % 4], pair % kLanes);
        for (int i = 0; i < kChunks; ++i) sums[i] += columns_[column][i] * normal;
      }
      for (int i = 0; i < kChunks; ++i) {
        const WordOf<S> words = pack_bytes<S>(sums[i]);
        for (int j = 0; j < kLanes; ++j) {
          set_lane(function.weights[3 * (i * kLanes + j) + output], lane, get_lane(words, j));
        }
      }
    }
  }

 private:
  static constexpr int kLanes = kWidthOf<S>;
  static constexpr int kPairs = kFrequencyCount / 2;
  static constexpr int kChunks = kPairs / kLanes;

  using Weights = std::array<Vec4<S>, kChunks>;  // one output's, in the order of their bytes

  std::array<Weights, kFeatureCount> columns_;  // of the factor, in steps of a byte
};

/// The box that the flights covered. A process of three inputs has 0 for the fourth.
template <class S>
struct Coverage {
  static constexpr Role kRole = Role::kConstant;

  Vec4<S> centre = four_of<S>(0.0);
  Vec4<S> half_width = four_of<S>(1.0);
  Vec4<S> per_half_width = four_of<S>(1.0);
  Vec4<S> per_length_scale = four_of<S>(0.0);
};

template <class S>
struct CoveredInput {
  Vec4<S> scaled;  // in length scales
  S trust;         // the weight of the posterior's draw, which is 0 half the box's width outside it
  S doubt;         // and of the prior's, so that the two variances' shares sum to 1
};

template <class S>
void cover_input(const Coverage<S>& box, const Vec4<S>& input, CoveredInput<S>& covered) {
  S away = 0.0;
  for (int i = 0; i < 4; ++i) {
    // Further out it counts for nothing, and its phases could overflow.
    const S reach = 3.0 * box.half_width[i];
    const S near = clamp<S>(input[i], box.centre[i] - reach, box.centre[i] + reach);
    away += square(max(abs(near - box.centre[i]) * box.per_half_width[i] - 1.0, S(0.0)));
    covered.scaled[i] = near * box.per_length_scale[i];
  }
  away = min(away, S(1.0));
  covered.trust = 1.0 - away;
  covered.doubt = sqrt(away * (2.0 - away));
}
FLYBOTS_DIFFERENTIATE(cover_input);

/// As `Posterior::amplitudes`.
template <class S>
struct Amplitudes {
  static constexpr Role kRole = Role::kConstant;

  std::array<Vec4<S>, 3> outputs;
};

/// Turns `value` from the prior's draw into the posterior's.
template <class S>
void blend_draws(const Amplitudes<S>& amplitudes, const CoveredInput<S>& covered,
                 const Regime<S>& regime, const Vec3<S>& fitted, Vec3<S>& value) {
  const Vec4<S>& at = regime.values;
  for (int output = 0; output < 3; ++output) {
    const Vec4<S>& a = amplitudes.outputs[output];
    const S amplitude = a[0] + a[1] * at[0] + a[2] * at[1] + a[3] * at[2];
    value[output] = covered.trust * amplitude * fitted[output] + covered.doubt * value[output];
  }
}
FLYBOTS_DIFFERENTIATE(blend_draws);

template <class S, int Inputs, int Functions>
class PosteriorProcess {
 public:
  using Draws = std::array<RandomFunction<S>, Functions>;
  using Values = std::array<Vec3<S>*, Functions>;

  /// `first` tells this process's functions from the drone's others.
  PosteriorProcess(const FittedProcess<Inputs, Functions>& fitted, int first) : first_(first) {
    for (int i = 0; i < Inputs; ++i) {
      box_.centre[i] = (fitted.high[i] + fitted.low[i]) / 2;
      box_.half_width[i] = (fitted.high[i] - fitted.low[i]) / 2;
      box_.per_half_width[i] = 2 / (fitted.high[i] - fitted.low[i]);
      box_.per_length_scale[i] = 1 / fitted.length_scales[i];
      for (int j = 0; j < kFrequencyCount; ++j) frequencies_[j][i] = fitted.frequencies[j][i];
    }
    for (int i = 0; i < Functions; ++i) {
      const Posterior& posterior = fitted.functions[i];
      samplers_[i] = WeightSampler<S>(posterior);
      for (int output = 0; output < 3; ++output) {
        amplitudes_[i].outputs[output] = broadcast<S>(posterior.amplitudes[output]);
        for (int j = 0; j < kFeatureCount; ++j) {
          means_[i][j % kFrequencyCount][j / kFrequencyCount][output] =
              posterior.mean[output][j] / std::sqrt(kFrequencyCount);
        }
      }
    }
  }

  void draw(const EpisodeKey<S>& key, int lane, Draws& draws) const {
    for (int i = 0; i < Functions; ++i) samplers_[i].draw(key, lane, first_ + i, draws[i]);
  }

  /// Turns `values`, the prior's draws here, into the posterior's. `scale` multiplies the spread
  /// about the mean.
  template <class Run>
  void condition(const Vec4<S>& input, const Regime<S>& regime, const Draws& draws, double scale,
                 const Values& values, Run& run) const {
    CoveredInput<S> covered;
    std::array<Vec3<S>, Functions> fitted;
    [[maybe_unused]] const auto scope = run.watch_locals(covered, fitted);
    run(stage<cover_input<S>>, box_, input, covered);
    const auto evaluate = [&](const auto& wave, Vec3<S>* result) {
      Waves<S> waves;
      const Features<S> features([&](int j) { return waves[j] = wave(j); });
      for (int i = 0; i < Functions; ++i)
        result[i] = mean_at(waves, means_[i]) + features(draws[i]) * S(scale);
    };
    run_on_waves<S>(frequencies_, covered.scaled.data(), fitted, evaluate, run);
    for (int i = 0; i < Functions; ++i)
      run(stage<blend_draws<S>>, amplitudes_[i], covered, regime, fitted[i], *values[i]);
  }

 private:
  using Number = std::conditional_t<kIsLane<S>, float, double>;
  using Mean = std::array<std::array<std::array<Number, 3>, 2>, kFrequencyCount>;

  static Vec3<S> mean_at(const Waves<S>& waves, const Mean& mean) {
    Vec3<S> sum = Vec3<S>::Zero();
    for (int j = 0; j < kFrequencyCount; ++j) {
      for (int output = 0; output < 3; ++output) {
        sum[output] += waves[j][0] * mean[j][0][output] + waves[j][1] * mean[j][1][output];
      }
    }
    return sum;
  }

  Coverage<S> box_;
  std::array<Amplitudes<S>, Functions> amplitudes_;
  std::array<WeightSampler<S>, Functions> samplers_;
  std::array<std::array<Number, Inputs>, kFrequencyCount> frequencies_;
  std::array<Mean, Functions> means_;  // [frequency][cosine or sine][output]
  int first_;
};

}  // namespace flybots
