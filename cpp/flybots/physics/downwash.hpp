// The air that a drone blows down, as a round jet (Bauersfeld et al. 2024, with the constants of
// uzh-rpg/marl-racing).
#pragma once

#include <limits>

#include "flybots/api/vehicle.hpp"
#include "flybots/lanes/math.hpp"

namespace flybots {

class Jet {
 public:
  explicit Jet(const Vehicle& vehicle) {
    constexpr double kAirDensity = 1.204;  // kg/m^3
    constexpr double kUsualRotor = 0.425;  // of the least distance between two motors
    double least = std::numeric_limits<double>::max();
    for (int i = 0; i < 4; ++i) {
      for (int j = 0; j < i; ++j) {
        const double distance = (broadcast<double>(vehicle.rotor_positions[i]) -
                                 broadcast<double>(vehicle.rotor_positions[j]))
                                    .norm();
        least = std::min(least, distance);
        span_ = std::max(span_, distance);
      }
    }
    const double radius = vehicle.rotor_radius > 0 ? vehicle.rotor_radius : kUsualRotor * least;
    speed2_per_thrust_ = 1 / (8 * kAirDensity * kPi * square(radius));
  }

  /// Of the air through the rotors, m/s.
  template <class S>
  [[nodiscard]] S induced_speed(S thrust) const {
    return sqrt(thrust * speed2_per_thrust_);
  }

  /// The jet's speed over that one, at `offset` from a drone whose body z is `up`.
  template <class S>
  [[nodiscard]] S share_at(const Vec3<S>& offset, const Vec3<S>& up) const {
    const S below = -offset.dot(up);
    const S off_axis2 = (offset + up * below).squaredNorm();
    const S along = max(below, 0.0) * (1 / span_) + 5.817;
    const S width2 = square(along * (0.07668 * span_));
    const S share = 10.11 * square(width2) / (along * square(width2 + 0.414 * off_axis2));
    return select(below > 0.0, min(share, S(1.25)), S(0.0));
  }

 private:
  double span_ = 0;  // from motor to motor, diagonally, m
  double speed2_per_thrust_;
};

}  // namespace flybots
