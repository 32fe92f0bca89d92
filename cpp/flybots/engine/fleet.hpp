#pragma once

#include <algorithm>
#include <memory>
#include <span>

#include "flybots/engine/effects.hpp"
#include "flybots/engine/residuals.hpp"
#include "flybots/physics/rigid_body.hpp"

namespace flybots {

using Observation = std::array<Real, kMaxObservationSize>;

/// All drones of a simulator, worked on one block at a time. Blocks share nothing that changes.
class Fleet {
 public:
  struct Block {
    State<Real> state;
    Vec4<Real> previous_action;  // raw
    EpisodeKey<Real> key;
    Word steps;   // of this episode
    Real reason;  // why it ended, or kFlying

    [[nodiscard]] Mask flying() const { return reason == Real(kFlying); }
  };

  struct Conditions {
    Variation<Real> variation;
    Vec3<Real> wind;
    Wrench<Real> wrench;
  };

  Fleet(const Settings& settings, std::unique_ptr<Task> task, std::size_t drones);

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] int observation_size() const { return observation_size_; }
  [[nodiscard]] std::size_t size() const { return storage_.drones(); }
  [[nodiscard]] std::size_t blocks() const { return storage_.blocks(); }
  [[nodiscard]] const Storage& storage() const { return storage_; }
  Storage& storage() { return storage_; }
  const Block& operator[](std::size_t block) const { return blocks_[block]; }

  /// The last block may have lanes to spare. They count as ended, and never restart.
  [[nodiscard]] int drones_in(std::size_t block) const {
    return static_cast<int>(std::min<std::size_t>(kWidth, size() - block * kWidth));
  }
  [[nodiscard]] Mask occupied(std::size_t block) const {
    return mask_from<Real>((1U << drones_in(block)) - 1);
  }
  [[nodiscard]] Mask ended(std::size_t block) const {
    return occupied(block) && !blocks_[block].flying();
  }
  [[nodiscard]] Mask truncates(Real reason) const;

  /// Starts the next episode of `who` or, given the block's seeds, the first of those.
  void restart(std::size_t block, Mask who, const std::uint64_t* seeds = nullptr);
  /// One control step. Returns the reward.
  Real step(std::size_t block, const Vec4<Real>& raw_action, Score& score);
  void observe(std::size_t block, Observation& observation) const;
  [[nodiscard]] State<Real> estimate(std::size_t block, const State<Real>& truth) const {
    const Drift<Real>* drift = residuals_.drift(block);
    return drift != nullptr ? drift->applied_to(truth) : truth;
  }
  void halt(std::size_t block, Mask who);
  void set_state(std::size_t block, Mask who, const State<Real>& state);
  [[nodiscard]] Conditions conditions(std::size_t block) const;

  /// Throws unless the task has a goal for `cascaded_action`.
  void check_has_goal() const;
  Vec4<Real> cascaded_action(std::size_t block);

 private:
  [[nodiscard]] Real time(std::size_t block) const {
    return to_real(blocks_[block].steps) * settings_.control_step();
  }
  [[nodiscard]] Vec4<Real> hover_speeds(std::size_t block) const;
  void fly(std::size_t block, const ActionFilter::Applied& action, State<Real>& state);
  Real settle(std::size_t block, Mask live, Mask diverged, Score& score);

  Settings settings_;
  std::unique_ptr<Task> task_;
  Storage storage_;
  World<Real> world_;
  Autopilot<Real> autopilot_;
  Airframes airframes_;
  Wind wind_;
  ActionFilter filter_;
  Residuals residuals_;
  PerBlock<Block> blocks_;
  PerBlock<CascadeMemory<Real>> cascades_;
  Layout layout_;
  int observation_size_;
};

}  // namespace flybots
