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
  Vec4<S> early;  // only with a delay
  Vec4<S> late;
  S early_steps = 0.0;
};

/// What passes from stage to stage within a step.
template <class S>
struct Signals {
  AppliedAction<S> action;
  Disturbance<S> outside;
  S gain;  // a factor on those of its controller
  RateCommand<S> rate_command;
  Vec4<S> rotor_commands;
  Midpoint<S> spun;
  typename Mixer<S>::Loads loads;  // these two pass between the halves of a stage
  Quat<S> mid_attitude;
};

/// One drone.
template <class S>
struct Carry {
  const Airframe<S>& airframe;
  const Drift<S>* drift;  // null if it knows its state
  State<S>& state;
  CascadeMemory<S>& cascade;
  Firmware<S> firmware;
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
  rotors = autopilot.mixer().rotor_speeds(autopilot.loads(command, body_rates, gain));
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
      break;
  }
  State<S> estimate;
  [[maybe_unused]] const auto scope = run.watch_locals(estimate);
  if (drone.drift != nullptr) {
    run(stage<estimate_state<S>>, *drone.drift, drone.state, estimate);
  } else {
    run.copy(drone.state, estimate);
  }
  if (mode == ActionMode::kAttitude)
    return run(stage<command_attitude<S>>, model.autopilot, action, estimate, signals.rate_command);
  run(stage<command_velocity<S>>, model.autopilot, model.constants.step * steps, action, estimate,
      drone.cascade, signals.rate_command);
}

/// Flies `count` drones of one batch, of which `drone_at(i)` gives the `Carry`. `meanwhile()` is
/// called before each stage, for work that is better spread out.
///
/// Each stage waits on the one before through a long chain of results. So it runs for all the
/// drones before the next does, and the CPU overlaps their chains. For the same reason `travel`, on
/// which the ideal rate loop does not wait, is one step behind that.
template <class S, class DroneAt, class Run, class Meanwhile>
void advance(const Model<S>& model, Schedule schedule, int count, const DroneAt& drone_at, Run& run,
             const Meanwhile& meanwhile) {
  const Carry<S> first = drone_at(0);
  const auto each = [&](const auto& work) {
    if constexpr (Run::kIsTaped) return work(first, first.signals);  // it takes one at a time
    meanwhile();
    int i = 0;
    do {  // there is always one
      const Carry<S> drone = drone_at(i);
      work(drone, drone.signals);
    } while (++i < count);
  };
  const Constants<S>& constants = model.constants;
  const bool has_firmware = static_cast<bool>(first.firmware);
  const bool has_extras = first.extra.model != nullptr;
  // Real controllers remember the command before, so a delay need not split their step.
  const Schedule split = has_firmware ? Schedule{schedule.mode, schedule.physics_steps} : schedule;

  const auto receive = [&](int done, int until, bool is_early) {
    each([&](const Carry<S>& drone, Signals<S>& signals) {
      AppliedAction<S>& action = signals.action;
      if (has_firmware) return drone.firmware.receive(model.autopilot, action.late, run);
      if (split.delays_differ)
        run.copy(action.early_steps == S(done), action.late.data(), action.early.data(), 4);
      interpret(model, split.mode, is_early ? action.early : action.late, until - done, drone, run);
    });
  };
  // The CPU overlaps half-stages better still, but on a tape each would cost an entry.
  const auto control_ideally = [&] {
    each([&](const Carry<S>& drone, Signals<S>& signals) {
      const Vec3<S>& rates = drone.state.body_rates;
      if constexpr (Run::kIsTaped) {
        run(stage<control_rates<S>>, model.autopilot, signals.gain, signals.rate_command, rates,
            signals.rotor_commands);
      } else {
        signals.loads = model.autopilot.loads(signals.rate_command, rates, signals.gain);
      }
    });
    if (Run::kIsTaped) return;
    each([&](const Carry<S>& /*drone*/, Signals<S>& signals) {
      signals.rotor_commands = model.autopilot.mixer().rotor_speeds(signals.loads);
    });
  };
  const auto catch_up = [&] {
    each([&](const Carry<S>& drone, Signals<S>& signals) {
      if constexpr (Run::kIsTaped) {
        run(stage<travel<S>>, constants, drone.airframe, signals.spun, signals.outside,
            drone.state);
      } else {
        signals.mid_attitude = advance_attitude(constants, signals.spun.body_rates, drone.state);
      }
    });
    if (Run::kIsTaped) return;
    each([&](const Carry<S>& drone, Signals<S>& signals) {
      translate(constants, drone.airframe, signals.mid_attitude, signals.spun.thrust,
                signals.outside, drone.state);
    });
  };
  const auto turn = [&](const Carry<S>& drone, Signals<S>& signals) {
    run(stage<spin<S>>, constants, drone.airframe, signals.rotor_commands, signals.outside,
        drone.state, signals.spun);
  };

  for (int done = 0; done < split.physics_steps;) {
    const bool is_early = split.delays_differ || (split.early_steps > 0 && done == 0);
    int until = is_early ? split.early_steps : split.physics_steps;
    if (split.delays_differ) until = done + 1;
    receive(done, until, is_early);
    for (int step = done;; ++step) {
      if (step < until && !has_firmware && has_rate_loop(split.mode)) control_ideally();
      if (step > done && !has_extras) catch_up();
      if (step == until) break;
      if (has_firmware) {
        each([&](const Carry<S>& drone, Signals<S>& signals) {
          const S arrival =
              schedule.delays_differ ? signals.action.early_steps : S(schedule.early_steps);
          drone.firmware.control(signals.gain, S(step + 1.0) - arrival, drone.state,
                                 signals.rotor_commands, run);
        });
      }
      if (!has_extras) {
        each(turn);
        continue;
      }
      each([&](const Carry<S>& drone, Signals<S>& signals) {
        meanwhile();
        integrate_fully(constants, drone.airframe, drone.extra, signals.rotor_commands,
                        signals.outside, step == 0, drone.state, run);
      });
    }
    done = until;
  }
  each([&](const Carry<S>& drone, Signals<S>& /*signals*/) { run(stage<tidy<S>>, drone.state); });
}

}  // namespace flybots
