#pragma once

#include "flybots/api/camera.hpp"
#include "flybots/simd/math.hpp"
#include "flybots/simd/real.hpp"

namespace flybots {

/// A camera's geometry. Its frame is right, down and forward, as the image's is.
struct Lens {
  explicit Lens(const Camera& of)
      : axis(Real(std::cos(of.tilt_deg * kDegree)), Real(0.0),
             Real(std::sin(of.tilt_deg * kDegree))),
        camera(of),
        half_width(std::tan(of.fov_deg / 2 * kDegree)),
        half_height(half_width * of.height / of.width),
        pixel(2 * half_width / of.width) {}

  [[nodiscard]] Vec3<Real> from_body(const Vec3<Real>& v) const {
    return {-v.y(), axis.z() * v.x() - axis.x() * v.z(), axis.x() * v.x() + axis.z() * v.z()};
  }

  /// For a point in the camera's frame, however far.
  [[nodiscard]] Mask frames(const Vec3<Real>& point) const {
    return abs(point.x()) < point.z() * half_width && abs(point.y()) < point.z() * half_height;
  }

  Vec3<Real> axis;  // body frame
  Camera camera;
  double half_width;  // these three are on the plane 1 m ahead
  double half_height;
  double pixel;
};

}  // namespace flybots
