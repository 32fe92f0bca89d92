// The air that a drone blows down, as a round jet (Bauersfeld et al. 2024, with the constants of
// uzh-rpg/marl-racing).
#pragma once

#include <limits>

#include "flybots/physics/rigid_body.hpp"

namespace flybots {

template <class S>
struct JetShape {
  static constexpr Role kRole = Role::kConstant;

  explicit JetShape(const Vehicle& vehicle) {
    constexpr double kAirDensity = 1.204;  // kg/m^3
    constexpr double kUsualRotor = 0.425;  // of the least distance between two motors
    double span = 0;                       // from motor to motor, diagonally, m
    double least = std::numeric_limits<double>::max();
    for (int i = 0; i < 4; ++i) {
      for (int j = 0; j < i; ++j) {
        const double distance = (broadcast<double>(vehicle.rotor_positions[i]) -
                                 broadcast<double>(vehicle.rotor_positions[j]))
                                    .norm();
        least = std::min(least, distance);
        span = std::max(span, distance);
      }
    }
    const double radius = vehicle.rotor_radius > 0 ? vehicle.rotor_radius : kUsualRotor * least;
    speed2_per_thrust = 1 / (8 * kAirDensity * kPi * square(radius));
    per_span = 1 / span;
    spreading = 0.07668 * span;
  }

  S speed2_per_thrust;
  S per_span;   // 1/m
  S spreading;  // m of half-width for each span along it
};

/// One drone's.
template <class S>
struct Jet {
  Vec3<S> origin;
  Vec3<S> up;
  S speed;  // of the air through the rotors, m/s
};

template <class S>
void find_jet(const JetShape<S>& shape, const Airframe<S>& airframe, const State<S>& state,
              Jet<S>& jet) {
  jet = {state.position, state.attitude.toRotationMatrix().col(2),
         sqrt(rotor_thrusts(airframe, state.rotor_speeds).sum() * shape.speed2_per_thrust)};
}
FLYBOTS_DIFFERENTIATE(find_jet);

/// Where `blows` is 1.
template <class S>
void add_downwash(const JetShape<S>& shape, S blows, const Jet<S>& jet, const Vec3<S>& position,
                  Vec3<S>& wind) {
  const Vec3<S> offset = position - jet.origin;
  const S below = -offset.dot(jet.up);
  const S off_axis2 = (offset + jet.up * below).squaredNorm();
  const S along = max(below, 0.0) * shape.per_span + 5.817;
  const S width2 = square(along * shape.spreading);
  const S share = 10.11 * square(width2) / (along * square(width2 + 0.414 * off_axis2));
  wind -= jet.up * select(blows > 0.0 && below > 0.0, jet.speed * min(share, S(1.25)), S(0.0));
}
FLYBOTS_DIFFERENTIATE(add_downwash);

template <class S>
void add_wind(const Vec3<S>& part, Vec3<S>& wind) {
  wind += part;
}
FLYBOTS_DIFFERENTIATE(add_wind);

}  // namespace flybots
