#pragma once

#include "flybots/api/options.hpp"
#include "flybots/control/autopilot.hpp"
#include "flybots/tasks/task.hpp"

namespace flybots {

/// The options that every task has.
struct Settings {
  Settings(Options& options, const TaskDefaults& defaults);

  [[nodiscard]] double control_step() const { return 1 / control_rate; }
  [[nodiscard]] double physics_step() const { return control_step() / physics_steps; }

  Vehicle vehicle;
  ActionMode action_mode;
  ActionScales action_scales;
  double action_smoothing;
  double action_delay;  // s
  double control_rate;  // Hz
  int physics_steps;
  int max_episode_steps;  // 0 is no limit
  double gravity;

  SharedResiduals residuals;  // null for the prior alone
  bool observation_residual;
  bool dynamics_residual;
  double residual_scale;

  std::array<Range, 5> factors;  // in the order of Variation's fields
  Triple wind;
  double gust_speed;
  double gust_time;
};

}  // namespace flybots
