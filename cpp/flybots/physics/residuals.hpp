// Random errors in what a drone senses and in how it flies: Gaussian-process draws over
// (speed, angular rate, tilt), by random Fourier features.
#pragma once

#include <array>

#include "flybots/api/vehicle.hpp"
#include "flybots/lanes/packed.hpp"
#include "flybots/lanes/random.hpp"
#include "flybots/physics/rotation.hpp"
#include "flybots/physics/state.hpp"

namespace flybots {

inline constexpr int kFrequencyCount = 32;
inline constexpr Triple kLengthScales{5, 3, 0.8};  // m/s, rad/s, rad

/// In radians per length scale. Each serves two features a quarter turn apart, which makes the
/// variance exactly 1 everywhere. They are fitted to the RBF kernel, with unit second moments,
/// and match it to 0.04 within three length scales; 64 random ones would be off by 0.1 to 0.3.
inline constexpr std::array<Triple, kFrequencyCount> kFrequencies{{
{2.200, -0.589, -0.084}, {-0.189, 2.231, -0.081}, {0.416, -0.200, -0.971}, {0.646, -0.497, 0.720}, {-1.084, -0.088, 0.016}, {-0.899, -0.761, 1.918}, {0.918, -0.436, -0.304}, {0.183, -1.020, 0.168}, {1.880, 0.526, -0.903}, {0.784, 0.735, -0.017}, {-1.390, 1.530, -0.907}, {1.970, 0.949, 0.428}, {0.295, -1.706, -1.419}, {-0.062, 1.662, -1.385}, {0.237, 0.465, -0.904}, {-1.114, -0.925, -1.778}, {-0.322, 0.094, -1.026}, {-0.903, -0.247, -0.558}, {1.497, -0.672, -1.570}, {0.248, 0.968, -0.328}, {1.214, 1.777, -0.724}, {0.714, -0.510, -0.569}, {0.629, -0.803, 0.232}, {0.682, 0.491, -0.657}, {-0.185, 0.472, 2.074}, {0.285, 0.721, 0.771}, {0.082, 0.906, 0.585}, {-1.745, 0.215, -1.201}, {0.930, 1.835, 0.671}, {1.297, -1.624, -0.502}, {-0.271, -0.144, -0.363}, {0.685, -0.613, 2.051},
}};

/// One draw of a function with three outputs.
template <class S>
struct RandomFunction {
  static constexpr double kWeightRange = 8;
  static constexpr int kPairs = 3 * kFrequencyCount;

  std::array<WordOf<S>, kPairs> weights;  // [frequency][output]: the cosine's with the sine's

  /// Draws one drone's weights from N(0, 1). `which` tells that drone's functions apart.
  void draw(const EpisodeKey<S>& key, int lane, int which) {
    const EpisodeKey<S> own = key.template of_lane<S>(lane);
    WordOf<S> offsets{};
    for (int i = 0; i < kWidthOf<S>; ++i) set_lane(offsets, i, i);
    // The lanes now run over this drone's weights, so one restart costs one drone's draws.
    for (int first = 0; first < kPairs; first += kWidthOf<S>) {
      const auto start = static_cast<std::uint32_t>(which * kPairs + first);
      const auto [a, b] = Random<S>(own, Stream::kResiduals, offsets + start).normal_pair();
      const WordOf<S> packed = pack(a, b, kWeightRange);
      for (int i = 0; i < kWidthOf<S>; ++i) set_lane(weights[first + i], lane, get_lane(packed, i));
    }
  }
};

/// The features of one state. One evaluation serves every function.
template <class S>
class Features {
 public:
  explicit Features(const State<S>& state)
      : speed(state.velocity.norm()), rate(state.body_rates.norm()), lean(tilt(state.attitude)) {
    const Vec3<S> input(speed / (kTurn * kLengthScales[0]), rate / (kTurn * kLengthScales[1]),
                        lean / (kTurn * kLengthScales[2]));
#pragma GCC unroll 32
    for (int i = 0; i < kFrequencyCount; ++i) {
      const S turns = broadcast<S>(kFrequencies[i]).dot(input);
      cosines_[i] = cos_turns(turns);
      sines_[i] = sin_turns(turns);
    }
  }

  /// The function's value here, scaled to standard deviation `amplitude` and then clamped.
  [[nodiscard]] Vec3<S> sample(const RandomFunction<S>& function, S amplitude, S limit) const {
    Vec3<S> even = Vec3<S>::Zero();
    Vec3<S> odd = Vec3<S>::Zero();
    for (int i = 0; i < kFrequencyCount; ++i) {
      for (int output = 0; output < 3; ++output) {
        const WordOf<S> pair = function.weights[3 * i + output];
        even[output] += unpack_first(pair) * cosines_[i];
        odd[output] += unpack_second(pair) * sines_[i];
      }
    }
    const double unit = packed_unit(RandomFunction<S>::kWeightRange) / std::sqrt(kFrequencyCount);
    return clamp_each<S, 3>((even + odd) * (amplitude * unit), limit);
  }

  S speed;  // m/s
  S rate;   // rad/s
  S lean;   // tilt, rad

 private:
  std::array<S, kFrequencyCount> cosines_;
  std::array<S, kFrequencyCount> sines_;
};

/// How far the state estimate is from the truth.
template <class S>
struct Drift {
  Vec3<S> position;  // world frame, m
  Vec3<S> velocity;  // world frame, m/s
  Vec3<S> attitude;  // a rotation vector in the body frame, rad

  [[nodiscard]] State<S> applied_to(State<S> state) const {
    state.position += position;
    state.velocity += velocity;
    state.attitude = state.attitude * small_rotation(attitude);
    return state;
  }
};

template <class S>
struct ObservationResidual {
  std::array<RandomFunction<S>, 3> functions;
  Drift<S> drift;  // at the present state

  void draw(const EpisodeKey<S>& key, int lane) {
    for (int i = 0; i < 3; ++i) functions[i].draw(key, lane, i);
  }

  void update(const Features<S>& at, double scale) {
    drift = {at.sample(functions[0], scale * (0.015 + 0.006 * at.speed + 0.002 * at.rate), 0.15),
             at.sample(functions[1], scale * (0.04 + 0.01 * at.speed + 0.003 * at.rate), 0.5),
             at.sample(functions[2], scale * (0.004 + 0.002 * at.rate + 0.001 * at.lean), 0.15)};
  }
};

template <class S>
struct DynamicsResidual {
  std::array<RandomFunction<S>, 2> functions;
  Wrench<S> wrench;  // at the present state

  void draw(const EpisodeKey<S>& key, int lane) {
    for (int i = 0; i < 2; ++i) functions[i].draw(key, lane, 3 + i);
  }

  void update(const Features<S>& at, double scale, const Vehicle& vehicle) {
    wrench = {at.sample(functions[0], scale * (0.1 + 0.06 * at.speed + 0.02 * at.rate), 3.0) *
                  S(vehicle.mass),
              at.sample(functions[1], scale * (0.5 + 0.3 * at.speed + 0.2 * at.rate), 10.0)
                  .cwiseProduct(broadcast<S>(vehicle.inertia))};
  }
};

}  // namespace flybots
