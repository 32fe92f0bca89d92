// Betaflight 4.6 in acro mode with air mode. It works in degrees a second.
//
// The firmware loops at 4 to 8 kHz, and this model once in each physics step. Holding the motors
// for a step delays the gyro by half a step, and a difference over a step by as much again. So each
// chain of quick low-passes becomes one, with the chain's delay less those.
#pragma once

#include "flybots/api/options.hpp"
#include "flybots/control/autopilot.hpp"
#include "flybots/control/filters.hpp"

namespace flybots {

/// Three equal low-passes in a row, solved exactly for an input that holds through a step. A mere
/// match of their delay would start a large feedforward early, and saturate the motors too soon.
template <class S>
struct StickFilter {
  StickFilter() = default;

  /// `cutoff_hz` is that of each low-pass, and 0 is no filter.
  StickFilter(double cutoff_hz, double step) {
    if (cutoff_hz == 0) return;
    const double span = step / lowpass_delay(cutoff_hz);
    double part = std::exp(-span);
    double gone = 1;
    for (int i = 0; i < 3; ++i) {
      gone -= part;
      after[i] = part;
      mean[i] = gone / span;
      part *= span / (i + 1);
    }
  }

  /// Returns the output's mean over the step.
  template <class T>
  T operator()(const T& input, std::array<T, 3>& outputs) const {
    const T first = outputs[0] - input;
    const T second = outputs[1] - input;
    const T third = outputs[2] - input;
    outputs[0] = input + first * after[0];
    outputs[1] = input + second * after[0] + first * after[1];
    outputs[2] = input + third * after[0] + second * after[1] + first * after[2];
    return input + third * mean[0] + second * mean[1] + first * mean[2];
  }

  // The share of a low-pass's error that shows 0, 1 and 2 low-passes on: after the step, and on
  // average during it.
  Vec3<S> after = Vec3<S>::Zero();
  Vec3<S> mean = Vec3<S>::Zero();
};

template <class S>
struct Betaflight {
  static constexpr Role kRole = Role::kConstant;

  struct Packet {
    Vec4<S> setpoint;  // the throttle from 0 to 1, and the rates
    Vec3<S> feedforward;
  };

  struct Stick {
    S pulse;      // from the centre, in whole microseconds
    S move;       // the size of its last change
    S is_repeat;  // 1 or 0
    S speed;      // of the setpoint, smoothed from packet to packet
    S speed_change;
  };

  struct Memory {
    Packet packet;
    Packet previous;
    std::array<Stick, 3> sticks;
    S yaw_hold;
    std::array<S, 3> throttle;
    std::array<Vec3<S>, 3> setpoint;
    std::array<Vec3<S>, 3> feedforward;
    Vec3<S> gyro_lag;  // the filtered rates less the true ones
    Vec3<S> acceleration;
    Vec3<S> integral;
    std::array<S, 2> slow_setpoint;
    S yaw_p;
    std::array<S, 2> throttle_speed;
    S slow_throttle;
  };

