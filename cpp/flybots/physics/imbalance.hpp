// How a real drone is lopsided, which its controller does not know.
#pragma once

#include "flybots/physics/rotors.hpp"

namespace flybots {

template <class S>
struct Imbalance {
  static constexpr Role kRole = Role::kStopGradient;

  Vec4<S> rotor_thrust;    // factors
  Vec3<S> centre_of_mass;  // from where the vehicle has it, body frame, m
};

/// Corrects what four like rotors around the nominal centre of mass would do.
template <class S>
void unbalance(const Constants<S>& constants, const Airframe<S>& airframe,
               const Imbalance<S>& imbalance, Drive<S>& drive) {
  const Vec4<S> more =
      rotor_thrusts(airframe, drive.speeds).cwiseProduct(imbalance.rotor_thrust - four_of<S>(1.0));
  drive.thrust += more.sum();
  drive.torque += constants.levers * more;
  drive.torque.x() -= imbalance.centre_of_mass.y() * drive.thrust;
  drive.torque.y() += imbalance.centre_of_mass.x() * drive.thrust;
}
FLYBOTS_DIFFERENTIATE(unbalance);

}  // namespace flybots
