#pragma once

#include <cmath>

#include "flybots/api/options.hpp"
#include "flybots/control/firmware.hpp"
#include "flybots/sensors/imu.hpp"
#include "flybots/tasks/task.hpp"

namespace flybots {

/// The options that every task has.
struct Settings {
  /// The time limit is by default long enough for a task's `duration`, s.
  Settings(Options& options, const TaskDefaults& defaults, double duration);

  /// What can be checked only once the vehicle is there.
  void check() const;

  [[nodiscard]] double control_step() const { return 1 / control_rate; }
  [[nodiscard]] double physics_step() const { return control_step() / physics_steps; }
  /// The least and the most, in physics steps.
  [[nodiscard]] std::array<int, 2> action_delay_steps() const {
    const auto steps = [&](double seconds) {
      return static_cast<int>(std::lround((action_delay + seconds) / physics_step()));
    };
    return {steps(action_delay_range.low), steps(action_delay_range.high)};
  }
  [[nodiscard]] int observation_delay_steps() const {
    return static_cast<int>(std::lround(observation_delay * control_rate));
  }

  [[nodiscard]] int pose_dropout_steps() const {
    return std::max(1, static_cast<int>(std::lround(pose_dropout_time * control_rate)));
  }
  /// Whether an extension sets any of these conditions.
  [[nodiscard]] bool imposes(int first = 0, int count = kConditionCount) const {
    return std::ranges::any_of(imposed, [&](int i) { return i >= first && i < first + count; });
  }
  [[nodiscard]] bool has_imbalance() const {
    return imposes(kFirstImbalanceCondition, 7) || rotor_thrust.low != 1 ||
           rotor_thrust.high != 1 || centre_of_mass_jitter > 0;
  }

  /// Of the history's frames, in steps.
  [[nodiscard]] std::vector<int> ages() const;

  /// Whether any of the vehicle's optional fields acts.
  [[nodiscard]] bool has_optional_fields() const {
    return vehicle.has_airflow() || vehicle.rotor_inertia > 0 || vehicle.motor_time_constant_down ||
           vehicle.battery || ground_effect;
  }
  /// Whether it takes the physics step that has room for those.
  [[nodiscard]] bool has_extras() const {
    return has_optional_fields() || has_imbalance() || floor;
  }

  template <class S>
  [[nodiscard]] Autopilot<S> autopilot() const {
    return {vehicle, action_mode, action_scales, gravity, control_step(), physics_step()};
  }

  Vehicle vehicle;
  Controller controller;
  ActionMode action_mode;
  ActionScales action_scales;
  double action_smoothing;
  double action_delay;  // s
  Range action_delay_range;
  double control_rate;  // Hz
  int physics_steps;
  int max_episode_steps;  // 0 is no limit
  double gravity;
  int history;
  int history_span;          // steps
  double observation_delay;  // s
  ImuErrors imu_errors;

  Grid grid;
  bool downwash;
  int rivals_observed;
  bool observe_traffic;

  SharedResiduals residuals;  // null for the prior alone
  bool observation_residual;
  bool dynamics_residual;
  double residual_scale;

  std::array<Range, kFactorCount> factors;             // in the order of Variation's fields
  std::array<Range, kExtraFactorCount> extra_factors;  // and of ExtraFactors'
  Range controller_gain;
  Range rotor_thrust;
  double centre_of_mass_jitter;  // m
  double pose_dropout;
  double pose_dropout_time;  // s
  bool floor;
  bool ground_effect;
  Triple wind;
  double gust_speed;
  double gust_time;
  std::vector<TrackObstacle> obstacles;  // but for a race's, which are its course's
  Triple obstacle_jitter{};
  std::vector<int> imposed;

  std::optional<Law<Real>> law;  // of a real controller
  Tune tune;                     // all of its keys
};

}  // namespace flybots