  /// Reads its settings, under their names in the firmware's command line.
  Betaflight(const Vehicle& vehicle, Periods periods, Options& tune)
      : step(periods.loop),
        frequency(1 / periods.loop),
        link_rate(1 / periods.command),
        signs(mixer_signs<S>(vehicle)),
        max_rotor_speed(vehicle.max_rotor_speed),
        per_thrust(0.25 / vehicle.max_rotor_thrust()) {
    const auto read = [&](const std::string& name, double usual, double most) {
      return tune.number(name.c_str(), usual, {0, most}, "");
    };
    const auto gain_at = [&](double cutoff_hz) {
      return lowpass_gain(lowpass_delay(cutoff_hz), periods.loop);
    };
    // Without smoothing, the firmware never starts the filter that its feedforward passes.
    const double is_smoothed = read("rc_smoothing", 1, 1);
    constexpr std::array<std::array<double, 5>, 3> kGains{
        {{45, 80, 30, 40, 120}, {47, 84, 34, 46, 125}, {45, 80, 0, 0, 120}}};
    const std::array<std::string, 3> axes{"roll", "pitch", "yaw"};
    for (int axis = 0; axis < 3; ++axis) {
      const std::string& name = axes[axis];
      kp[axis] = 0.032029 * read("p_" + name, kGains[axis][0], 250);
      ki[axis] = 0.244381 * read("i_" + name, kGains[axis][1], 250) * (axis == 2 ? 2.5 : 1);
      const double d = read("d_" + name, kGains[axis][2], 250);
      const double d_max = read("d_max_" + name, kGains[axis][3], 250);
      kd[axis] = 0.000529 * d;
      more_kd[axis] = d > 0 ? 0.000529 * std::max(d_max - d, 0.0) : 0;
      kf[axis] = is_smoothed * 0.00013754 * read("f_" + name, kGains[axis][4], 1000);
      // The link undoes the curve of the Actual rates. Its expo would change only which packets
      // repeat, and is left out.
      const double centre = std::max(read(name + "_rc_rate", 7, 255), 1.0);
      centre_rates[axis] = 10 * centre;
      max_rates[axis] = 10 * std::max(centre, read(name + "_srate", 67, 255));
      read(name + "_expo", 0, 100);
    }
    const double limit = read("pidsum_limit", 500, 1000);
    limits = {limit, limit, read("pidsum_limit_yaw", 400, 1000)};
    windup = read("iterm_windup", 80, 100) / 100;
    relax_gain = gain_at(read("iterm_relax_cutoff", 15, 50));
    yaw_gain = gain_at(read("yaw_lowpass_hz", 100, 500));

    const double d_max_gain = 0.00008 / 35 * read("d_max_gain", 37, 100);
    d_max_per_acceleration = d_max_gain;
    d_max_per_feedforward = is_smoothed * d_max_gain * read("d_max_advance", 20, 200) / 100;
    tpa_breakpoint = (std::clamp(read("tpa_breakpoint", 1350, 2000), 1000.0, 1990.0) - 1000) / 1000;
    tpa_slope = S(read("tpa_rate", 65, 100) / 100) / (1.0 - tpa_breakpoint);
    anti_gravity = read("anti_gravity_gain", 80, 250);
    anti_gravity_p = 0.0034 * read("anti_gravity_p_gain", 100, 250) / 100;
    anti_gravity_smoothing = gain_at(read("anti_gravity_cutoff_hz", 5, 50) * kSecondOrder);

    // The cutoffs that rise with the throttle are taken at half of it.
    const auto chain_delay = [&](const std::string& name, double low, double high) {
      const double least = read(name + "_lpf1_dyn_min_hz", low, 1000);
      const double most = read(name + "_lpf1_dyn_max_hz", high, 1000);
      const double fixed = read(name + "_lpf1_static_hz", low, 1000);
      return lowpass_delay(least > 0 ? least + 0.625 * (most - least) : fixed) +
             lowpass_delay(read(name + "_lpf2_static_hz", high, 1000));
    };
    const double gyro_delay = chain_delay("gyro", 250, 500) - periods.loop / 2;
    gyro_gain = lowpass_gain(gyro_delay, periods.loop);
    d_gain = lowpass_gain(
        chain_delay("dterm", 75, 150) - periods.loop / 2 + std::min(gyro_delay, 0.0), periods.loop);

    // An automatic cutoff is truncated to whole hertz, from an estimate just under the link's rate.
    const auto smoothing = [&](const std::string& name, double factor) {
      const double fixed = read("rc_smoothing_" + name + "_cutoff", 0, 255);
      const double automatic = std::floor(1.4999 / (1 + factor / 10) / periods.command);
      const double cutoff = fixed > 0 ? fixed : std::max(15.0, automatic);
      return StickFilter<S>(is_smoothed * kThirdOrder * cutoff, periods.loop);
    };
    const double factor = read("rc_smoothing_auto_factor", 30, 250);
    smooth_setpoint = smoothing("setpoint", factor);
    smooth_feedforward = smoothing("feedforward", factor);
    smooth_throttle = smoothing("throttle", read("rc_smoothing_auto_factor_throttle", 30, 250));

    jitter_share = 1 / (1 + read("feedforward_jitter_factor", 7, 20));
    feedforward_smoothing = 1 - read("feedforward_smooth_factor", 25, 95) / 100;
    feedforward_boost = read("feedforward_boost", 15, 50) / 1000 / periods.command;
    feedforward_limit = read("feedforward_max_rate_limit", 90, 200);
    const double hold_ms = read("feedforward_yaw_hold_time", 100, 250);
    yaw_hold = read("feedforward_yaw_hold_gain", 15, 100) * std::max(150 / (hold_ms + 50), 1.0);
    yaw_hold_gain = lowpass_gain(hold_ms / 1000, periods.command);

    throttle_boost = read("throttle_boost", 5, 100) / 10;
    boost_gain = gain_at(read("throttle_boost_cutoff", 15, 50));
    idle = read("motor_idle", 550, 2000) / 10'000;
  }

  /// Of the vehicle's most thrust: what the lowest and the highest throttle give.
  [[nodiscard]] std::array<S, 2> thrust_range() const { return {square(idle), 1.0}; }

  [[nodiscard]] S throttle_for(S thrust) const {
    return (sqrt(thrust * per_thrust) - idle) / (1.0 - idle);
  }

