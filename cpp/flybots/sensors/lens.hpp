#pragma once

#include "flybots/api/camera.hpp"
#include "flybots/lanes/math.hpp"
#include "flybots/lanes/real.hpp"

namespace flybots {

/// From the body's frame to a camera's: right, down and forward, as the image's axes are.
template <class S>
struct Tilt {
  S cos;
  S sin;

  [[nodiscard]] Vec3<S> from_body(const Vec3<S>& v) const {
    return {-v.y(), sin * v.x() - cos * v.z(), cos * v.x() + sin * v.z()};
  }
};

/// A camera's geometry.
struct Lens {
  explicit Lens(const Camera& of)
      : tilt{std::cos(of.tilt_deg * kDegree), std::sin(of.tilt_deg * kDegree)},
        camera(of),
        half_width(std::tan(of.fov_deg / 2 * kDegree)),
        half_height(half_width * of.height / of.width),
        pixel(2 * half_width / of.width) {}

  /// For a point in the camera's frame, however far.
  [[nodiscard]] Mask frames(const Vec3<Real>& point) const {
    return abs(point.x()) < point.z() * half_width && abs(point.y()) < point.z() * half_height;
  }

  Tilt<Real> tilt;
  Camera camera;
  double half_width;  // these three are on the plane 1 m ahead
  double half_height;
  double pixel;
};

}  // namespace flybots
