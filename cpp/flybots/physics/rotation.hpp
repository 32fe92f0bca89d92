// Rotations map body to world.
#pragma once

#include "flybots/simd/math.hpp"

namespace flybots {

/// The rotation at some rates for a fixed time, from its series: the angle is off by angle^5 / 480.
/// Unit length to fourth order.
template <class S>
class SmallRotation {
 public:
  explicit SmallRotation(double time)
      : sine_{time / 2, time * time * time / 48},
        cosine_{time * time / 8, square(time * time) / 384} {}

  Quat<S> operator()(const Vec3<S>& rates) const {
    const S rate2 = rates.squaredNorm();
    const Vec3<S> axis = rates * (sine_[0] - rate2 * sine_[1]);
    return {1.0 - rate2 * (cosine_[0] - rate2 * cosine_[1]), axis.x(), axis.y(), axis.z()};
  }

 private:
  std::array<S, 2> sine_;  // the coefficients, of half the angle
  std::array<S, 2> cosine_;
};

/// By a rotation vector.
template <class S>
Quat<S> small_rotation(const Vec3<S>& turn) {
  return SmallRotation<S>(1)(turn);
}

/// sum + a x b, in the order that takes six fused operations.
template <class S>
Vec3<S> plus_cross(const Vec3<S>& sum, const Vec3<S>& a, const Vec3<S>& b) {
  return {sum.x() + a.y() * b.z() - a.z() * b.y(), sum.y() + a.z() * b.x() - a.x() * b.z(),
          sum.z() + a.x() * b.y() - a.y() * b.x()};
}

template <class S>
Quat<S> unit(const Quat<S>& q) {
  return Quat<S>(q.coeffs() * (1.0 / sqrt(q.squaredNorm())));
}

/// Yaw about z, then pitch about the new y, then roll about the new x, in radians.
template <class S>
Quat<S> from_euler(S roll, S pitch, S yaw) {
  constexpr double kHalfInTurns = 0.5 / kTurn;
  const S cr = cos_turns(roll * kHalfInTurns);
  const S sr = sin_turns(roll * kHalfInTurns);
  const S cp = cos_turns(pitch * kHalfInTurns);
  const S sp = sin_turns(pitch * kHalfInTurns);
  const S cy = cos_turns(yaw * kHalfInTurns);
  const S sy = sin_turns(yaw * kHalfInTurns);
  return {cy * cp * cr + sy * sp * sr, cy * cp * sr - sy * sp * cr, cy * sp * cr + sy * cp * sr,
          sy * cp * cr - cy * sp * sr};
}

/// Upright, with the nose along a direction as seen from above.
template <class S>
Quat<S> level_towards(const Vec3<S>& direction) {
  // Both (length + x, y) and (y, length - x) point along half the heading; one of them is long.
  const S x = direction.x();
  const S y = direction.y();
  const S sum = max(direction.template head<2>().norm() + abs(x), 1e-9);
  return unit(Quat<S>(select(x >= 0.0, sum, y), 0.0, 0.0, select(x >= 0.0, y, sum)));
}

/// The angle between body z and world z.
template <class S>
S tilt(const Quat<S>& q) {
  const S leaning = square(q.x()) + square(q.y());
  const S upright = square(q.w()) + square(q.z());
  return atan2(2.0 * sqrt(leaning * upright), upright - leaning);
}

/// A turn about the vertical.
template <class S>
struct Yaw {
  S cos;
  S sin;

  [[nodiscard]] Vec3<S> from_world(const Vec3<S>& v) const {
    return {cos * v.x() + sin * v.y(), cos * v.y() - sin * v.x(), v.z()};
  }
  [[nodiscard]] Vec3<S> to_world(const Vec3<S>& v) const {
    return {cos * v.x() - sin * v.y(), cos * v.y() + sin * v.x(), v.z()};
  }
};

/// Where the nose points, seen from above.
template <class S>
Yaw<S> heading_of(const Mat3<S>& rotation) {
  const S per_length = 1.0 / max(rotation.col(0).template head<2>().norm(), 1e-6);
  return {rotation(0, 0) * per_length, rotation(1, 0) * per_length};
}

/// How far to turn about world z, within +-pi, for the nose to point along `heading`.
template <class S>
S heading_error(const Quat<S>& q, S cos_heading, S sin_heading) {
  const S x = 0.5 - square(q.y()) - square(q.z());
  const S y = q.x() * q.y() + q.z() * q.w();
  return atan2(sin_heading * x - cos_heading * y, cos_heading * x + sin_heading * y);
}

template <class S>
S heading_error(const Quat<S>& q, S heading) {
  return heading_error(q, cos_turns(heading * (1 / kTurn)), sin_turns(heading * (1 / kTurn)));
}

}  // namespace flybots