  /// The stick that commands a rate, in whole microseconds from its centre.
  [[nodiscard]] S pulse_for(int axis, S rate) const {
    const S centre = centre_rates[axis];
    const S root = sqrt(square(centre) + 4.0 * (max_rates[axis] - centre) * abs(rate));
    return nearest_integer(1000.0 * rate / (centre + root));
  }

  /// After a long time of holding this thrust, N.
  [[nodiscard]] Memory settled(S thrust, const State<S>& /*state*/) const {
    auto memory = zeros<Memory, S>();
    memory.slow_throttle = memory.packet.setpoint[0] = max(throttle_for(thrust), 0.0);
    memory.throttle.fill(memory.slow_throttle);
    for (Stick& stick : memory.sticks) stick.is_repeat = 1.0;
    return memory;
  }

  // Each stage of such a low-pass has this times the cutoff of the whole.
  static constexpr double kSecondOrder = 1.553773974;
  static constexpr double kThirdOrder = 1.961459177;

  S step;  // s
  S frequency;
  S link_rate;  // Hz
  Eigen::Matrix<S, 4, 3> signs;
  S max_rotor_speed;
  S per_thrust;
  Vec3<S> kp, ki, kd, more_kd, kf, centre_rates, max_rates, limits;
  S windup, relax_gain, yaw_gain, gyro_gain, d_gain;
  StickFilter<S> smooth_setpoint, smooth_feedforward, smooth_throttle;
  S jitter_share;
  S d_max_per_acceleration, d_max_per_feedforward, tpa_breakpoint, tpa_slope;
  S anti_gravity, anti_gravity_p, anti_gravity_smoothing, throttle_boost, boost_gain, idle;
  S feedforward_smoothing, feedforward_boost, feedforward_limit, yaw_hold, yaw_hold_gain;
};

/// Follows one stick to a new packet. Returns the share of the feedforward that passes, which is
/// less for a stick that barely moves.
///
/// The firmware takes a packet with the same pulse as the last for a lost one, and extrapolates
/// over it. Only a second such packet tells it that the stick has stopped. Its source exempts
/// CRSF receivers, but it reads that setting before it has started the receiver.
template <class S>
S follow_stick(const Betaflight<S>& law, int axis, S rate, S rate_before,
               typename Betaflight<S>::Stick& stick) {
  const S pulse = law.pulse_for(axis, rate);
  const S moved = abs(pulse - stick.pulse);
  const MaskOf<S> is_repeat = moved == 0.0;
  const MaskOf<S> was_repeat = stick.is_repeat > 0.0;
  const MaskOf<S> extrapolates = is_repeat && !was_repeat && abs(rate) < 0.9 * law.max_rates[axis];
  const S measured = (rate - rate_before) * select(was_repeat, 0.5 * law.link_rate, law.link_rate);
  const S speed =
      select(extrapolates, stick.speed + stick.speed_change, select(is_repeat, S(0.0), measured));
  const S before = stick.speed = select(is_repeat && was_repeat, S(0.0), stick.speed);
  lowpass<S>(law.feedforward_smoothing, speed, stick.speed);
  lowpass<S>(law.feedforward_smoothing, stick.speed - before, stick.speed_change);

  const S move_before = stick.move;
  stick.move = select(extrapolates, move_before, moved);
  stick.pulse = pulse;
  stick.is_repeat = select(is_repeat, S(1.0), S(0.0));
  return min((1.0 + 0.5 * (stick.move + move_before)) * law.jitter_share, 1.0);
}

/// Takes one packet of sticks, and finds the feedforward from how they have moved.
template <class S>
void receive_betaflight(const Autopilot<S>& autopilot, const Betaflight<S>& law,
                        const Vec4<S>& action, typename Betaflight<S>::Memory& memory) {
  const RateCommand<S> command = autopilot.rate_command(action);
  auto& [setpoint, feedforward] = memory.packet;
  memory.previous = memory.packet;
  setpoint[0] = law.throttle_for(command.thrust);
  for (int axis = 0; axis < 3; ++axis) {
    const S top = law.max_rates[axis];
    const S rate = setpoint[axis + 1] = clamp(command.rates[axis] * (1 / kDegree), -top, top);
    auto& stick = memory.sticks[axis];
    const S share = follow_stick<S>(law, axis, rate, memory.previous.setpoint[axis + 1], stick);
    if (axis == 2) {
      const S fading = rate - lowpass(law.yaw_hold_gain, rate, memory.yaw_hold);
      feedforward[axis] = share * stick.speed + law.yaw_hold * fading;
      continue;
    }
    const S boosted = share * (stick.speed + stick.speed_change * law.feedforward_boost);
    const S limit = (top - abs(rate)) * law.feedforward_limit;
    feedforward[axis] = select(boosted * rate > 0.0 && law.feedforward_limit > 0.0,
                               clamp(boosted, -limit, limit), boosted);
  }
}
FLYBOTS_DIFFERENTIATE(receive_betaflight);

/// Air mode: a mix that does not fit is shrunk as a whole, and then the throttle gives way.
template <class S>
Vec4<S> mix_betaflight(const Betaflight<S>& law, S throttle, const Vec3<S>& sums) {
  const Vec4<S> mix = law.signs * (sums * S(1e-3));
  const S low = least(mix);
  const S high = greatest(mix);
  const S share = 1.0 / max(high - low, 1.0);
  const S base = clamp(throttle, -low * share, 1.0 - high * share);
  const S span = (1.0 - law.idle) * law.max_rotor_speed;
  return mix * (share * span) + four_of<S>(law.idle * law.max_rotor_speed + base * span);
}

/// One pass of the PID loop. Until the packet `has_arrived`, the one before it holds.
template <class S>
void control_betaflight(const Betaflight<S>& law, S gain, S has_arrived, const State<S>& state,
                        Vec3<S>& last_rates, typename Betaflight<S>::Memory& memory,
                        Vec4<S>& rotors) {
  const MaskOf<S> is_new = has_arrived > 0.0;
  const Vec4<S> sticks = select(is_new, memory.packet.setpoint, memory.previous.setpoint);
  const S throttle_before = memory.throttle.back();
  const S throttle = law.smooth_throttle(sticks[0], memory.throttle);
  const Vec3<S> setpoint = law.smooth_setpoint(Vec3<S>(sticks.template tail<3>()), memory.setpoint);
  const Vec3<S> feedforward = law.smooth_feedforward(
      select(is_new, memory.packet.feedforward, memory.previous.feedforward), memory.feedforward);

  const S spare = 1.0 - throttle;
  const S throttle_speed =
      (memory.throttle.back() - throttle_before) * law.frequency * square(spare);
  const S anti_gravity =
      law.anti_gravity * lowpass<S>(law.anti_gravity_smoothing,
                                    max(0.5 * spare * throttle_speed, -throttle_speed),
                                    memory.throttle_speed);
  const S tpa = 1.0 - law.tpa_slope * max(throttle - law.tpa_breakpoint, 0.0);

  const Vec3<S> change = rate_change(state.body_rates, last_rates) * S(1 / kDegree);
  const Vec3<S> lag = (memory.gyro_lag - change) * (1.0 - law.gyro_gain);
  lowpass<Vec3<S>>(law.d_gain, (change + lag - memory.gyro_lag) * law.frequency,
                   memory.acceleration);
  memory.gyro_lag = lag;

  Vec3<S> sums;
#pragma GCC unroll 3
  for (int axis = 0; axis < 3; ++axis) {
    const S wanted = setpoint[axis];
    const S error = wanted - (state.body_rates[axis] * (1 / kDegree) + lag[axis]);
    S p = law.kp[axis] * error;
    S i = law.ki[axis] * error;
    // D-max. The firmware's smoothing of this boost hardly shows in a response.
    const S d_boost = max(abs(memory.acceleration[axis]) * law.d_max_per_acceleration,
                          abs(feedforward[axis]) * law.d_max_per_feedforward);
    const S kd = law.kd[axis] + law.more_kd[axis] * min(d_boost, 1.0);
    if (axis == 2) {
      p = lowpass(law.yaw_gain, p, memory.yaw_p);
    } else {
      p *= 1.0 + 50.0 * law.anti_gravity_p * anti_gravity / max(abs(wanted), 50.0);
      const S haste = abs(wanted - lowpass(law.relax_gain, wanted, memory.slow_setpoint[axis]));
      i = (i + 0.34 * anti_gravity * error) * max(1.0 - haste * (1.0 / 40), 0.0);
    }
    const S limit = law.limits[axis];
    S& integral = memory.integral[axis];
    integral = clamp(integral + gain * i * law.step, -law.windup * limit, law.windup * limit);
    const S quick = p - kd * tpa * memory.acceleration[axis] + law.kf[axis] * feedforward[axis];
    sums[axis] = clamp(gain * quick + integral, -limit, limit);
  }
  const S boost = throttle - lowpass(law.boost_gain, throttle, memory.slow_throttle);
  rotors = mix_betaflight<S>(law, throttle + law.throttle_boost * boost, sums);
}
FLYBOTS_DIFFERENTIATE(control_betaflight);

template <class S>
constexpr auto stages_of(const Betaflight<S>& /*law*/) {
  return std::pair(stage<receive_betaflight<S>>, stage<control_betaflight<S>>);
}

}  // namespace flybots
