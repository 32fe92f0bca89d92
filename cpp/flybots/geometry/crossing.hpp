#pragma once

#include <array>

#include "flybots/physics/rotation.hpp"
#include "flybots/physics/state.hpp"
#include "flybots/simd/packed.hpp"

namespace flybots {

/// How a drone last came through one gate. Packed, since each drone keeps one for every gate;
/// the rounding is far below the noise that a spawn adds.
template <class S>
class Crossing {
 public:
  /// No record.
  Crossing() {
#pragma GCC unroll 7  // or it becomes a string instruction, which is slow to start
    for (WordOf<S>& pair : pairs_) pair = WordOf<S>{};
  }

  /// The position is relative to the gate.
  explicit Crossing(const State<S>& state) {
    Numbers numbers;
    numbers << state.position, state.velocity, state.body_rates,
        state.attitude.coeffs() * S(kQuaternionScale), S(1.0);
    numbers = clamp_each<S, 2 * kPairs>(numbers * S(1 / kStep), 32767.0);
    for (int i = 0; i < kPairs; ++i) {
      pairs_[i] = pack_halves(numbers[2 * i], numbers[2 * i + 1]);
    }
  }

  void prefetch() const {
    for (const WordOf<S>& pair : pairs_) __builtin_prefetch(&pair);
  }

  void forget(MaskOf<S> who) { copy(who, Crossing{}); }

  void copy(MaskOf<S> who, const Crossing& other) {
    for (int i = 0; i < kPairs; ++i) pairs_[i] = select(who, other.pairs_[i], pairs_[i]);
  }

  [[nodiscard]] MaskOf<S> exists() const { return high_half(pairs_.back()) > 0.0; }

  [[nodiscard]] State<S> recall() const {
    Numbers numbers;
    for (int i = 0; i < kPairs; ++i) {
      numbers[2 * i] = low_half(pairs_[i]) * kStep;
      numbers[2 * i + 1] = high_half(pairs_[i]) * kStep;
    }
    State<S> state;
    state.position = numbers.template segment<3>(0);
    state.velocity = numbers.template segment<3>(3);
    state.body_rates = numbers.template segment<3>(6);
    state.attitude = unit(Quat<S>(numbers.template segment<4>(9)));
    return state;
  }

 private:
  static constexpr int kPairs = 7;
  static constexpr double kStep = 1.0 / 512;  // which reaches +-64
  static constexpr double kQuaternionScale = 32;
  using Numbers = Eigen::Matrix<S, 2 * kPairs, 1>;  // the last is 1 once there is a record

  std::array<WordOf<S>, kPairs> pairs_;
};

}  // namespace flybots
