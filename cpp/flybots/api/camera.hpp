#pragma once

#include <cstdint>

namespace flybots {

/// A pinhole at the centre of mass, with square pixels. It looks along body x, tilted up.
struct Camera {
  static constexpr int kMostPixels = 16'384;  // on a side

  int width = 64;
  int height = 64;
  double fov_deg = 90;  // across the width
  double tilt_deg = 30;
  double far = 50;  // m

  [[nodiscard]] bool is_valid() const {
    return width >= 1 && width <= kMostPixels && height >= 1 && height <= kMostPixels &&
           fov_deg >= 1 && fov_deg <= 170 && tilt_deg >= -180 && tilt_deg <= 180 && far > 0 &&
           far <= 1e6;
  }
};

/// What a pixel shows.
enum Label : std::uint8_t {
  kNothingSeen,
  kGroundSeen,
  kObstacleSeen,
  kDroneSeen,
  kNextGateSeen,
  kOtherGateSeen
};

/// Each is drone x row x column, from the top left. What is null is left out.
struct Images {
  float* depth = nullptr;  // m along the optical axis
  std::uint8_t* labels = nullptr;
};

}  // namespace flybots
