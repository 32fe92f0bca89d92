// The physics step of a vehicle with optional fields: the parts of `spin` and `travel`, with those
// fields' stages between them.
#pragma once

#include <optional>

#include "flybots/physics/airflow.hpp"
#include "flybots/physics/battery.hpp"
#include "flybots/physics/floor.hpp"
#include "flybots/physics/imbalance.hpp"

namespace flybots {

/// What every drone of a batch shares.
template <class S>
struct ExtraModel {
  ExtraConstants<S> constants;
  bool has_ground_effect;
  bool has_mixer;
  std::optional<Floor<S>> floor = {};
};

/// What passes from stage to stage within a control step.
template <class S>
struct ExtraSignals {
  Vec4<S> allowed;
  Drive<S> drive;
  Motion<S> motion;
  Wrench<S> air;  // and the ground's effect
};

/// One drone.
template <class S>
struct ExtraCarry {
  const ExtraModel<S>* model;  // null for a vehicle with no such field
  const Extras<S>& extras;
  Cell<S>* cell;                  // null with no battery
  const Imbalance<S>* imbalance;  // null with none
  bool is_exact;  // if not, the floor's push has a stop-gradient, which shows what lifts off
  ExtraSignals<S>& signals;
};

/// Finds the midpoint of a physics step. `air` is only a guess here: one that is a step old leaves
/// an error of second order. The body rates are left without it, for `leave_midpoint`.
template <class S>
void reach_midpoint(const Constants<S>& constants, const Airframe<S>& airframe,
                    const Drive<S>& drive, const Wrench<S>& air, const Disturbance<S>& outside,
                    State<S>& state, Motion<S>& mid) {
  mid.body_rates = advance_rates<S>(constants, airframe,
                                    drive.torque + outside.wrench.torque + air.torque, state);
  state.body_rates -= (airframe.half_twist * S(2.0)).cwiseProduct(air.torque);
  mid.rotation = advance_attitude(constants, mid.body_rates, state).toRotationMatrix();
  Vec3<S> force = outside.wrench.force + air.force;
  force.z() += drive.thrust;
  // The linear drag is taken implicitly.
  mid.airspeed =
      (falling_airspeed(constants, mid.rotation, outside.wind, state) + force * airframe.half_kick)
          .cwiseProduct(airframe.drag_decay);
  mid.height = state.position.z() + state.remainder.z() + state.velocity.z() * constants.half_step;
}
FLYBOTS_DIFFERENTIATE(reach_midpoint);

/// Ends the step, with `air` as it is at the midpoint.
template <class S>
void leave_midpoint(const Constants<S>& constants, const Airframe<S>& airframe,
                    const Drive<S>& drive, const Wrench<S>& air, const Disturbance<S>& outside,
                    const Motion<S>& mid, State<S>& state) {
  state.body_rates += (airframe.half_twist * S(2.0)).cwiseProduct(air.torque);
  const Vec3<S> force =
      body_force<S>(airframe, drive.thrust, mid.airspeed, outside.wrench.force + air.force);
  advance_position<S>(constants, mid.rotation, force * airframe.half_kick, state);
}
FLYBOTS_DIFFERENTIATE(leave_midpoint);

/// `is_first` in its control step, which thus depends on no earlier one's signals.
template <class S, class Run>
void integrate_fully(const Constants<S>& constants, const Airframe<S>& airframe,
                     const ExtraCarry<S>& drone, const Vec4<S>& rotor_commands,
                     const Disturbance<S>& outside, bool is_first, State<S>& state, Run& run) {
  const ExtraConstants<S>& nominal = drone.model->constants;
  ExtraSignals<S>& signals = drone.signals;
  if (drone.cell == nullptr) {
    run.copy(rotor_commands, signals.allowed);
  } else if (drone.model->has_mixer) {
    run(stage<shrink_commands<S>>, nominal, *drone.cell, rotor_commands, signals.allowed);
  } else {
    run(stage<clip_commands<S>>, nominal, *drone.cell, rotor_commands, signals.allowed);
  }
  run(stage<drive_rotors<S>>, constants, nominal, airframe, drone.extras, signals.allowed,
      state.rotor_speeds, signals.drive);
  if (drone.imbalance != nullptr)
    run(stage<unbalance<S>>, constants, airframe, *drone.imbalance, signals.drive);
  if (drone.cell != nullptr) {
    run(stage<draw_power<S>>, constants, nominal, airframe, drone.extras, signals.drive,
        state.rotor_speeds, *drone.cell);
  }

  const auto feel = [&] {
    run(stage<feel_air<S>>, nominal, drone.extras, signals.drive, signals.motion, signals.air);
    if (!drone.model->has_ground_effect) return;
    run(stage<add_ground_effect<S>>, nominal, airframe, drone.extras, signals.drive, signals.motion,
        signals.air);
  };
  if (is_first) {
    run(stage<take_motion<S>>, outside, state, signals.motion);
    feel();
  }
  run(stage<reach_midpoint<S>>, constants, airframe, signals.drive, signals.air, outside, state,
      signals.motion);
  feel();
  run(stage<leave_midpoint<S>>, constants, airframe, signals.drive, signals.air, outside,
      signals.motion, state);
  if (!drone.model->floor) return;
  if (Run::kIsTaped && !drone.is_exact) return rest_on_floor(constants, *drone.model->floor, state);
  run(stage<rest_on_floor<S>>, constants, *drone.model->floor, state);
}

}  // namespace flybots
