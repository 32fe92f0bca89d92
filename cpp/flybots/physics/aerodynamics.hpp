// The fitted forces that a vehicle's thrust coefficient and linear drag leave out.
#pragma once

#include "flybots/api/residuals.hpp"
#include "flybots/physics/airflow.hpp"

namespace flybots {

template <class S>
struct Aerodynamics {
  static constexpr Role kRole = Role::kConstant;

  enum Term : std::uint8_t {
    kLinearDrag,
    kRotorDrag,
    kFrameDrag,
    kInflowDrag,
    kThrust,
    kBladeLift,
    kTranslationalLift
  };

  /// The logs measured the whole force, so what `flown` lacks of their vehicle is added here, and
  /// what its optional fields give is taken out.
  Aerodynamics(const FittedForce& fitted, const Vehicle& flown)
      : top_speed(fitted.top_speed),
        hubs(hubs_of<S>(flown)),
        flown_air(flown),
        has_airflow(flown.has_airflow() ? 1.0 : 0.0) {
    auto exact = fitted.aerodynamics;
    exact[2][kThrust] += 4 * (fitted.thrust_coefficient - flown.thrust_coefficient);
    for (int axis = 0; axis < 3; ++axis) {
      exact[axis][kLinearDrag] += flown.drag[axis] - fitted.drag[axis];
      std::ranges::copy(exact[axis], coefficients[axis].begin());
    }
  }

  std::array<std::array<S, FittedForce::kTerms>, 3> coefficients;
  S top_speed;  // m/s
  Hubs<S> hubs;
  AirCoefficients<S> flown_air;
  S has_airflow;
};

/// The airspeed in the body frame, and then the RMS rotor speed.
template <class S>
void find_airflow(const Vec3<S>& wind, const State<S>& state, Vec4<S>& airflow) {
  airflow.template head<3>() = state.attitude.conjugate() * (state.velocity - wind);
  airflow[3] = 0.5 * state.rotor_speeds.norm();
}
FLYBOTS_DIFFERENTIATE(find_airflow);

/// In the body frame. The terms come from rotor theory, so they hold up to twice the speed that was
/// flown, and are gone at three times.
template <class S>
void add_aerodynamics(const Aerodynamics<S>& model, const Vec4<S>& airflow, const State<S>& state,
                      Vec3<S>& force) {
  using Model = Aerodynamics<S>;
  const Vec3<S> airspeed = clamp_each<S, 3>(airflow.template head<3>(), 3.0 * model.top_speed);
  const S rotor = airflow[3];
  const S speed = airspeed.norm();
  const S edgewise = airspeed.template head<2>().norm();
  Vec3<S> result;
  for (int axis = 0; axis < 3; ++axis) {
    const auto& c = model.coefficients[axis];
    const S per_airspeed = c[Model::kLinearDrag] + c[Model::kRotorDrag] * rotor +
                           c[Model::kFrameDrag] * speed + c[Model::kInflowDrag] * airspeed.z();
    result[axis] =
        per_airspeed * airspeed[axis] + c[Model::kThrust] * square(rotor) +
        (c[Model::kBladeLift] * edgewise + c[Model::kTranslationalLift] * rotor) * edgewise;
  }
  if (any(model.has_airflow > 0.0)) {
    result -=
        air_wrench(model.hubs, model.flown_air, state.rotor_speeds, airspeed, state.body_rates)
            .force;
  }
  force += result * clamp(3.0 - speed / model.top_speed, 0.0, 1.0);
}
FLYBOTS_DIFFERENTIATE(add_aerodynamics);

}  // namespace flybots
