// What can stand between a policy and an ideal flight. Each keeps no memory while it is off.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "flybots/control/advance.hpp"
#include "flybots/engine/settings.hpp"
#include "flybots/physics/airframe.hpp"
#include "flybots/simd/random.hpp"
#include "flybots/simd/storage.hpp"

namespace flybots {

inline bool varies(std::span<const Range> factors) {
  return std::ranges::any_of(factors,
                             [](Range range) { return range.low != 1 || range.high != 1; });
}

/// Each drone's true parameters, drawn anew for every episode.
class Airframes {
 public:
  Airframes(const Settings& settings, const Constants<Real>& constants, Storage& storage)
      : settings_(settings),
        constants_(constants),
        varies_(varies(settings.factors) || settings.imposes()) {
    build_airframe<Real>(constants, {}, nominal_);
    own_ = storage.share_variable(nominal_, varies_);
  }

  const Airframe<Real>& operator[](std::size_t block) const { return own_[block]; }

  [[nodiscard]] Variation<Real> variation(const EpisodeKey<Real>& key) const {
    Random<Real> random(key, Stream::kAirframe);
    const auto draw = [&](int i) {
      return random.uniform(settings_.factors[i].low, settings_.factors[i].high);
    };
    return {draw(0), draw(1), draw(2), draw(3), draw(4)};
  }

  /// A drone whose key is as before gets the same airframe again, so this needs no mask.
  void restart(std::size_t block, const EpisodeKey<Real>& key) {
    if (varies_) set(block, variation(key));
  }
  void set(std::size_t block, const Variation<Real>& factors) {
    build_airframe(constants_, factors, own_[block]);
  }

 private:
  const Settings& settings_;
  const Constants<Real>& constants_;
  bool varies_;
  Airframe<Real> nominal_;
  PerBlock<Airframe<Real>> own_;
};

/// A steady wind, plus each world's gusts: an Ornstein-Uhlenbeck process on each axis. And the
/// downwash of other drones.
class Wind {
 public:
  Wind(const Settings& settings, Storage& storage)
      : steady_(broadcast<Real>(settings.wind)),
        deviation_(settings.gust_speed),
        kept_(std::exp(-settings.control_step() / settings.gust_time)) {
    if (settings.downwash && settings.grid.seats > 1)
      downwash_ = storage.allocate_variable<Vec3<Real>>();
    if (settings.imposes(kFirstWindCondition, 3)) own_ = storage.allocate<Vec3<Real>>();
    if (deviation_ == 0) return;
    gusts_ = storage.allocate<Vec3<Real>>();
    storage.name("gusts", gusts_, gusts_[0]);
  }

  Vec3<Real> operator[](std::size_t block) const {
    Vec3<Real> sum;
    read(block, sum, kDirect);
    return sum;
  }

  /// Only the downwash depends on a state. On a tape, `sum` must be newly watched.
  template <class Run>
  void read(std::size_t block, Vec3<Real>& sum, Run& run) const {
    sum = own_ ? own_[block] : steady_;
    if (gusts_) sum += gusts_[block];
    if (downwash_) run(stage<add_wind<Real>>, downwash_[block], sum);
  }

  void set_steady(std::size_t block, const Vec3<Real>& wind) { own_[block] = wind; }
  [[nodiscard]] bool has_gusts() const { return static_cast<bool>(gusts_); }
  Vec3<Real>& downwash(std::size_t block) { return downwash_[block]; }

  void restart(std::size_t block, Mask who, const EpisodeKey<Real>& key) {
    if (gusts_) blend(block, who, key, Word{}, 0);
  }

  void advance(std::size_t block, Mask who, const EpisodeKey<Real>& key, Word step) {
    blend(block, who, key, step, kept_);
  }

 private:
  void blend(std::size_t block, Mask who, const EpisodeKey<Real>& key, Word step, double kept) {
    const Vec3<Real> fresh = Random<Real>(key, Stream::kGusts, step * 2U).normal3() *
                             Real(deviation_ * std::sqrt(1 - kept * kept));
    gusts_[block] = select<Real, 3>(who, gusts_[block] * Real(kept) + fresh, gusts_[block]);
  }

