// Where straight lines meet simple solids.
#pragma once

#include "flybots/simd/math.hpp"

namespace flybots {

/// The part of a ray that is inside a convex solid, as distances along it. Empty if it leaves
/// before it enters.
template <class S>
struct Stretch {
  S enters;
  S leaves;

  [[nodiscard]] Stretch within(const Stretch& other) const {
    return {max(enters, other.enters), min(leaves, other.leaves)};
  }
  [[nodiscard]] S entry_or(S miss) const { return select(enters <= leaves, enters, miss); }
};

template <class S>
Stretch<S> select(MaskOf<S> mask, const Stretch<S>& yes, const Stretch<S>& no) {
  return {select(mask, yes.enters, no.enters), select(mask, yes.leaves, no.leaves)};
}

/// Between the planes at +-`half`, along one axis.
template <class S>
Stretch<S> in_slab(S origin, S direction, S half) {
  const S inverse = 1.0 / select(abs(direction) > 1e-12, direction, S(1e-12));
  return {-origin * inverse - half * abs(inverse), -origin * inverse + half * abs(inverse)};
}

/// Within `radius` of the origin: a ball in three dimensions, and an endless tube in two.
template <class S, int N>
Stretch<S> in_ball(const Eigen::Matrix<S, N, 1>& origin, const Eigen::Matrix<S, N, 1>& direction,
                   S radius) {
  const S length2 = max(direction.squaredNorm(), 1e-20);
  const S closest = -origin.dot(direction) / length2;
  const S slack = square(radius) - (origin + direction * closest).squaredNorm();
  const S half = select(slack >= 0.0, sqrt(max(slack, 0.0) / length2), S(-1.0));
  return {closest - half, closest + half};
}

/// Which of `who`, as spheres moving from `from` to `to`, touch a thing. Each strides on by its
/// own gap to the thing, in which it can touch nothing. The shortest stride can miss only a graze
/// shallower than 0.01% of the radius.
template <class S, class Distance>
MaskOf<S> touches(const Distance& distance, double radius, const Vec3<S>& from, const Vec3<S>& to,
                  MaskOf<S> who) {
  const Vec3<S> path = to - from;
  const S per_length = 1.0 / max(path.norm(), 1e-9);
  const S shortest = max(0.028 * radius * per_length, 1e-4);
  MaskOf<S> touched{};
  for (S done = 0.0; any(who);) {
    const S gap = (distance(Vec3<S>(from + path * done)) - radius) * per_length;
    touched = touched || (who && gap <= 0.0);
    who = who && gap > 0.0 && gap <= 1.0 - done;
    done = min(done + max(gap, shortest), 1.0);
  }
  return touched;
}

}  // namespace flybots
