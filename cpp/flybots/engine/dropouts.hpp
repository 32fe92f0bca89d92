// A tracking system that loses the drone now and then. It keeps no memory while it never does.
#pragma once

#include "flybots/engine/effects.hpp"

namespace flybots {

class Dropouts {
 public:
  Dropouts(const Settings& settings, Storage& storage)
      : chance_(settings.pose_dropout), longest_(settings.pose_dropout_steps()) {
    if (chance_ == 0) return;
    poses_ = storage.allocate_variable<State<Real>>();
    steps_left_ = storage.allocate<Real>();
    storage.name("frozen_pose", poses_, poses_[0]);
    storage.name("frozen_steps", steps_left_, steps_left_[0]);
  }

  explicit operator bool() const { return static_cast<bool>(poses_); }
  const State<Real>& operator[](std::size_t block) const { return poses_[block]; }

  void restart(std::size_t block, Mask who) {
    if (poses_) steps_left_[block] = select(who, Real(0.0), steps_left_[block]);
  }

  /// A fresh pose comes between any two dropouts.
  void advance(std::size_t block, Mask who, const EpisodeKey<Real>& key, Word step) {
    const auto [chance, length] = Random<Real>(key, Stream::kFlaws, step + 8U).uniform_pair();
    Real& left = steps_left_[block];
    const Real drawn = select(chance < chance_, floor(length * longest_) + 1.0, Real(0.0));
    left = select(who, select(left > 0.0, left - 1.0, drawn), left);
  }

  /// The position, velocity and attitude freeze. The rest is sensed on board.
  template <class Run>
  void track(std::size_t block, const State<Real>& estimate, Run& run) {
    constexpr int kAll = count_in<State<Real>, Real>();
    State<Real>& pose = poses_[block];
    run.copy(steps_left_[block] == 0.0, estimate.position.data(), pose.position.data(), kAll);
    run.copy(estimate.body_rates, pose.body_rates);
    run.copy(estimate.rotor_speeds, pose.rotor_speeds);
  }

 private:
  double chance_;
  double longest_;  // steps
  PerBlock<State<Real>> poses_;
  PerBlock<Real> steps_left_;
};

}  // namespace flybots
