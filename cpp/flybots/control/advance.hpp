// One control step of flight, from the action to the next state. It is pure, and written once for
// flying and for differentiating.
#pragma once

#include "flybots/control/firmware.hpp"
#include "flybots/physics/full_step.hpp"
#include "flybots/physics/residuals.hpp"

namespace flybots {

/// How the actions act within a control step.
struct Schedule {
  ActionMode mode;
  int physics_steps;
  int early_steps = 0;         // a delay that ends within a control step splits it in two
  bool delays_differ = false;  // then each drone's own `early_steps` count
};

/// What every drone of a batch shares.
template <class S>
struct Model {
  Constants<S> constants;
  Autopilot<S> autopilot;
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
  Vec4<S> rotor_commands = four_of<S>(0.0);
  Midpoint<S> spun;
  Midpoint<S> travelling;  // that of the physics step before
};

/// One drone.
template <class S>
struct Carry {
  const Airframe<S>& airframe;
  const Drift<S>* drift;  // null if it knows its state
  State<S>& state;
  CascadeMemory<S>& cascade;
  Firmware<S> firmware;
  S gain;  // a factor on those of its controller
  Signals<S>& signals;
  ExtraCarry<S> extra;
};

template <class S>
void clip_action(Vec4<S>& action) {
  action = clamp_each(action, 1.0);
}
FLYBOTS_DIFFERENTIATE(clip_action);

template <class S>
void smooth_action(S weight, const Vec4<S>& action, Vec4<S>& smoothed) {
  smoothed = action * weight + smoothed * (1.0 - weight);
}
FLYBOTS_DIFFERENTIATE(smooth_action);

/// A force in the world frame acts by half its impulse before a step, and half after.
template <class S>
void push_drone(const Airframe<S>& airframe, S duration, const Vec3<S>& force, State<S>& state) {
  state.velocity += force * (airframe.inverse_mass * duration);
}
FLYBOTS_DIFFERENTIATE(push_drone);

template <class S>
void estimate_state(const Drift<S>& drift, const State<S>& truth, State<S>& estimate) {
  estimate = drift.applied_to(truth);
}
FLYBOTS_DIFFERENTIATE(estimate_state);

template <class S>
void command_rates(const Autopilot<S>& autopilot, const Vec4<S>& action, RateCommand<S>& command) {
  command = autopilot.rate_command(action);
}
FLYBOTS_DIFFERENTIATE(command_rates);

template <class S>
void command_velocity(const Autopilot<S>& autopilot, S duration, const Vec4<S>& action,
                      const State<S>& estimate, CascadeMemory<S>& memory, RateCommand<S>& command) {
  command = autopilot.follow(action, estimate, duration, memory);
}
FLYBOTS_DIFFERENTIATE(command_velocity);

template <class S>
void command_attitude(const Autopilot<S>& autopilot, const Vec4<S>& action,
                      const State<S>& estimate, RateCommand<S>& command) {
  command = autopilot.lean(action, estimate);
}
FLYBOTS_DIFFERENTIATE(command_attitude);

template <class S>
void command_wrench(const Autopilot<S>& autopilot, const Vec4<S>& action, Vec4<S>& rotors) {
  rotors = autopilot.mixed(autopilot.wrench_command(action));
}
FLYBOTS_DIFFERENTIATE(command_wrench);

template <class S>
void command_rotors(const Autopilot<S>& autopilot, const Vec4<S>& action, Vec4<S>& rotors) {
  rotors = autopilot.rotor_command(action);
}
FLYBOTS_DIFFERENTIATE(command_rotors);

template <class S>
void control_rates(const Autopilot<S>& autopilot, S gain, const RateCommand<S>& command,
                   const Vec3<S>& body_rates, Vec4<S>& rotors) {
  rotors = autopilot.rotor_speeds(command, body_rates, gain);
}
FLYBOTS_DIFFERENTIATE(control_rates);

/// Reads an action that will hold for `steps` physics steps.
template <class S, class Run>
void interpret(const Model<S>& model, ActionMode mode, const Vec4<S>& action, int steps,
               const Carry<S>& drone, Run& run) {
  Signals<S>& signals = drone.signals;
  switch (mode) {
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
      if (mode == ActionMode::kAttitude) {
        return run(stage<command_attitude<S>>, model.autopilot, action, signals.estimate,
                   signals.rate_command);
      }
      return run(stage<command_velocity<S>>, model.autopilot, model.constants.step * steps, action,
                 signals.estimate, drone.cascade, signals.rate_command);
  }
}

/// Flies physics steps `first` to `until`. `control(step)` sets the rotor commands of each.
///
/// Each step's `spin` waits on the last through a long chain of results, and `travel` is another
/// such chain. One step behind, it fills those waits, which takes a quarter off the time.
template <class S, class Run, class Control>
void integrate(const Constants<S>& constants, const Carry<S>& drone, const Disturbance<S>& outside,
               int first, int until, Run& run, const Control& control) {
  Signals<S>& signals = drone.signals;
  const auto turn = [&](int step) {
    control(step);
    run(stage<spin<S>>, constants, drone.airframe, signals.rotor_commands, outside, drone.state,
        signals.spun);
  };
  const auto follow = [&] {
    run(stage<travel<S>>, constants, drone.airframe, signals.travelling, outside, drone.state);
  };
  if (drone.firmware) {  // which may read the attitude, so that must not be a step behind
    for (int step = first; step < until; ++step) {
      turn(step);
      run(stage<travel<S>>, constants, drone.airframe, signals.spun, outside, drone.state);
    }
    return;
  }
  turn(first);
  for (int step = first + 1; step < until; ++step) {
    run.copy(signals.spun, signals.travelling);
    turn(step);
    follow();
  }
  run.copy(signals.spun, signals.travelling);
  follow();
}

/// `meanwhile()` is called before each physics step, for work that is better spread out.
template <bool IsIdeal = false, class S, class Run, class Meanwhile>
void advance(const Model<S>& model, Schedule schedule, const Carry<S>& drone,
             AppliedAction<S>& action, const Disturbance<S>& outside, Run& run,
             const Meanwhile& meanwhile) {
  Signals<S>& signals = drone.signals;
  const S arrival = schedule.delays_differ ? action.early_steps : S(schedule.early_steps);
  // Real controllers remember the command before, so a delay need not split their step.
  if (drone.firmware) schedule = {schedule.mode, schedule.physics_steps};
  const auto control = [&](int step) {
    meanwhile();
    // Even a call that is never made would keep the state out of registers.
    if (!IsIdeal && drone.firmware) {
      return drone.firmware.control(drone.gain, S(step + 1.0) - arrival, drone.state,
                                    signals.rotor_commands, run);
    }
    if (!has_rate_loop(schedule.mode)) return;
    run(stage<control_rates<S>>, model.autopilot, drone.gain, signals.rate_command,
        drone.state.body_rates, signals.rotor_commands);
  };
  for (int done = 0; done < schedule.physics_steps;) {
    const bool is_early = schedule.delays_differ || (schedule.early_steps > 0 && done == 0);
    int until = is_early ? schedule.early_steps : schedule.physics_steps;
    if (schedule.delays_differ) {
      run.copy(action.early_steps == S(done), action.late.data(), action.early.data(), 4);
      until = done + 1;
    }
    if (drone.firmware) {
      drone.firmware.receive(model.autopilot, action.late, run);
    } else {
      interpret(model, schedule.mode, is_early ? action.early : action.late, until - done, drone,
                run);
    }
    if (drone.extra.model == nullptr) {
      integrate(model.constants, drone, outside, done, until, run, control);
    } else {
      for (int step = done; step < until; ++step) {
        control(step);
        integrate_fully(model.constants, drone.airframe, drone.extra, signals.rotor_commands,
                        outside, step == 0, drone.state, run);
      }
    }
    done = until;
  }
  run(stage<tidy<S>>, drone.state);
}

}  // namespace flybots
