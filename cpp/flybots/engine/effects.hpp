// What can stand between a policy and an ideal flight. Each keeps no memory while it is off.
#pragma once

#include <algorithm>
#include <cmath>

#include "flybots/engine/settings.hpp"
#include "flybots/physics/airframe.hpp"
#include "flybots/physics/residuals.hpp"
#include "flybots/support/storage.hpp"

namespace flybots {

/// Each drone's true parameters, drawn anew for every episode.
class Airframes {
 public:
  Airframes(const Settings& settings, Storage& storage)
      : settings_(settings), nominal_(settings.vehicle, {}, settings.physics_step()) {
    if (std::any_of(settings.factors.begin(), settings.factors.end(),
                    [](Range range) { return range.low != 1 || range.high != 1; })) {
      drawn_ = storage.allocate<Airframe<Real>>();
    }
  }

  const Airframe<Real>& operator[](std::size_t block) const {
    return drawn_ ? drawn_[block] : nominal_;
  }

  [[nodiscard]] Variation<Real> variation(const EpisodeKey<Real>& key) const {
    Random<Real> random(key, Stream::kAirframe);
    const auto draw = [&](int i) {
      return random.uniform(settings_.factors[i].low, settings_.factors[i].high);
    };
    return {draw(0), draw(1), draw(2), draw(3), draw(4)};
  }

  /// A drone whose key is as before gets the same airframe again, so this needs no mask.
  void restart(std::size_t block, const EpisodeKey<Real>& key) {
    if (drawn_) drawn_[block] = {settings_.vehicle, variation(key), settings_.physics_step()};
  }

 private:
  const Settings& settings_;
  Airframe<Real> nominal_;
  PerBlock<Airframe<Real>> drawn_;
};

/// A steady wind, plus each drone's own gusts: an Ornstein-Uhlenbeck process on each axis.
class Wind {
 public:
  Wind(const Settings& settings, Storage& storage)
      : steady_(broadcast<Real>(settings.wind)),
        deviation_(settings.gust_speed),
        kept_(std::exp(-settings.control_step() / settings.gust_time)) {
    if (deviation_ > 0) gusts_ = storage.allocate<Vec3<Real>>();
  }

  Vec3<Real> operator[](std::size_t block) const {
    return gusts_ ? Vec3<Real>(steady_ + gusts_[block]) : steady_;
  }

  void restart(std::size_t block, Mask who, const EpisodeKey<Real>& key) {
    if (gusts_) blend(block, who, key, Word{}, 0);
  }

  void advance(std::size_t block, Mask who, const EpisodeKey<Real>& key, Word step) {
    if (gusts_) blend(block, who, key, step, kept_);
  }

 private:
  void blend(std::size_t block, Mask who, const EpisodeKey<Real>& key, Word step, double kept) {
    const Vec3<Real> fresh = Random<Real>(key, Stream::kGusts, step * 2U).normal3() *
                             Real(deviation_ * std::sqrt(1 - kept * kept));
    gusts_[block] = select<Real, 3>(who, gusts_[block] * Real(kept) + fresh, gusts_[block]);
  }

  Vec3<Real> steady_;
  double deviation_;
  double kept_;  // the share of a gust that outlasts one step
  PerBlock<Vec3<Real>> gusts_;
};

/// Smooths actions and then delays them.
class ActionFilter {
 public:
  /// A delay that ends within a control step splits it in two.
  struct Applied {
    Vec4<Real> early;
    Vec4<Real> late;
  };

  ActionFilter(const Settings& settings, Storage& storage) : weight_(settings.action_smoothing) {
    const auto delay =
        static_cast<int>(std::lround(settings.action_delay / settings.physics_step()));
    whole_steps_ = delay / settings.physics_steps;
    early_steps_ = delay % settings.physics_steps;
    if (delay > 0 || weight_ < 1) history_ = storage.allocate<Vec4<Real>>(whole_steps_ + 1);
  }

  /// How many physics steps of each control step the early action gets.
  [[nodiscard]] int early_steps() const { return early_steps_; }

  void restart(std::size_t block, Mask who, const Vec4<Real>& hover) {
    if (!history_) return;
    Vec4<Real>* history = history_.row(block);
    for (int age = 0; age <= whole_steps_; ++age) history[age] = select(who, hover, history[age]);
  }

  /// An ended drone's history runs on, unread, until its restart.
  Applied apply(std::size_t block, const Vec4<Real>& action) {
    if (!history_) return {action, action};
    Vec4<Real>* history = history_.row(block);
    const Vec4<Real> oldest = history[whole_steps_];
    const Vec4<Real> smoothed = action * Real(weight_) + history[0] * Real(1 - weight_);
    std::copy_backward(history, history + whole_steps_, history + whole_steps_ + 1);
    history[0] = smoothed;
    return {oldest, history[whole_steps_]};
  }

 private:
  double weight_;
  int whole_steps_;
  int early_steps_;
  PerBlock<Vec4<Real>> history_;  // smoothed actions, the newest first
};

/// Both residual models.
class Residuals {
 public:
  Residuals(const Settings& settings, Storage& storage) : settings_(settings) {
    if (settings.observation_residual) observation_ = storage.allocate<ObservationResidual<Real>>();
    if (settings.dynamics_residual) dynamics_ = storage.allocate<DynamicsResidual<Real>>();
  }

  [[nodiscard]] const Drift<Real>* drift(std::size_t block) const {
    return observation_ ? &observation_[block].drift : nullptr;
  }

  [[nodiscard]] Wrench<Real> wrench(std::size_t block) const {
    return dynamics_ ? dynamics_[block].wrench : Wrench<Real>{};
  }

  [[gnu::flatten]] void restart(std::size_t block, Mask who, const EpisodeKey<Real>& key) {
    for_each_lane(who, [&](int lane) {
      if (observation_) observation_[block].draw(key, lane);
      if (dynamics_) dynamics_[block].draw(key, lane);
    });
  }

  /// Fetches one of `parts` parts of the weights. The CPU drops prefetches that come all at once.
  void prefetch_part(std::size_t block, int part, int parts) const {
    const auto fetch = [&](const auto& model) {
      const std::size_t bytes = sizeof(model) / parts;
      prefetch(reinterpret_cast<const std::byte*>(&model) + part * bytes, bytes);
    };
    if (observation_) fetch(observation_[block]);
    if (dynamics_) fetch(dynamics_[block]);
  }

  /// Call it whenever the state has changed. It is never inlined: two copies could round
  /// differently, and then a drone would notice its neighbour's restart.
  [[gnu::flatten, gnu::noinline]] void update(std::size_t block, const State<Real>& state) {
    if (!observation_ && !dynamics_) return;
    const Regime<Real> regime(state);
    if (observation_) observation_[block].update(regime, settings_.residual_scale);
    if (dynamics_) dynamics_[block].update(regime, settings_.residual_scale, settings_.vehicle);
  }

 private:
  const Settings& settings_;
  PerBlock<ObservationResidual<Real>> observation_;
  PerBlock<DynamicsResidual<Real>> dynamics_;
};

}  // namespace flybots
