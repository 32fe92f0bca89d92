// The fitted forces that a vehicle's thrust coefficient and linear drag leave out.
#pragma once

#include <optional>

#include "flybots/api/residuals.hpp"
#include "flybots/physics/airflow.hpp"

namespace flybots {

template <class S>
class Aerodynamics {
 public:
  /// The logs measured the whole force, so what `flown` lacks of their vehicle is added here, and
  /// what its optional fields give is taken out.
  Aerodynamics(const FittedForce& fitted, const Vehicle& flown)
      : coefficients_(fitted.aerodynamics), top_speed_(fitted.top_speed), hubs_(hubs_of<S>(flown)) {
    if (flown.has_airflow()) flown_air_.emplace(flown);
    for (int axis = 0; axis < 3; ++axis) {
      coefficients_[axis][kLinearDrag] += flown.drag[axis] - fitted.drag[axis];
    }
    coefficients_[2][kThrust] += 4 * (fitted.thrust_coefficient - flown.thrust_coefficient);
  }

  /// In the body frame, as `airspeed` is. `rotor` is the RMS rotor speed. The terms come from
  /// rotor theory, so they hold up to twice the speed that was flown, and are gone at three times.
  [[nodiscard]] Vec3<S> force(Vec3<S> airspeed, S rotor, const State<S>& state) const {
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
    if (flown_air_) {
      result -=
          air_wrench(hubs_, *flown_air_, state.rotor_speeds, airspeed, state.body_rates).force;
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
  Hubs<S> hubs_;
  std::optional<AirCoefficients<S>> flown_air_;
};

}  // namespace flybots
