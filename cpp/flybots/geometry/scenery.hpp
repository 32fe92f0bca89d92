// What a block of drones can fly into: the ground, the frames of gates, and obstacles.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "flybots/api/track.hpp"
#include "flybots/geometry/obstacle.hpp"
#include "flybots/simd/real.hpp"

namespace flybots {

using Point = Eigen::Vector3d;
using Points = std::vector<Point>;

/// Visits the things that pass a test in any lane. Many are tested before the first branch, whose
/// misprediction then wastes less.
template <class Thing, class Test, class Visit>
void for_each_that(std::span<const Thing> things, const Test& test, const Visit& visit) {
  while (!things.empty()) {
    const std::size_t count = std::min<std::size_t>(things.size(), 32);
    std::uint32_t passed = 0;
    for (std::size_t i = 0; i < count; ++i) passed |= std::uint32_t{any(test(things[i]))} << i;
    for (; passed != 0; passed &= passed - 1) visit(things[std::countr_zero(passed)]);
    things = things.subspan(count);
  }
}

/// Which of `who` touch a thing, as spheres that fly a straight line and reach `swept` from its
/// start. Inlined, it would crowd the search for near things out of the registers.
template <class Thing, class S>
[[gnu::flatten, gnu::noinline]] MaskOf<S> sweeps_into(const Thing& thing, const Vec3<S>& from,
                                                      const Vec3<S>& to, double radius, S swept,
                                                      MaskOf<S> who) {
  const auto distance = [&](const Vec3<S>& point) { return distance_to(thing, point); };
  who = who && thing.is_solid() && distance(from) <= swept;
  return any(who) ? touches(distance, radius, from, to, who) : who;
}

template <class S>
struct SceneryOf {
  static constexpr double kNoGround = -1e30;

  struct Contact {
    MaskOf<S> frame;
    MaskOf<S> obstacle;
    MaskOf<S> ground;
  };

  /// For those of `who` that fly a straight line. The ground is touched by a drone's centre, and
  /// all else by its sphere. For a body within that, `confirm(thing, who)` says who really touch.
  template <class Confirm = std::nullptr_t>
  [[nodiscard]] Contact hits(const Vec3<S>& from, const Vec3<S>& to, double radius, MaskOf<S> who,
                             const Confirm& confirm = nullptr) const {
    const S swept = (to - from).norm() + radius;
    const auto hits_any = [&](auto things) {
      MaskOf<S> hit{};
      const auto is_near = [&](const auto& thing) {
        return who && may_be_within(thing, from, swept);
      };
      for_each_that(things, is_near, [&](const auto& thing) {
        MaskOf<S> touched = sweeps_into(thing, from, to, radius, swept, who);
        if constexpr (!std::is_null_pointer_v<Confirm>) touched = confirm(thing, touched);
        hit = hit || touched;
      });
      return hit;
    };
    return {hits_any(gates), hits_any(obstacles), to.z() < ground};
  }

  /// To the nearest thing.
  [[nodiscard]] S distance(const Vec3<S>& point) const {
    S least = point.z() - ground;
    for_each_thing([&](const auto& thing) {
      if (any((thing.centre - point).squaredNorm() < square(thing.reach + least)))
        least = select(thing.is_solid(), min(least, distance_to(thing, point)), least);
    });
    return max(least, 0.0);
  }

  /// How far a ray gets, in lengths of `direction`, up to `far`.
  [[nodiscard]] S raycast(const Vec3<S>& origin, const Vec3<S>& direction, S far) const {
    const S height = max(origin.z() - ground, 0.0);
    S reach = select(direction.z() < 0.0, min(height / max(-direction.z(), 1e-8), far), far);
    for_each_thing([&](const auto& thing) {
      reach = select(thing.is_solid(), ray_to(thing, origin, direction, reach), reach);
    });
    return reach;
  }

  template <class Visit>
  void for_each_thing(const Visit& visit) const {
    for (const Gate<S>& gate : gates) visit(gate);
    for (const Obstacle<S>& obstacle : obstacles) visit(obstacle);
  }

  double ground = kNoGround;  // its height, m
  std::span<const Gate<S>> gates = {};
  std::span<const Obstacle<S>> obstacles = {};
  /// Markings, which nothing hits. 0 or null for none.
  const Bounds* bounds = nullptr;
  double pad_radius = 0;
  double goal_radius = 0;
  S next_frame = -1.0;  // the `frame_index` of the gate to fly through
};

using Scenery = SceneryOf<Real>;

}  // namespace flybots
