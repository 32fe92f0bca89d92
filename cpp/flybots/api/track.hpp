#pragma once

#include <vector>

#include "flybots/api/vehicle.hpp"

namespace flybots {

/// A square gate in a frame or, with a radius, a frameless waypoint.
struct TrackGate {
  Triple position{};  // of the centre, m
  double yaw = 0;     // rad; the drone flies through along (-sin yaw, cos yaw, 0)
  double pitch = 0;   // rad by which that direction rises; only for a waypoint
  double size = 1.2;  // side of the opening, m
  double radius = 0;  // m; above 0 for a waypoint
};

/// A closed course. One with no gates stands for a new random course in every episode.
struct Track {
  Triple start{};
  std::vector<TrackGate> gates;
};

}  // namespace flybots
