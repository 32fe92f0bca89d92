// What can stand between a policy and an ideal flight. Each keeps no memory while it is off.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "flybots/engine/advance.hpp"
#include "flybots/engine/settings.hpp"
#include "flybots/lanes/random.hpp"
#include "flybots/physics/airframe.hpp"
#include "flybots/support/storage.hpp"

namespace flybots {

/// Each drone's true parameters, drawn anew for every episode.
class Airframes {
 public:
  Airframes(const Settings& settings, const Constants<Real>& constants, Storage& storage)
      : settings_(settings), constants_(constants) {
    build_airframe<Real>(constants, {}, nominal_);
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
    if (drawn_) build_airframe(constants_, variation(key), drawn_[block]);
  }

 private:
  const Settings& settings_;
  const Constants<Real>& constants_;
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
    if (deviation_ == 0) return;
    gusts_ = storage.allocate<Vec3<Real>>();
    storage.name("gusts", gusts_, gusts_[0]);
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
  ActionFilter(const Settings& settings, Storage& storage)
      : weight_(settings.action_smoothing),
        whole_steps_(settings.action_delay_steps() / settings.physics_steps) {
    if (settings.action_delay_steps() == 0 && weight_ == 1) return;
    history_ = storage.allocate<Vec4<Real>>(whole_steps_ + 1);
    storage.name_row("smoothed_actions", history_, whole_steps_ + 1);
  }

  [[nodiscard]] std::span<Vec4<Real>> history(std::size_t block) const {
    return {history_.row(block), history_.count()};
  }

  /// What acts at the end of the step that took `action`.
  [[nodiscard]] const Vec4<Real>* applied(std::size_t block, const Vec4<Real>* action) const {
    return history_ ? &history_.row(block)[whole_steps_] : action;
  }

  void restart(std::size_t block, Mask who, const Vec4<Real>& hover) {
    for (Vec4<Real>& action : history(block)) action = select(who, hover, action);
  }

  /// An ended drone's history runs on, unread, until its restart.
  template <class Run>
  void apply(std::size_t block, const Vec4<Real>& action, AppliedAction<Real>& result, Run& run) {
    run.copy(*applied(block, &action), result.early);
    if (history_) {
      Vec4<Real>* smoothed = history_.row(block);
      for (int age = whole_steps_; age > 0; --age) run.copy(smoothed[age - 1], smoothed[age]);
      run(stage<smooth_action<Real>>, Real(weight_), action, smoothed[0]);
    }
    run.copy(*applied(block, &action), result.late);
  }

 private:
  double weight_;
  int whole_steps_;
  PerBlock<Vec4<Real>> history_;  // smoothed actions, the newest first
};

}  // namespace flybots
