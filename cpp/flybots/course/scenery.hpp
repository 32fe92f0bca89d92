// What a block of drones can fly into: the ground, and the frames of gates.
#pragma once

#include <span>

#include "flybots/course/gate.hpp"
#include "flybots/lanes/real.hpp"

namespace flybots {

struct Scenery {
  static constexpr double kNoGround = -1e30;

  struct Contact {
    Mask frame;
    Mask ground;
  };

  /// For those of `who` that fly a straight line. A frame is touched by a drone's sphere, and the
  /// ground by its centre.
  [[nodiscard]] Contact hits(const Vec3<Real>& from, const Vec3<Real>& to, double radius,
                             Mask who) const {
    Contact contact{Mask{}, to.z() < ground};
    for (const Gate<Real>& gate : gates) {
      contact.frame = contact.frame || hits_frame(gate, frame, radius, from, to, who);
    }
    return contact;
  }

  /// To the nearest thing.
  [[nodiscard]] Real distance(const Vec3<Real>& point) const {
    Real least = max(point.z() - ground, 0.0);
    for (const Gate<Real>& gate : gates) {
      least = select(gate.radius > 0.0, least,
                     min(least, distance_to_frame<Real>(gate, frame.width, frame.depth, point)));
    }
    return least;
  }

  /// How far a ray of unit length gets, up to `far`.
  [[nodiscard]] Real raycast(const Vec3<Real>& origin, const Vec3<Real>& direction,
                             Real far) const {
    const Real height = max(origin.z() - ground, 0.0);
    Real reach = select(direction.z() < 0.0, min(height / max(-direction.z(), 1e-8), far), far);
    for (const Gate<Real>& gate : gates) {
      reach = select(gate.radius > 0.0, reach, ray_to_frame(gate, frame, origin, direction, reach));
    }
    return reach;
  }

  double ground = kNoGround;  // its height, m
  std::span<const Gate<Real>> gates = {};
  Frame frame = {};
  /// Markings, which nothing hits. 0 for none.
  double pad_radius = 0;
  double goal_radius = 0;
};

}  // namespace flybots
