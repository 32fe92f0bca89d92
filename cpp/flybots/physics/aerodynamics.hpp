// The fitted forces that a vehicle's thrust coefficient and linear drag leave out.
#pragma once

#include "flybots/api/residuals.hpp"
#include "flybots/lanes/math.hpp"

namespace flybots {

template <class S>
class Aerodynamics {
 public:
  /// The logs measured the whole force, so what `flown` lacks of their vehicle is added here.
  Aerodynamics(const FittedForce& fitted, const Vehicle& flown)
      : coefficients_(fitted.aerodynamics), top_speed_(fitted.top_speed) {
    for (int axis = 0; axis < 3; ++axis) {
      coefficients_[axis][kLinearDrag] += flown.drag[axis] - fitted.drag[axis];
    }
    coefficients_[2][kThrust] += 4 * (fitted.thrust_coefficient - flown.thrust_coefficient);
  }

  /// In the body frame, as `airspeed` is. `rotor` is the RMS rotor speed. The terms come from
  /// rotor theory, so they hold up to twice the speed that was flown, and are gone at three times.
  [[nodiscard]] Vec3<S> force(Vec3<S> airspeed, S rotor) const {
    airspeed = clamp_each(airspeed, 3 * top_speed_);
    const S speed = airspeed.norm();
    const S edgewise = airspeed.template head<2>().norm();
    const S trust = clamp(3.0 - speed * (1 / top_speed_), 0.0, 1.0);
    Vec3<S> result;
    for (int axis = 0; axis < 3; ++axis) {
      const auto& c = coefficients_[axis];
      const S per_airspeed = c[kLinearDrag] + c[kRotorDrag] * rotor + c[kFrameDrag] * speed +
                             c[kInflowDrag] * airspeed.z();
      result[axis] = per_airspeed * airspeed[axis] + c[kThrust] * square(rotor) +
                     (c[kBladeLift] * edgewise + c[kTranslationalLift] * rotor) * edgewise;
    }
    return result * trust;
  }

 private:
  enum Term : std::uint8_t {
    kLinearDrag,
    kRotorDrag,
    kFrameDrag,
    kInflowDrag,
    kThrust,
    kBladeLift,
    kTranslationalLift
  };

  std::array<std::array<double, FittedForce::kTerms>, 3> coefficients_;
  double top_speed_;  // m/s
};

}  // namespace flybots
