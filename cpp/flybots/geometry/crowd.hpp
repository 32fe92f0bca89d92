// The drones of one world, as they are to each other.
#pragma once

#include <span>

#include "flybots/geometry/obstacle.hpp"
#include "flybots/physics/state.hpp"
#include "flybots/simd/real.hpp"

namespace flybots {

template <class S>
struct Rival {
  static constexpr Role kRole = Role::kStopGradient;

  Vec3<S> position;
  Vec3<S> velocity;
  S is_present;  // 0 once it has ended
};

/// The least distance between two points that fly straight, from one offset to another.
template <class S>
S closest_approach(const Vec3<S>& before, const Vec3<S>& after) {
  const Vec3<S> change = after - before;
  const S when = clamp(-before.dot(change) / max(change.squaredNorm(), 1e-20), 0.0, 1.0);
  return (before + change * when).norm();
}

struct Crowd {
  template <class Visit>
  void for_each_rival(const Visit& visit) const {
    for (std::size_t seat = 0; seat < seats.size(); ++seat) {
      if (seat != own_seat) visit(seats[seat]);
    }
  }

  [[nodiscard]] Obstacle<Real> body_of(const Rival<Real>& rival) const {
    return {rival.position, rival.is_present * radius, {1.0, 0.0}, Vec3<Real>::Zero(), 0.0, radius};
  }

  std::span<const Rival<Real>> seats;  // empty for a drone that flies alone
  std::size_t own_seat;
  double radius;  // m
};

/// Where they start: up to four abreast, in one row or two.
struct Grid {
  [[nodiscard]] int abreast() const { return seats <= 4 ? seats : (seats + 1) / 2; }
  /// From the middle of the front row to the furthest place, along either axis.
  [[nodiscard]] double reach() const { return (abreast() - 1) * spacing / 2; }

  /// From there: forward, left and up.
  [[nodiscard]] Vec3<Real> offset(Real place) const {
    const Real row = select(place >= Real(abreast()), Real(1.0), Real(0.0));
    return {row * -spacing, (place - row * abreast()) * spacing - reach(), Real(0.0)};
  }

  int seats;
  double spacing;  // m
};

}  // namespace flybots
