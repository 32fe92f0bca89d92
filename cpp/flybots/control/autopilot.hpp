// What an action means: the path from four numbers in [-1, 1] to rotor speeds, and back.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "flybots/control/cascade.hpp"
#include "flybots/control/mixer.hpp"
#include "flybots/control/rate_loop.hpp"

namespace flybots {

enum class ActionMode : std::uint8_t { kRates, kWrench, kRotors, kVelocity, kAttitude };
inline constexpr std::array<std::string_view, 5> kActionModeNames{"rates", "wrench", "rotors",
                                                                  "velocity", "attitude"};

/// What an action of 1 commands, where the vehicle does not say.
struct ActionScales {
  double wrench_thrust = 0.6;               // share of the weight
  double wrench_angular_acceleration = 12;  // rad/s^2
  double speed = 3;                         // m/s
  double tilt = 45 * kDegree;               // roll and pitch, rad
  double yaw = 0;                           // rad, if `attitude` commands a heading and not a rate
  std::array<double, 2> thrust{0, 1};       // at -1 and at 1, as shares of the vehicle's most
};

constexpr bool has_rate_loop(ActionMode mode) {
  return mode != ActionMode::kWrench && mode != ActionMode::kRotors;
}

/// Knows only the nominal vehicle.
template <class S>
class Autopilot {
 public:
  static constexpr Role kRole = Role::kConstant;

  Autopilot(const Vehicle& vehicle, ActionMode mode, const ActionScales& scales, double gravity,
            double control_step, double physics_step)
      : control_step_(control_step),
        weight_(vehicle.mass * gravity),
        wrench_thrust_(scales.wrench_thrust),
        max_speed_(scales.speed),
        max_tilt_(scales.tilt),
        max_yaw_(scales.yaw),
        attitude_yaw_(scales.yaw > 0 ? scales.yaw : vehicle.max_body_rates[2]),
        max_rotor_speed_(vehicle.max_rotor_speed),
        max_rates_(broadcast<S>(vehicle.max_body_rates)),
        max_torque_(broadcast<S>(vehicle.inertia) * S(scales.wrench_angular_acceleration)),
        mixer_(vehicle),
        less_thrust_(weight_ - mixer_.max_thrust() * scales.thrust[0]),
        more_thrust_(mixer_.max_thrust() * scales.thrust[1] - weight_),
        rate_loop_(vehicle, physics_step),
        slow_rate_loop_(vehicle, control_step),
        cascade_(vehicle, gravity, authority(vehicle, mode, scales, gravity, control_step)) {}

  [[nodiscard]] const Mixer<S>& mixer() const { return mixer_; }
  [[nodiscard]] const Cascade<S>& cascade() const { return cascade_; }

  [[nodiscard]] RateCommand<S> rate_command(const Vec4<S>& action) const {
    return {weight_ + action[0] * thrust_span(action[0] > 0.0),
            max_rates_.cwiseProduct(action.template tail<3>())};
  }

  /// Collective thrust and the three torques.
  [[nodiscard]] Vec4<S> wrench_command(const Vec4<S>& action) const {
    return {weight_ * (1.0 + wrench_thrust_ * action[0]), max_torque_.x() * action[1],
            max_torque_.y() * action[2], max_torque_.z() * action[3]};
  }

  [[nodiscard]] Vec4<S> rotor_command(const Vec4<S>& action) const {
    return (action + Vec4<S>::Ones()) * (0.5 * max_rotor_speed_);
  }

  /// World velocity and the yaw rate.
  [[nodiscard]] Vec4<S> velocity_command(const Vec4<S>& action) const {
    return action.cwiseProduct(Vec4<S>(max_speed_, max_speed_, max_speed_, max_rates_.z()));
  }

  /// Collective thrust, roll, pitch, and the yaw rate or the heading.
  [[nodiscard]] Vec4<S> attitude_command(const Vec4<S>& action) const {
    return {rate_command(action).thrust, max_tilt_ * action[1], max_tilt_ * action[2],
            attitude_yaw_ * action[3]};
  }

  /// Whichever of those five the mode reads.
  [[nodiscard]] Vec4<S> command(ActionMode mode, const Vec4<S>& action) const {
    if (mode == ActionMode::kWrench) return wrench_command(action);
    if (mode == ActionMode::kRotors) return rotor_command(action);
    if (mode == ActionMode::kVelocity) return velocity_command(action);
    if (mode == ActionMode::kAttitude) return attitude_command(action);
    const auto [thrust, rates] = rate_command(action);
    return {thrust, rates.x(), rates.y(), rates.z()};
  }

  /// The `velocity` mode's outer loops, whose output holds for `duration` seconds.
  RateCommand<S> follow(const Vec4<S>& action, const State<S>& estimate, S duration,
                        CascadeMemory<S>& memory) const {
    const Vec4<S> wanted = velocity_command(action);
    const auto [thrust, rates] = cascade_.follow(wanted.template head<3>(), Goal<S>{}, wanted[3],
                                                 estimate, duration, memory);
    return {thrust, within_limits(rates)};
  }

  /// The `attitude` mode's outer loop. Roll and pitch are from the present heading.
  [[nodiscard]] RateCommand<S> lean(const Vec4<S>& action, const State<S>& estimate) const {
    const Vec4<S> wanted = attitude_command(action);
    const Mat3<S> rotation = estimate.attitude.toRotationMatrix();
    const Vec3<S> tilted = from_euler<S>(wanted[1], wanted[2], 0.0).toRotationMatrix().col(2);
    const Vec3<S> push = heading_of(rotation).to_world(tilted);
    return {wanted[0],
            within_limits(cascade_.rates_towards(push, Vec3<S>::Zero(), wanted[3], rotation))};
  }

