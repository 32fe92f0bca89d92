// The forces that go by a drone's motion through the air, and by its height.
#pragma once

#include "flybots/physics/rotors.hpp"

namespace flybots {

/// Rotor drag, translational lift and quadratic drag. All is in the body frame, and `airspeed` is
/// that of the centre of mass.
template <class S>
Wrench<S> air_wrench(const Hubs<S>& hubs, const AirCoefficients<S>& air,
                     const Vec4<S>& rotor_speeds, const Vec3<S>& airspeed,
                     const Vec3<S>& body_rates) {
  Wrench<S> wrench;
  wrench.force = air.frame_drag.cwiseProduct(airspeed) * -min(airspeed.norm(), air.top_airspeed);
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    const Vec3<S> local = plus_cross(airspeed, body_rates, hubs[i]);
    const S edgewise = rotor_speeds[i] * air.edgewise_drag;
    const Vec3<S> drag(edgewise * local.x(), edgewise * local.y(),
                       rotor_speeds[i] * air.axial_drag * local.z() -
                           air.lift * local.template head<2>().squaredNorm());
    wrench.force -= drag;
    wrench.torque = plus_cross(wrench.torque, drag, hubs[i]);
  }
  return wrench;
}

/// A drone at one instant, as the air and the ground meet it.
template <class S>
struct Motion {
  Mat3<S> rotation;
  Vec3<S> airspeed;  // body frame
  Vec3<S> body_rates;
  S height;
};

template <class S>
void take_motion(const Disturbance<S>& outside, const State<S>& state, Motion<S>& motion) {
  motion.rotation = state.attitude.toRotationMatrix();
  motion.airspeed = motion.rotation.transpose() * (state.velocity - outside.wind);
  motion.body_rates = state.body_rates;
  motion.height = state.position.z() + state.remainder.z();
}
FLYBOTS_DIFFERENTIATE(take_motion);

/// With the rotors' gyroscopic torque. One copy for all callers is as fast, and compiles sooner.
template <class S>
[[gnu::flatten, gnu::noinline]] void feel_air(const ExtraConstants<S>& nominal,
                                              const Extras<S>& extras, const Drive<S>& drive,
                                              const Motion<S>& motion, Wrench<S>& wrench) {
  wrench = air_wrench(nominal.hubs, extras.air, drive.speeds, motion.airspeed, motion.body_rates);
  wrench.torque.x() -= motion.body_rates.y() * drive.momentum;
  wrench.torque.y() += motion.body_rates.x() * drive.momentum;
}
FLYBOTS_DIFFERENTIATE(feel_air);

/// By each hub's own height (Cheeseman and Bennett). The added thrust takes no more power, and so
/// has no torque about its axis.
template <class S>
void add_ground_effect(const ExtraConstants<S>& nominal, const Airframe<S>& airframe,
                       const Extras<S>& extras, const Drive<S>& drive, const Motion<S>& motion,
                       Wrench<S>& wrench) {
  const Vec3<S> up = motion.rotation.row(2);
  const S centre = motion.height - nominal.ground;
  const S quarter2 = square(0.25 * extras.rotor_radius);
  const S strength = airframe.thrust_coefficient * quarter2;
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    const Vec3<S>& hub = nominal.hubs[i];
    const S height = max(centre + up.x() * hub.x() + up.y() * hub.y() + up.z() * hub.z(),
                         0.5 * extras.rotor_radius);
    const S more = square(drive.speeds[i]) * strength / (square(height) - quarter2);
    wrench.force.z() += more;
    wrench.torque.x() += hub.y() * more;
    wrench.torque.y() -= hub.x() * more;
  }
}
FLYBOTS_DIFFERENTIATE(add_ground_effect);

}  // namespace flybots
