// What a racing drone's camera gives, as pure functions.
#pragma once

#include "flybots/course/gate.hpp"
#include "flybots/physics/state.hpp"
#include "flybots/sensors/lens.hpp"

namespace flybots {

inline constexpr int kCorners = 4;

/// What is settled about one step's detections.
template <class S>
struct Detector {
  static constexpr Role kRole = Role::kHeld;

  Tilt<S> tilt;
  S half_width;  // of the image, 1 m ahead
  S fills;       // 1 or 0, as are the next
  Vec4<S> seen;
  Eigen::Matrix<S, 2, kCorners> noise;
};

/// The corners in the image, and which of them are seen.
template <class S>
auto see_detections(const Detector<S>& detector, const Gate<S>& gate, const State<S>& state) {
  const auto corners = corners_in_body<S>(gate, state.position, state.attitude.toRotationMatrix());
  const Vec4<S>& seen = detector.seen;
  Eigen::Matrix<S, kCorners, 2> image;
  for (int i = 0; i < kCorners; ++i) {
    const Vec3<S> point = detector.tilt.from_body(corners.col(i));
    const S scale = 1.0 / max(point.z() * detector.half_width, 1e-9);
    for (int axis = 0; axis < 2; ++axis) {
      image(i, axis) = select(seen[i] > 0.0, point[axis] * scale + detector.noise(axis, i), S(0.0));
    }
  }
  const S count = seen.sum();
  const S per_count = 1.0 / max(count, 1.0);
  Eigen::Matrix<S, kCorners, 2> filled;
  for (int axis = 0; axis < 2; ++axis) {
    const S sum = image.col(axis).sum();
    for (int i = 0; i < kCorners; ++i) {
      const S opposite = image((i + 2) % kCorners, axis);
      const S guess = select(count == 3.0, sum - 2.0 * opposite, sum * per_count);
      filled(i, axis) = select(seen[i] < detector.fills, guess, image(i, axis));
    }
  }
  return in_a_row(filled, seen);
}

/// What one number of a mask shows, taken as one flat thing.
template <class S>
struct Patch {
  static constexpr Role kRole = Role::kHeld;

  Tilt<S> tilt;
  Vec3<S> point;  // world frame
  S share_at_one_metre;
  S per_right;  // what the share gains as the patch moves over the plane 1 m ahead
  S per_down;
};

/// Pixels are lit or not, and so have no slope. This stands in for them on a tape: up to a
/// constant, it is how the share changes as the patch moves and grows in the image.
template <class S>
void follow_patch(const Patch<S>& patch, const State<S>& state, S& share) {
  const Vec3<S> seen =
      patch.tilt.from_body(state.attitude.conjugate() * (patch.point - state.position));
  const S nearness = 1.0 / max(seen.z(), 0.05);
  share = nearness * (patch.share_at_one_metre * nearness + patch.per_right * seen.x() +
                      patch.per_down * seen.y());
}

}  // namespace flybots
