// One control step of flight, from the action to the next state. It is pure, and written once for
// flying and for differentiating.
#pragma once

#include "flybots/control/autopilot.hpp"
#include "flybots/physics/full_step.hpp"
#include "flybots/physics/residuals.hpp"

namespace flybots {

/// What every drone of a batch shares.
template <class S>
struct Model {
  Constants<S> constants;
  Autopilot<S> autopilot;
  ActionMode mode;
  int physics_steps;
  int early_steps;     // a delay that ends within a control step splits it in two
  bool delays_differ;  // then each drone's own `early_steps` count
};

template <class S>
struct AppliedAction {
  Vec4<S> early;
  Vec4<S> late;
  S early_steps = 0.0;
};

/// What passes from stage to stage within a step.
template <class S>
struct Signals {
  State<S> estimate;
  RateCommand<S> rate_command;
  Vec4<S> rotor_commands = Vec4<S>::Zero();
};

/// One drone.
template <class S>
struct Carry {
  const Airframe<S>& airframe;
  const Drift<S>* drift;  // null if it knows its state
  State<S>& state;
  CascadeMemory<S>& cascade;
  Signals<S>& signals;
  ExtraCarry<S> extra;
};

template <class S>
void clip_action(const Vec4<S>& raw, Vec4<S>& action) {
  action = clamp_each(raw, 1.0);
}

template <class S>
void smooth_action(S weight, const Vec4<S>& action, Vec4<S>& smoothed) {
  smoothed = action * weight + smoothed * (1.0 - weight);
}

template <class S>
void estimate_state(const Drift<S>& drift, const State<S>& truth, State<S>& estimate) {
  estimate = drift.applied_to(truth);
}

template <class S>
void command_rates(const Autopilot<S>& autopilot, const Vec4<S>& action, RateCommand<S>& command) {
  command = autopilot.rate_command(action);
}

template <class S>
void command_velocity(const Autopilot<S>& autopilot, S duration, const Vec4<S>& action,
                      const State<S>& estimate, CascadeMemory<S>& memory, RateCommand<S>& command) {
  command = autopilot.follow(action, estimate, duration, memory);
}

template <class S>
void command_attitude(const Autopilot<S>& autopilot, const Vec4<S>& action,
                      const State<S>& estimate, RateCommand<S>& command) {
  command = autopilot.lean(action, estimate);
}

template <class S>
void command_wrench(const Autopilot<S>& autopilot, const Vec4<S>& action, Vec4<S>& rotors) {
  rotors = autopilot.mixed(autopilot.wrench_command(action));
}

template <class S>
void command_rotors(const Autopilot<S>& autopilot, const Vec4<S>& action, Vec4<S>& rotors) {
  rotors = autopilot.rotor_command(action);
}

template <class S>
void control_rates(const Autopilot<S>& autopilot, const RateCommand<S>& command,
                   const Vec3<S>& body_rates, Vec4<S>& rotors) {
  rotors = autopilot.rotor_speeds(command, body_rates);
}

/// Reads an action that will hold for `steps` physics steps.
template <class S, class Run>
void interpret(const Model<S>& model, const Vec4<S>& action, int steps, const Carry<S>& drone,
               Run& run) {
  Signals<S>& signals = drone.signals;
  switch (model.mode) {
    case ActionMode::kRates:
      return run(stage<command_rates<S>>, model.autopilot, action, signals.rate_command);
    case ActionMode::kWrench:
      return run(stage<command_wrench<S>>, model.autopilot, action, signals.rotor_commands);
    case ActionMode::kRotors:
      return run(stage<command_rotors<S>>, model.autopilot, action, signals.rotor_commands);
    case ActionMode::kVelocity:
    case ActionMode::kAttitude:
      if (drone.drift != nullptr) {
        run(stage<estimate_state<S>>, *drone.drift, drone.state, signals.estimate);
      } else {
        run.copy(drone.state, signals.estimate);
      }
      if (model.mode == ActionMode::kAttitude) {
        return run(stage<command_attitude<S>>, model.autopilot, action, signals.estimate,
                   signals.rate_command);
      }
      return run(stage<command_velocity<S>>, model.autopilot, model.constants.step * steps, action,
                 signals.estimate, drone.cascade, signals.rate_command);
  }
}

/// `meanwhile(i)` is called before physics step i, for work that is better spread out.
template <class S, class Run, class Meanwhile>
void advance(const Model<S>& model, const Carry<S>& drone, AppliedAction<S>& action,
             const Disturbance<S>& outside, Run& run, const Meanwhile& meanwhile) {
  Signals<S>& signals = drone.signals;
  for (int done = 0; done < model.physics_steps;) {
    const bool is_early = model.delays_differ || done < model.early_steps;
    int until = is_early ? model.early_steps : model.physics_steps;
    if (model.delays_differ) {
      run.copy(action.early_steps == S(done), action.late.data(), action.early.data(), 4);
      until = done + 1;
    }
    interpret(model, is_early ? action.early : action.late, until - done, drone, run);
    for (; done < until; ++done) {
      meanwhile(done);
      if (has_rate_loop(model.mode)) {
        run(stage<control_rates<S>>, model.autopilot, signals.rate_command, drone.state.body_rates,
            signals.rotor_commands);
      }
      if (drone.extra.model == nullptr) [[likely]] {
        run(stage<integrate<S>>, model.constants, drone.airframe, signals.rotor_commands, outside,
            drone.state);
      } else {
        integrate_fully(model.constants, drone.airframe, drone.extra, signals.rotor_commands,
                        outside, done == 0, drone.state, run);
      }
    }
  }
  run(stage<tidy<S>>, drone.state);
}

}  // namespace flybots
