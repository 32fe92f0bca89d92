#pragma once

#include "flybots/api/camera.hpp"
#include "flybots/lanes/math.hpp"

namespace flybots {

/// A camera's geometry. Its frame is right, down and forward, as the image's is.
struct Lens {
  explicit Lens(const Camera& of)
      : camera(of),
        half_width(std::tan(of.fov_deg / 2 * kDegree)),
        half_height(half_width * of.height / of.width),
        pixel(2 * half_width / of.width),
        cos_tilt(std::cos(of.tilt_deg * kDegree)),
        sin_tilt(std::sin(of.tilt_deg * kDegree)) {}

  template <class S>
  [[nodiscard]] Vec3<S> from_body(const Vec3<S>& v) const {
    return {-v.y(), sin_tilt * v.x() - cos_tilt * v.z(), cos_tilt * v.x() + sin_tilt * v.z()};
  }

  /// For a point in the camera's frame, however far.
  template <class S>
  [[nodiscard]] MaskOf<S> frames(const Vec3<S>& point) const {
    return abs(point.x()) < point.z() * half_width && abs(point.y()) < point.z() * half_height;
  }

  Camera camera;
  double half_width;  // these three are on the plane 1 m ahead
  double half_height;
  double pixel;
  double cos_tilt;
  double sin_tilt;
};

}  // namespace flybots
