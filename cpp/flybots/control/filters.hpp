// What the models of real flight controllers share.
#pragma once

#include <array>

#include "flybots/physics/airframe.hpp"

namespace flybots {

/// How often a flight controller's model gets a command, and how often it runs, s.
struct Periods {
  double command;
  double loop;
};

/// The delay of a first-order low-pass, s. A cutoff of 0 is no filter.
inline double lowpass_delay(double cutoff_hz) {
  return cutoff_hz > 0 ? 1 / (kTurn * cutoff_hz) : 0;
}

/// The gain with which `lowpass` delays a slow signal by just this much, at any period.
template <class S>
S lowpass_gain(S delay, S period) {
  return period / (period + max(delay, S(0.0)));
}

template <class T, class S>
const T& lowpass(const S& gain, const T& input, T& output) {
  return output += (input - output) * gain;
}

/// The same filter several times in a row.
template <class T, class S, std::size_t Order>
const T& lowpass(const S& gain, const T& input, std::array<T, Order>& outputs) {
  lowpass(gain, input, outputs[0]);
  for (std::size_t i = 1; i < Order; ++i) lowpass(gain, outputs[i - 1], outputs[i]);
  return outputs.back();
}

/// The change in the body rates since the last call. Filters keep only differences from those
/// rates, so that a state that is set from outside does not jolt them.
template <class S>
Vec3<S> rate_change(const Vec3<S>& body_rates, Vec3<S>& last_rates) {
  Vec3<S> change = body_rates - last_rates;
  last_rates = body_rates;
  return change;
}

/// Firmware mixes by signs alone: +1 where a rotor helps a positive roll, pitch or yaw.
template <class S>
Eigen::Matrix<S, 4, 3> mixer_signs(const Vehicle& vehicle) {
  const Eigen::Matrix<double, 4, 3> signs =
      allocation_matrix(vehicle).bottomRows<3>().transpose().cwiseSign();
  return signs.cast<S>();
}

}  // namespace flybots
