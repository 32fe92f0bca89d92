// Draws from a Gaussian process that was fitted to flights, which give way to the prior's draws
// where no flight went.
#pragma once

#include <algorithm>
#include <array>

#include "flybots/api/residuals.hpp"
#include "flybots/physics/random_function.hpp"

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

template <class S, int Inputs, int Functions>
class PosteriorProcess {
 public:
  using Draws = std::array<RandomFunction<S>, Functions>;
  using Values = std::array<Vec3<S>*, Functions>;

  /// `first` tells this process's functions from the drone's others.
  PosteriorProcess(const FittedProcess<Inputs, Functions>& fitted, int first) : first_(first) {
    for (int i = 0; i < Inputs; ++i) {
      centre_[i] = (fitted.high[i] + fitted.low[i]) / 2;
      half_width_[i] = (fitted.high[i] - fitted.low[i]) / 2;
      for (int j = 0; j < kFrequencyCount; ++j) {
        turns_[j][i] = fitted.frequencies[j][i] / (kTurn * fitted.length_scales[i]);
      }
    }
    for (int i = 0; i < Functions; ++i) {
      const Posterior& posterior = fitted.functions[i];
      samplers_[i] = WeightSampler<S>(posterior);
      for (int output = 0; output < 3; ++output) {
        std::copy_n(posterior.amplitudes[output].begin(), 4, amplitudes_[i][output].begin());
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

  /// Turns `values`, the prior's draws here, into the posterior's. Half the box's width outside
  /// it, they stay as they are. `regime` is the speed, angular rate and tilt, and `scale`
  /// multiplies the spread about the mean.
  void condition(std::array<S, Inputs> input, const Vec3<S>& regime, const Draws& draws,
                 double scale, const Values& values) const {
    S away = 0.0;
    for (int i = 0; i < Inputs; ++i) {
      // Further out it counts for nothing, and its phases could overflow.
      input[i] = clamp(input[i], centre_[i] - 3 * half_width_[i], centre_[i] + 3 * half_width_[i]);
      away += square(max(abs(input[i] - centre_[i]) * (1 / half_width_[i]) - 1.0, S(0.0)));
    }
    away = min(away, S(1.0));
    const S trust = 1.0 - away;
    const S doubt = sqrt(away * (2.0 - away));  // so that the two variances' shares sum to 1

    const Waves<S> waves = waves_at(input);
    const Features<S> features(waves);
    for (int i = 0; i < Functions; ++i) {
      const Vec3<S> unit = mean_at(waves, means_[i]) + features(draws[i]) * S(scale);
      for (int output = 0; output < 3; ++output) {
        const std::array<Number, 4>& a = amplitudes_[i][output];
        const S amplitude = a[0] + a[1] * regime[0] + a[2] * regime[1] + a[3] * regime[2];
        S& value = (*values[i])[output];
        value = trust * amplitude * unit[output] + doubt * value;
      }
    }
  }

 private:
  using Number = std::conditional_t<kIsLane<S>, float, double>;
  using Mean = std::array<std::array<std::array<Number, 3>, 2>, kFrequencyCount>;

  [[nodiscard]] Waves<S> waves_at(const std::array<S, Inputs>& input) const {
    Waves<S> waves;
    for (int j = 0; j < kFrequencyCount; ++j) {
      S turns = 0.0;
      for (int i = 0; i < Inputs; ++i) turns += turns_[j][i] * input[i];
      waves[j] = cos_sin_turns(wrap_turns(turns));
    }
    return waves;
  }

  static Vec3<S> mean_at(const Waves<S>& waves, const Mean& mean) {
    Vec3<S> sum = Vec3<S>::Zero();
    for (int j = 0; j < kFrequencyCount; ++j) {
      for (int output = 0; output < 3; ++output) {
        sum[output] += waves[j][0] * mean[j][0][output] + waves[j][1] * mean[j][1][output];
      }
    }
    return sum;
  }

  int first_;
  std::array<double, Inputs> centre_;
  std::array<double, Inputs> half_width_;
  std::array<std::array<Number, Inputs>, kFrequencyCount> turns_;  // per unit of each input
  std::array<std::array<std::array<Number, 4>, 3>, Functions> amplitudes_;
  std::array<Mean, Functions> means_;  // [frequency][cosine or sine][output]
  std::array<WeightSampler<S>, Functions> samplers_;
};

}  // namespace flybots