  Vec3<Real> steady_;
  double deviation_;
  double kept_;               // the share of a gust that outlasts one step
  PerBlock<Vec3<Real>> own_;  // in place of the steady one
  PerBlock<Vec3<Real>> gusts_;
  PerBlock<Vec3<Real>> downwash_;
};

/// Smooths actions and then delays them.
class ActionFilter {
 public:
  ActionFilter(const Settings& settings, Storage& storage)
      : settings_(settings),
        has_delay_(settings.action_delay_steps()[1] > 0),
        whole_steps_(settings.action_delay_steps()[1] / settings.physics_steps) {
    const auto [least, most] = settings.action_delay_steps();
    if (most == 0 && settings.action_smoothing == 1) return;
    history_ = storage.allocate_variable<Vec4<Real>>(whole_steps_ + 1);
    storage.name_row("smoothed_actions", history_, whole_steps_ + 1);
    if (least < most) delays_ = storage.allocate<Delay>();
  }

  [[nodiscard]] std::span<Vec4<Real>> history(std::size_t block) const {
    return {history_.row(block), history_.count()};
  }

  /// Each drone's, in physics steps.
  [[nodiscard]] Real delay(std::size_t block) const {
    if (!delays_) return settings_.action_delay_steps()[0];
    return delays_[block].whole_steps * settings_.physics_steps + delays_[block].early_steps;
  }

  /// What acts at the end of the step that took `action`.
  [[nodiscard]] Vec4<Real> applied(std::size_t block, const Vec4<Real>& action) const {
    Vec4<Real> result = action;
    read(block, action, result, kDirect);
    return result;
  }

  void restart(std::size_t block, Mask who, const EpisodeKey<Real>& key, const Vec4<Real>& hover) {
    for (Vec4<Real>& action : history(block)) action = select(who, hover, action);
    if (!delays_) return;
    const auto [low, high] = settings_.action_delay_range;
    set_delay(block, Random<Real>(key, Stream::kDelay).uniform(low, high));
  }

  /// It is held within the range of the option.
  void set_delay(std::size_t block, Real seconds) {
    if (!delays_) return;
    const auto [least, most] = settings_.action_delay_steps();
    const Real steps =
        clamp<Real>(nearest_integer(seconds / settings_.physics_step()), least, most);
    const Real whole = floor((steps + 0.5) / settings_.physics_steps);
    delays_[block] = {whole, steps - whole * settings_.physics_steps};
  }

  /// An ended drone's history runs on, unread, until its restart.
  template <class Run>
  void apply(std::size_t block, const Vec4<Real>& action, AppliedAction<Real>& result, Run& run) {
    if (has_delay_) read(block, action, result.early, run);
    if (history_) {
      Vec4<Real>* smoothed = history_.row(block);
      for (int age = whole_steps_; age > 0; --age) run.copy(smoothed[age - 1], smoothed[age]);
      run(stage<smooth_action<Real>>, Real(settings_.action_smoothing), action, smoothed[0]);
    }
    read(block, action, result.late, run);
    if (delays_) result.early_steps = delays_[block].early_steps;
  }

 private:
  struct Delay {
    Real whole_steps;
    Real early_steps;  // physics steps more
  };

  template <class Run>
  void read(std::size_t block, const Vec4<Real>& action, Vec4<Real>& result, Run& run) const {
    run.copy(history_ ? history_.row(block)[whole_steps_] : action, result);
    for (int age = 0; delays_ && age < whole_steps_; ++age) {
      run.copy(delays_[block].whole_steps == Real(age), history_.row(block)[age].data(),
               result.data(), kActionSize);
    }
  }

  const Settings& settings_;
  bool has_delay_;
  int whole_steps_;               // of the longest delay
  PerBlock<Vec4<Real>> history_;  // smoothed actions, the newest first
  PerBlock<Delay> delays_;        // if they differ
};

}  // namespace flybots
