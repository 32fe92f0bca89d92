// Rotors with a lag of their own while slowing, and inertia.
#pragma once

#include "flybots/physics/extras.hpp"
#include "flybots/physics/rigid_body.hpp"

namespace flybots {

/// What the rotors do in still air, halfway through a physics step.
template <class S>
struct Drive {
  Vec4<S> speeds;
  S thrust;
  Vec3<S> torque;
  S momentum;  // their own, about body z
};

/// Takes `speeds` through one physics step.
template <class S>
void drive_rotors(const Constants<S>& constants, const ExtraConstants<S>& nominal,
                  const Airframe<S>& airframe, const Extras<S>& extras, const Vec4<S>& commands,
                  Vec4<S>& speeds, Drive<S>& drive) {
  const Vec4<S> before = speeds;
  const Vec4<S> decays = commands.binaryExpr(speeds, [&](const S& command, const S& speed) {
    return select(command < speed, extras.motor_decay_down, airframe.motor_decay);
  });
  drive.speeds = lag_rotors(commands, decays, speeds);
  const Vec4<S> thrusts = rotor_thrusts(airframe, drive.speeds);
  drive.thrust = thrusts.sum();
  drive.momentum = extras.rotor_inertia * nominal.spins.dot(drive.speeds);
  // The body loses just the momentum that the rotors gain.
  const S gained = extras.rotor_inertia * nominal.spins.dot(speeds - before);
  drive.torque = constants.levers * thrusts;
  drive.torque.z() -= gained * nominal.inverse_step;
}
FLYBOTS_DIFFERENTIATE(drive_rotors);

}  // namespace flybots
