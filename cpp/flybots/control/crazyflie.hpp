// The Crazyflie firmware's PID and Mellinger controllers. Both give motor counts, which are shares
// of a rotor's most thrust. The firmware loops at 500 Hz, and these once in each physics step.
#pragma once

#include "flybots/api/options.hpp"
#include "flybots/control/autopilot.hpp"
#include "flybots/control/filters.hpp"

namespace flybots {

/// The gyro's filter and the power distribution, which both controllers share.
template <class S>
struct CrazyflieBoard {
  static constexpr double kFullCounts = 65'535;

  struct GyroMemory {
    Vec3<S> lag;  // the filtered rates less the true ones
    Vec3<S> carry;
  };

  struct Gyro {
    Vec3<S> rates;  // rad/s
    Vec3<S> acceleration;
  };

  CrazyflieBoard(const Vehicle& vehicle, Periods periods, Options& tune)
      : step(periods.loop),
        frequency(1 / periods.loop),
        signs(mixer_signs<S>(vehicle)),
        counts_per_thrust(kFullCounts / 4 / vehicle.max_rotor_thrust()),
        speed2_per_count(square(vehicle.max_rotor_speed) / kFullCounts),
        idle(
            tune.number("powerDist.idleThrust", is_brushless(vehicle) ? 7000 : 0, {0, 20'000}, "")),
        // The rest are constants of the firmware, in which simulators of it differ.
        most_thrust(tune.number("build.thrust_limit", 60'000, {30'000, kFullCounts}, "")),
        shares_excess(1 - tune.number("build.clip_each_motor", 0, kShare, "")) {
    // A second-order Butterworth low-pass, which the firmware makes for 1 kHz.
    const double cutoff = tune.number("build.gyro_cutoff_hz", 80, {0, 400}, "");
    const double k = std::tan(kPi * cutoff / 1000) * 1000 * periods.loop;
    const double scale = 1 + std::numbers::sqrt2 * k + k * k;
    const double b0 = k * k / scale;
    const double a2 = (1 - std::numbers::sqrt2 * k + k * k) / scale;
    filter = Vec4<S>(b0 - 1, a2 - b0, 4 * b0 - 1 - a2, a2) * S(cutoff > 0 ? 1.0 : 0.0);
  }

  /// The brushless model's build has defaults of its own.
  static bool is_brushless(const Vehicle& vehicle) { return vehicle.max_rotor_thrust() >= 0.19; }

  /// The filter's difference equation, rewritten for its lag behind the input.
  Gyro sense(const Vec3<S>& body_rates, const Vec3<S>& change, GyroMemory& memory) const {
    const Vec3<S> lag = change * filter[0] + memory.carry;
    const Vec3<S> before = std::exchange(memory.lag, lag);
    memory.carry = change * filter[1] - lag * filter[2] - before * filter[3];
    return {body_rates + lag, (change + lag - before) * frequency};
  }

  /// The rotor speeds. What one motor cannot give is taken off all four.
  [[nodiscard]] Vec4<S> distribute(S thrust, const Vec3<S>& moments) const {
    const Vec4<S> mix = signs * Vec3<S>(0.5 * moments.x(), 0.5 * moments.y(), moments.z());
    const S base = thrust - shares_excess * max(thrust + greatest(mix) - kFullCounts, 0.0);
    return mix.unaryExpr([&](const S& counts) {
      return root_above<S>(clamp(base + counts, idle, S(kFullCounts)) * speed2_per_count,
                           speed2_per_count);
    });
  }

  /// With no thrust at all the firmware lets go of the attitude, so the least is above that.
  [[nodiscard]] std::array<S, 2> thrust_range() const {
    return {max(idle, 1100.0) / kFullCounts, most_thrust / kFullCounts};
  }

  S step;  // s
  S frequency;
  Eigen::Matrix<S, 4, 3> signs;
  S counts_per_thrust;
  S speed2_per_count;
  S idle;  // counts
  S most_thrust;
  S shares_excess;  // 1 or 0
  Vec4<S> filter;
};

/// One PID for each axis, in degrees. The derivative is that of the measurement.
template <class S>
struct PidGains {
  PidGains(Options& tune, const std::string& group, const std::array<Triple, 3>& usual,
           const Triple& integral_limits)
      : limits(broadcast<S>(integral_limits)) {
    for (int axis = 0; axis < 3; ++axis) {
      const std::string name = group + std::array{".roll_k", ".pitch_k", ".yaw_k"}[axis];
      kp[axis] = tune.number((name + "p").c_str(), usual[axis][0], kNotNegative, "");
      ki[axis] = tune.number((name + "i").c_str(), usual[axis][1], kNotNegative, "");
      kd[axis] = tune.number((name + "d").c_str(), usual[axis][2], kNotNegative, "");
    }
  }

  S update(int axis, S error, S measured_rate, S step, Vec3<S>& integrals) const {
    integrals[axis] = clamp(integrals[axis] + error * step, -limits[axis], limits[axis]);
    return kp[axis] * error + ki[axis] * integrals[axis] - kd[axis] * measured_rate;
  }

  Vec3<S> kp, ki, kd, limits;
};

template <class S>
struct CrazyfliePid : CrazyflieBoard<S> {
  static constexpr Role kRole = Role::kConstant;

  struct Memory {
    Vec4<S> packet;  // counts; roll and pitch, or their rates; the yaw rate
    Vec4<S> previous;
    typename CrazyflieBoard<S>::GyroMemory gyro;
    S heading_error;
    Vec3<S> angle_integrals;
    Vec3<S> rate_integrals;
  };

  CrazyfliePid(const Vehicle& vehicle, Periods periods, ActionMode mode, Options& tune)
      : CrazyflieBoard<S>(vehicle, periods, tune),
        takes_angles(mode == ActionMode::kAttitude ? 1.0 : 0.0),
        angle(tune, "pid_attitude", {{{6, 3, 0}, {6, 3, 0}, {6, 1, 0.35}}}, {20, 20, 360}),
        rate(tune, "pid_rate", {tilt_gains(vehicle), tilt_gains(vehicle), {120, 16.7, 0}},
             {33.3, 33.3, 166.7}) {}

  static Triple tilt_gains(const Vehicle& vehicle) {
    return CrazyflieBoard<S>::is_brushless(vehicle) ? Triple{200, 400, 2.5} : Triple{250, 500, 2.5};
  }

  [[nodiscard]] Memory settled(S thrust, const State<S>& /*state*/) const {
    auto memory = zeros<Memory, S>();
    memory.packet[0] = thrust * this->counts_per_thrust;
    return memory;
  }

  S takes_angles;  // 1 or 0
  PidGains<S> angle;
  PidGains<S> rate;
};

template <class S>
void receive_crazyflie_pid(const Autopilot<S>& autopilot, const CrazyfliePid<S>& law,
                           const Vec4<S>& action, typename CrazyfliePid<S>::Memory& memory) {
  const Vec4<S> command = select(law.takes_angles > 0.0, autopilot.attitude_command(action),
                                 autopilot.command(ActionMode::kRates, action));
  memory.previous = memory.packet;
  memory.packet << command[0] * law.counts_per_thrust, command.template tail<3>() * S(1 / kDegree);
}
FLYBOTS_DIFFERENTIATE(receive_crazyflie_pid);

/// The angle loops work on Euler angles, and hand their outputs to the body's rate loops as they
/// are. A commanded yaw rate always moves a heading, which the drone then holds.
template <class S>
void control_crazyflie_pid(const CrazyfliePid<S>& law, S gain, S has_arrived, const State<S>& state,
                           Vec3<S>& last_rates, typename CrazyfliePid<S>::Memory& memory,
                           Vec4<S>& rotors) {
  const Vec4<S> command = select(has_arrived > 0.0, memory.packet, memory.previous);
  const Vec3<S> change = rate_change(state.body_rates, last_rates);
  const auto gyro = law.sense(state.body_rates, change, memory.gyro);

  const Vec3<S> up = state.attitude.toRotationMatrix().row(2);
  const Vec3<S> turn = (state.body_rates - change * S(0.5)) * S(1 / kDegree);  // in the last step
  const S level2 = max(square(up.y()) + square(up.z()), 1e-9);  // the pitch's cosine, squared
  // The angle between the nose's last direction and its present one, as seen from above. So the
  // heading jumps by half a turn as the nose passes the vertical, as the firmware's does.
  const S swept = law.step * kDegree;
  const S yaw_rate = atan2(swept * (turn.y() * up.y() + turn.z() * up.z()),
                           level2 + swept * up.x() * (turn.z() * up.y() - turn.y() * up.z())) *
                     law.frequency * (1 / kDegree);
  const S error = memory.heading_error + (command[3] - yaw_rate) * law.step;
  memory.heading_error =
      error - select(error > 180.0, S(360.0), S(0.0)) + select(error < -180.0, S(360.0), S(0.0));

  Vec3<S> wanted(
      command[1], command[2],
      law.angle.update(2, memory.heading_error, yaw_rate, law.step, memory.angle_integrals));
  if (const MaskOf<S> takes_angles = law.takes_angles > 0.0; any(takes_angles)) {
    const S level = sqrt(max(level2, 1e-3));
    const std::array<S, 2> angles{atan2(up.y(), up.z()), atan2(-up.x(), level)};
    const std::array<S, 2> rates{turn.x() - yaw_rate * up.x(),
                                 (turn.y() * up.z() - turn.z() * up.y()) / level};
    for (int axis = 0; axis < 2; ++axis) {
      const S rate =
          law.angle.update(axis, wanted[axis] - angles[axis] * (1 / kDegree), rates[axis],
                           law.step * law.takes_angles, memory.angle_integrals);
      wanted[axis] = select(takes_angles, rate, wanted[axis]);
    }
  }
  Vec3<S> moments;
  for (int axis = 0; axis < 3; ++axis) {
    moments[axis] = gain * law.rate.update(axis, wanted[axis] - gyro.rates[axis] * (1 / kDegree),
                                           gyro.acceleration[axis] * (1 / kDegree), law.step,
                                           memory.rate_integrals);
  }
  rotors = law.distribute(command[0], clamp_each(moments, 32'767.0));
}
FLYBOTS_DIFFERENTIATE(control_crazyflie_pid);

template <class S>
constexpr auto stages_of(const CrazyfliePid<S>& /*law*/) {
  return std::pair(stage<receive_crazyflie_pid<S>>, stage<control_crazyflie_pid<S>>);
}

/// It works in radians.
template <class S>
struct Mellinger : CrazyflieBoard<S> {
  static constexpr Role kRole = Role::kConstant;

  struct Packet {
    S thrust;  // counts
    Vec4<S> attitude;
  };

  struct Memory {
    Packet packet;
    Packet previous;
    typename CrazyflieBoard<S>::GyroMemory gyro;
    Vec3<S> integral;
  };

  Mellinger(const Vehicle& vehicle, Periods periods, Options& tune)
      : CrazyflieBoard<S>(vehicle, periods, tune) {
    const auto read = [&](const std::string& name, double tilt, double yaw) {
      const S xy = tune.number(("ctrlMel." + name + "_xy").c_str(), tilt, kNotNegative, "");
      return Vec3<S>(xy, xy,
                     tune.number(("ctrlMel." + name + "_z").c_str(), yaw, kNotNegative, ""));
    };
    kr = read("kR", 70'000, 60'000);
    kw = read("kw", 20'000, 12'000);
    ki = read("ki_m", 0, 500);
    limits = read("i_range_m", 1, 1500);
    kd = tune.number("ctrlMel.kd_omega_rp", 200, kNotNegative, "");
  }

  [[nodiscard]] Memory settled(S thrust, const State<S>& state) const {
    auto memory = zeros<Memory, S>();
    memory.packet = {thrust * this->counts_per_thrust, state.attitude.coeffs()};
    return memory;
  }

  Vec3<S> kr, kw, ki, limits;
  S kd;
};

template <class S>
void receive_mellinger(const Autopilot<S>& autopilot, const Mellinger<S>& law,
                       const Vec4<S>& action, typename Mellinger<S>::Memory& memory) {
  const Vec4<S> command = autopilot.attitude_command(action);
  memory.previous = memory.packet;
  memory.packet = {command[0] * law.counts_per_thrust,
                   from_euler<S>(command[1], command[2], command[3]).coeffs()};
}
FLYBOTS_DIFFERENTIATE(receive_mellinger);

template <class S>
void control_mellinger(const Mellinger<S>& law, S gain, S has_arrived, const State<S>& state,
                       Vec3<S>& last_rates, typename Mellinger<S>::Memory& memory,
                       Vec4<S>& rotors) {
  const MaskOf<S> is_new = has_arrived > 0.0;
  const Quat<S> wanted(select(is_new, memory.packet.attitude, memory.previous.attitude));
  const Quat<S> off = wanted.conjugate() * state.attitude;
  const Vec3<S> error = off.vec() * (4.0 * off.w());  // vee(Rd' R - R' Rd), with no half
  const auto gyro =
      law.sense(state.body_rates, rate_change(state.body_rates, last_rates), memory.gyro);
  Vec3<S> moments;
  for (int axis = 0; axis < 3; ++axis) {
    S& integral = memory.integral[axis];
    integral = clamp(integral - error[axis] * law.step, -law.limits[axis], law.limits[axis]);
    moments[axis] =
        law.ki[axis] * integral - law.kr[axis] * error[axis] - law.kw[axis] * gyro.rates[axis];
    if (axis < 2) moments[axis] -= law.kd * gyro.acceleration[axis];
  }
  rotors = law.distribute(select(is_new, memory.packet.thrust, memory.previous.thrust),
                          clamp_each<S, 3>(moments * gain, 32'000.0));
}
FLYBOTS_DIFFERENTIATE(control_mellinger);

template <class S>
constexpr auto stages_of(const Mellinger<S>& /*law*/) {
  return std::pair(stage<receive_mellinger<S>>, stage<control_mellinger<S>>);
}

}  // namespace flybots