  [[nodiscard]] Vec4<S> mixed(const Vec4<S>& wrench) const {
    return mixer_.rotor_speeds(wrench[0], wrench.template tail<3>());
  }

  /// What the rate loop asks of the rotors in one physics step.
  [[nodiscard]] typename Mixer<S>::Loads loads(const RateCommand<S>& command, const Vec3<S>& rates,
                                               S gain) const {
    return mixer_.loads(command.thrust, rate_loop_.torque(command.rates, rates, gain));
  }

  [[nodiscard]] Vec4<S> hover_action(ActionMode mode) const {
    if (mode != ActionMode::kRotors) return Vec4<S>::Zero();
    return rotors_action(weight_, Vec3<S>::Zero());
  }

  /// The action with which the cascaded controller flies to a goal. Call it once in each step.
  Vec4<S> pursue(ActionMode mode, const Goal<S>& goal, const State<S>& state,
                 CascadeMemory<S>& memory) const {
    const Vec3<S> velocity = cascade_.velocity_towards(goal, state);
    const S yaw_rate = cascade_.yaw_rate_towards(goal, state);
    Vec4<S> action;
    if (mode == ActionMode::kVelocity) {
      // Too fast a goal is slowed as a whole, so that the drone keeps its direction.
      const S share = 1.0 / max(goal.velocity.norm() / max_speed_, 1.0);
      const Vec3<S> lead = cascade_.lead_for(goal.acceleration * square(share));
      action << (velocity - goal.velocity * (1.0 - share) + lead) / max_speed_,
          yaw_rate / max_rates_.z();
      return clamp_each(action, 1.0);
    }
    if (mode == ActionMode::kAttitude) {
      const auto [thrust, push] = cascade_.push_for(velocity, goal, state, control_step_, memory);
      Yaw<S> heading = heading_of(state.attitude.toRotationMatrix());
      S yaw = yaw_rate;
      if (any(max_yaw_ > 0.0)) {
        constexpr double kLead = 0.1;  // s: a heading that leads by this turns at the wanted rate
        yaw = clamp<S>(atan2(heading.sin, heading.cos) + kLead * yaw_rate, -max_yaw_, max_yaw_);
        heading = {cos_turns(yaw / kTurn), sin_turns(yaw / kTurn)};
      }
      const Vec3<S> tilted = heading.from_world(push + goal.jerk * cascade_.tilting_time());
      const S roll = atan2(-tilted.y(), sqrt(square(tilted.x()) + square(tilted.z())));
      action << thrust_action(thrust), roll / max_tilt_, atan2(tilted.x(), tilted.z()) / max_tilt_,
          yaw / attitude_yaw_;
      return clamp_each(action, 1.0);
    }
    const auto [thrust, rates] =
        cascade_.follow(velocity, goal, yaw_rate, state, control_step_, memory);
    const Vec3<S> torque = slow_rate_loop_.torque(rates, state.body_rates);
    if (mode == ActionMode::kRotors) return rotors_action(thrust, torque);
    if (mode == ActionMode::kRates) {
      action << thrust_action(thrust), rates.cwiseQuotient(max_rates_);
    } else {
      action << (thrust / weight_ - 1.0) / wrench_thrust_, torque.cwiseQuotient(max_torque_);
    }
    return clamp_each(action, 1.0);
  }

 private:
  [[nodiscard]] S thrust_span(MaskOf<S> above_weight) const {
    return select(above_weight, more_thrust_, less_thrust_);
  }

  [[nodiscard]] S thrust_action(S thrust) const {
    return (thrust - weight_) / thrust_span(thrust > weight_);
  }

  [[nodiscard]] Vec3<S> within_limits(const Vec3<S>& rates) const {
    return clamp_each<S, 3>(rates.cwiseQuotient(max_rates_), 1.0).cwiseProduct(max_rates_);
  }

  [[nodiscard]] Vec4<S> rotors_action(S thrust, const Vec3<S>& torque) const {
    return mixer_.rotor_speeds(thrust, torque) * (2.0 / max_rotor_speed_) - Vec4<S>::Ones();
  }

  static Authority authority(const Vehicle& vehicle, ActionMode mode, const ActionScales& scales,
                             double gravity, double control_step) {
    const double weight = vehicle.mass * gravity;
    const double max_thrust = Mixer<double>(vehicle).max_thrust() * scales.thrust[1];
    // The torque that each rotor's thrust to spare at hover gives, about the weaker axis.
    const double spare = std::min(weight, max_thrust - weight) / 4;
    const Eigen::Vector4d levers = allocation_matrix(vehicle).cwiseAbs().rowwise().sum();
    Authority result{
        rate_gain(vehicle, control_step),
        spare * std::min(levers[1] / vehicle.inertia[0], levers[2] / vehicle.inertia[1]), 0,
        max_thrust};
    if (mode == ActionMode::kWrench) {
      result.angular_acceleration =
          std::min(result.angular_acceleration, scales.wrench_angular_acceleration);
      result.min_thrust = weight * (1 - scales.wrench_thrust);
      result.max_thrust = std::min(max_thrust, weight * (1 + scales.wrench_thrust));
    }
    return result;
  }

  S control_step_;
  S weight_;  // N
  S wrench_thrust_;
  S max_speed_;
  S max_tilt_;
  S max_yaw_;
  S attitude_yaw_;  // that, or the yaw rate
  S max_rotor_speed_;
  Vec3<S> max_rates_;
  Vec3<S> max_torque_;
  Mixer<S> mixer_;
  S less_thrust_;  // than the weight, at an action of -1
  S more_thrust_;
  RateLoop<S> rate_loop_;
  RateLoop<S> slow_rate_loop_;  // for `pursue`, which runs at the control rate
  Cascade<S> cascade_;
};

}  // namespace flybots
