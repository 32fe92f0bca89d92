// What can stand between a policy and an ideal flight. Each keeps no memory while it is off.
#pragma once

#include <algorithm>
#include <cmath>

#include "flybots/engine/settings.hpp"
#include "flybots/lanes/random.hpp"
#include "flybots/physics/airframe.hpp"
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

}  // namespace flybots
