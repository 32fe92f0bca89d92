#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "flybots/api/vehicle.hpp"

namespace flybots {

/// An opening in a frame or, with a radius, a frameless waypoint. Lengths are in m.
struct TrackGate {
  Triple position{};  // of the centre
  double yaw = 0;     // rad; the drone flies through along (-sin yaw, cos yaw, 0)
  double pitch = 0;   // rad by which that direction rises
  double roll = 0;    // rad about that direction
  double width = 1.2;
  double height = 1.2;
  double radius = 0;  // above 0 for a waypoint
  bool is_round = false;
  std::optional<double> frame_width = {};  // in place of the option
  std::optional<int> frame_index = {};     // of an earlier gate whose frame this is
  double stand = 0;                        // the width of a square post under the frame
};

enum class ObstacleShape : std::uint8_t { kCylinder, kBox, kSphere };
inline constexpr std::array<std::string_view, 3> kObstacleShapeNames{"cylinder", "box", "sphere"};

/// It stands upright.
struct TrackObstacle {
  ObstacleShape shape = ObstacleShape::kBox;
  Triple position{};  // of the centre, m
  double yaw = 0;     // rad
  Triple half_extent{};
};

/// The lowest and the highest corner, m.
using Bounds = std::array<Triple, 2>;

/// A closed course. One with no gates stands for a new random course in every episode.
struct Track {
  Triple start{};
  std::vector<TrackGate> gates;
  std::vector<TrackObstacle> obstacles = {};
  std::optional<Bounds> bounds = {};
  std::optional<double> start_yaw = {};  // rad from x towards y; if none, towards the first gate
};

/// A gate's geometry, in the world frame.
struct GateShape {
  std::array<Triple, 3> axes;     // right, the way through, and up
  std::array<Triple, 4> corners;  // of the opening, in the order in which a racer observes them
};

GateShape shape_of(const TrackGate& gate);

/// How far from a gate's centre a drone of this radius may pass, m.
double clearance_in(const TrackGate& gate, double drone_radius);

/// The post under a gate that has a `stand`, with bars of this width unless it has its own.
TrackObstacle stand_of(const TrackGate& gate, double frame_width);

/// From each point to a gate's frame, with bars of this size unless it has its own.
void measure_distances(const TrackGate& gate, double frame_width, double frame_depth,
                       std::span<const Triple> points, double* distances);
/// The same for an obstacle, inside which they are negative.
void measure_distances(const TrackObstacle& obstacle, std::span<const Triple> points,
                       double* distances);

}  // namespace flybots
