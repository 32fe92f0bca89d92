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

enum class ActionMode : std::uint8_t { kRates, kWrench, kRotors, kVelocity };
inline constexpr std::array<std::string_view, 4> kActionModeNames{"rates", "wrench", "rotors",
                                                                  "velocity"};

/// What an action of 1 commands, where the vehicle does not say.
struct ActionScales {
  double wrench_thrust = 0.6;               // share of the weight
  double wrench_angular_acceleration = 12;  // rad/s^2
  double speed = 3;                         // m/s
};

/// Knows only the nominal vehicle.
template <class S>
class Autopilot {
 public:
  /// What holds between actions: a command for the rate loop, or the rotor speeds themselves.
  struct Setpoint {
    RateCommand<S> command;
    Vec4<S> rotor_speeds = Vec4<S>::Zero();
  };

  Autopilot(const Vehicle& vehicle, ActionMode mode, const ActionScales& scales, double gravity,
            double control_step, double physics_step)
      : mode_(mode),
        scales_(scales),
        control_step_(control_step),
        weight_(vehicle.mass * gravity),
        max_rotor_speed_(vehicle.max_rotor_speed),
        max_rates_(broadcast<S>(vehicle.max_body_rates)),
        max_torque_(broadcast<S>(vehicle.inertia) * S(scales.wrench_angular_acceleration)),
        mixer_(vehicle),
        rate_loop_(vehicle, physics_step),
        slow_rate_loop_(vehicle, control_step),
        cascade_(vehicle, gravity, authority(vehicle, control_step)) {}

  [[nodiscard]] ActionMode mode() const { return mode_; }
  [[nodiscard]] const Mixer<S>& mixer() const { return mixer_; }

  /// The `rates` mode's reading of an action.
  [[nodiscard]] RateCommand<S> rate_command(const Vec4<S>& action) const {
    return {weight_ + action[0] * thrust_span(action[0] > 0.0),
            max_rates_.cwiseProduct(action.template tail<3>())};
  }

  /// The `velocity` mode's outer loops, whose output holds for `duration` seconds.
  Setpoint follow(const Vec4<S>& action, const State<S>& estimate, double duration,
                  CascadeMemory<S>& memory) const {
    const auto [thrust, rates] =
        cascade_.follow(action.template head<3>() * S(scales_.speed), Goal<S>{},
                        action[3] * max_rates_.z(), estimate, duration, memory);
    return {
        {thrust, clamp_each<S, 3>(rates.cwiseQuotient(max_rates_), 1.0).cwiseProduct(max_rates_)}};
  }

  /// For the other modes.
  [[nodiscard]] Setpoint interpret(const Vec4<S>& action) const {
    if (mode_ == ActionMode::kRates) return {rate_command(action)};
    if (mode_ == ActionMode::kRotors) {
      return {{}, (action + Vec4<S>::Ones()) * S(0.5 * max_rotor_speed_)};
    }
    return {{},
            mixer_.rotor_speeds(weight_ * (1.0 + scales_.wrench_thrust * action[0]),
                                max_torque_.cwiseProduct(action.template tail<3>()))};
  }

  /// What the rotors are told in one physics step.
  [[nodiscard]] Vec4<S> rotor_speeds(const Setpoint& setpoint, const Vec3<S>& rates) const {
    if (mode_ == ActionMode::kWrench || mode_ == ActionMode::kRotors) return setpoint.rotor_speeds;
    return mixer_.rotor_speeds(setpoint.command.thrust,
                               rate_loop_.torque(setpoint.command.rates, rates));
  }

  [[nodiscard]] Vec4<S> hover_action() const {
    if (mode_ != ActionMode::kRotors) return Vec4<S>::Zero();
    return rotors_action(weight_, Vec3<S>::Zero());
  }

  /// The action with which the cascaded controller flies to a goal. Call it once in each step.
  Vec4<S> pursue(const Goal<S>& goal, const State<S>& state, CascadeMemory<S>& memory) const {
    const Vec3<S> velocity = cascade_.velocity_towards(goal, state);
    Vec4<S> action = Vec4<S>::Zero();
    if (mode_ == ActionMode::kVelocity) {
      action.template head<3>() = velocity / S(scales_.speed);
      return clamp_each(action, 1.0);
    }
    const auto [thrust, rates] = cascade_.follow(velocity, goal, 0.0, state, control_step_, memory);
    const Vec3<S> torque = slow_rate_loop_.torque(rates, state.body_rates);
    if (mode_ == ActionMode::kRotors) return rotors_action(thrust, torque);
    if (mode_ == ActionMode::kRates) {
      action[0] = (thrust - weight_) / thrust_span(thrust > weight_);
      action.template tail<3>() = rates.cwiseQuotient(max_rates_);
    } else {
      action[0] = (thrust / weight_ - 1.0) / scales_.wrench_thrust;
      action.template tail<3>() = torque.cwiseQuotient(max_torque_);
    }
    return clamp_each(action, 1.0);
  }

 private:
  [[nodiscard]] S thrust_span(MaskOf<S> above_weight) const {
    return select(above_weight, S(mixer_.max_thrust() - weight_), S(weight_));
  }

  [[nodiscard]] Vec4<S> rotors_action(S thrust, const Vec3<S>& torque) const {
    return mixer_.rotor_speeds(thrust, torque) * S(2 / max_rotor_speed_) - Vec4<S>::Ones();
  }

  [[nodiscard]] Authority authority(const Vehicle& vehicle, double control_step) const {
    // The torque that each rotor's thrust to spare at hover gives, about the weaker axis.
    const double spare = std::min(weight_, mixer_.max_thrust() - weight_) / 4;
    const Eigen::Vector4d levers = allocation_matrix(vehicle).cwiseAbs().rowwise().sum();
    Authority result{
        rate_gain(vehicle, control_step),
        spare * std::min(levers[1] / vehicle.inertia[0], levers[2] / vehicle.inertia[1]), 0,
        mixer_.max_thrust()};
    if (mode_ == ActionMode::kWrench) {
      result.angular_acceleration =
          std::min(result.angular_acceleration, scales_.wrench_angular_acceleration);
      result.min_thrust = weight_ * (1 - scales_.wrench_thrust);
      result.max_thrust = std::min(result.max_thrust, weight_ * (1 + scales_.wrench_thrust));
    }
    return result;
  }

  ActionMode mode_;
  ActionScales scales_;
  double control_step_;
  double weight_;  // N
  double max_rotor_speed_;
  Vec3<S> max_rates_;
  Vec3<S> max_torque_;
  Mixer<S> mixer_;
  RateLoop<S> rate_loop_;
  RateLoop<S> slow_rate_loop_;  // for `pursue`, which runs at the control rate
  Cascade<S> cascade_;
};

}  // namespace flybots
