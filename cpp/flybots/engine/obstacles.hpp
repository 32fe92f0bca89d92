// The obstacles of a task that has no course. It keeps no memory while there are none.
#pragma once

#include "flybots/engine/settings.hpp"
#include "flybots/geometry/body.hpp"
#include "flybots/geometry/course.hpp"

namespace flybots {

class Obstacles {
 public:
  Obstacles(const Settings& settings, Storage& storage)
      : settings_(settings),
        placement_(
            settings.obstacles.size(), {false, settings.obstacle_jitter != Triple{}, false}, "",
            [&settings](std::size_t /*block*/, const auto& key, Real index,
                        Obstacle<Real>& obstacle) {
              jitter_obstacle(key, 0, index, settings.obstacle_jitter, obstacle);
            },
            storage) {
    std::ranges::transform(settings.obstacles, placement_.planned(0).begin(), make_obstacle<Real>);
    placement_.bound(
        [&](std::size_t /*index*/) { return broadcast<double>(settings.obstacle_jitter).norm(); });
    margins_.drone_radius = settings.vehicle.radius;
    margins_.softness = kSoftness;
  }

  explicit operator bool() const { return !settings_.obstacles.empty(); }
  std::span<const Obstacle<Real>> operator[](std::size_t block) const {
    return placement_.actual(block);
  }

  [[gnu::noinline]] void restart(std::size_t block, Mask who, const EpisodeKey<Real>& world) {
    placement_.restart(block, who, world);
  }

  [[nodiscard, gnu::noinline]] Mask are_hit(std::size_t block, const Transition& step) const {
    const Vehicle& vehicle = settings_.vehicle;
    const auto near = placement_.near(
        block, Pose::kActual,
        {step.from, step.after.position, reach_of(vehicle.radius, vehicle.body), step.live});
    return hits_of(vehicle.radius, vehicle.body, {.obstacles = near}, step.from, step.after,
                   step.live)
        .obstacle;
  }

  /// The race's barrier, which at a touch costs 5 for each step.
  [[gnu::noinline]] void add_cost(std::size_t block, const Transition& step,
                                  CostWriter cost) const {
    const State<Real>& state = step.after;
    const Nearest<Real> here{{state.position, state.velocity / max(state.velocity.norm(), 1.0)},
                             1.0,
                             Vec3<Real>::Zero()};
    const Real reach = margins_.drone_radius + 7 * kSoftness;
    const auto near =
        placement_.near(block, Pose::kActual, {state.position, state.position, reach, !Mask{}});
    for (const Obstacle<Real>& obstacle : near) {
      const Mask counts = distance_to(obstacle, state.position) < reach;
      if (!any(counts)) continue;
      cost.times(5.0).only(counts).add(stage<obstacle_cost<Real>>, margins_, obstacle, here,
                                       step.from, state);
    }
  }

 private:
  static constexpr double kSoftness = 0.12;  // m

  const Settings& settings_;
  Placement<Obstacle<Real>> placement_;
  RaceMargins<Real> margins_ = zeros<RaceMargins<Real>, Real>();
};

}  // namespace flybots
