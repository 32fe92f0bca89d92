// The obstacles of a task that has no course. It keeps no memory while there are none.
#pragma once

#include "flybots/engine/settings.hpp"
#include "flybots/geometry/body.hpp"

namespace flybots {

class Obstacles {
 public:
  Obstacles(const Settings& settings, Storage& storage)
      : settings_(settings),
        placement_(settings.obstacles.size(), {false, settings.obstacle_jitter != Triple{}, false},
                   "", storage) {
    std::ranges::transform(settings.obstacles, placement_.planned(0).begin(), make_obstacle<Real>);
    margins_.drone_radius = settings.vehicle.radius;
    margins_.softness = kSoftness;
  }

  explicit operator bool() const { return !settings_.obstacles.empty(); }
  std::span<const Obstacle<Real>> operator[](std::size_t block) const {
    return placement_.actual(block);
  }

  [[gnu::noinline]] void restart(std::size_t block, Mask who, const EpisodeKey<Real>& world) {
    Random<Real> random(world, Stream::kJitter);
    placement_.restart(block, who, [&](std::size_t /*index*/, Obstacle<Real>& obstacle) {
      obstacle.centre +=
          random.within(1.0).cwiseProduct(broadcast<Real>(settings_.obstacle_jitter));
    });
  }

  [[nodiscard, gnu::noinline]] Mask are_hit(std::size_t block, const Transition& step) const {
    return hits_of(settings_.vehicle.radius, settings_.vehicle.body, {.obstacles = (*this)[block]},
                   step.from, step.after, step.live)
        .obstacle;
  }

  /// The race's barrier, which at a touch costs 5 for each step.
  [[gnu::noinline]] void add_cost(std::size_t block, const Transition& step,
                                  CostWriter cost) const {
    const State<Real>& state = step.after;
    const Nearest<Real> here{{state.position, state.velocity / max(state.velocity.norm(), 1.0)},
                             1.0,
                             Vec3<Real>::Zero()};
    for (const Obstacle<Real>& obstacle : (*this)[block]) {
      if (any(distance_to(obstacle, state.position) < margins_.drone_radius + 7 * kSoftness))
        cost.times(5.0).add(stage<obstacle_cost<Real>>, margins_, obstacle, here, step.from, state);
    }
  }

 private:
  static constexpr double kSoftness = 0.12;  // m

  const Settings& settings_;
  Placement<Obstacle<Real>> placement_;
  RaceMargins<Real> margins_ = zeros<RaceMargins<Real>, Real>();
};

}  // namespace flybots
