#pragma once

#include <memory>
#include <span>
#include <vector>

#include "flybots/engine/advance.hpp"
#include "flybots/engine/effects.hpp"
#include "flybots/engine/extras.hpp"
#include "flybots/engine/residuals.hpp"
#include "flybots/engine/senses.hpp"

namespace flybots {

/// Room for one block's results, as a layout has them.
struct Scratch {
  explicit Scratch(const Layout& layout)
      : observation(std::max(size_of(layout.observation), size_of(layout.hidden)), Real(0.0)),
        score(std::max(layout.columns.size(), layout.task.columns.size())) {}

  std::vector<Real> observation;
  Score score;
};

/// All drones of a simulator, worked on one block at a time. Blocks share nothing that changes.
class Fleet {
 public:
  struct Block {
    State<Real> state;
    Vec4<Real> previous_action;  // clipped, but neither smoothed nor delayed
    EpisodeKey<Real> key;
    Word steps;   // of this episode
    Real reason;  // why it ended, or kFlying

    [[nodiscard]] Mask flying() const { return reason == Real(kFlying); }
  };

  struct Conditions {
    Variation<Real> variation;
    ExtraFactors<Real> extra_factors;
    Real voltage;       // 0 with no battery
    Real action_delay;  // s
    Vec3<Real> wind;
    Wrench<Real> wrench;
  };

  Fleet(const Settings& settings, std::unique_ptr<Task> task, const BatchSpec& batch,
        const Extension& extension);

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] int observation_size() const { return observation_size_; }
  [[nodiscard]] std::size_t size() const { return storage_.drones(); }
  [[nodiscard]] std::size_t blocks() const { return storage_.blocks(); }
  [[nodiscard]] const Storage& storage() const { return storage_; }
  Storage& storage() { return storage_; }
  [[nodiscard]] const Task& task() const { return *task_; }
  Task& task() { return *task_; }
  [[nodiscard]] bool senses_itself() const { return senses_itself_; }
  const Block& operator[](std::size_t block) const { return blocks_[block]; }

  /// Lanes to spare count as ended, and never restart.
  [[nodiscard]] int drones_in(std::size_t block) const { return storage_.drones_in(block); }
  [[nodiscard]] Mask occupied(std::size_t block) const {
    return mask_from<Real>((1U << drones_in(block)) - 1);
  }
  [[nodiscard]] Mask ended(std::size_t block) const {
    return occupied(block) && !blocks_[block].flying();
  }
  [[nodiscard]] Mask truncates(Real reason) const;
  [[nodiscard]] Real time(std::size_t block) const {
    return to_real(blocks_[block].steps) * settings_.control_step();
  }

  /// Starts the next episode of `who` or, given the block's seeds, the first of those.
  void restart(std::size_t block, Mask who, const std::uint64_t* seeds = nullptr);
  /// Takes the block's rows of a snapshot that has been checked.
  void restore(std::size_t block, const Snapshot& snapshot);

  /// One control step. Returns the reward.
  Real step(std::size_t block, const Vec4<Real>& raw_action, Score& score) {
    move(block, raw_action, score);
    return settle(block, score);
  }
  /// Its stages but the last: filter, move, disturb, score and sense.
  void move(std::size_t block, const Vec4<Real>& raw_action, Score& score);
  /// Only filter, move and disturb, and for ended drones too.
  void move_freely(std::size_t block, const Vec4<Real>& raw_action);
  /// Adds the engine's own endings to the task's, judges success, and sums the reward.
  Real settle(std::size_t block, Score& score);

  void observe(std::size_t block, Real* observation) const;
  /// The task's own frame, now.
  void observe_task(std::size_t block, Real* frame) const;
  void observe_hidden(std::size_t block, Real* hidden) const;
  /// Takes an extension's frame.
  void present(std::size_t block, Mask who, const Real* frame);
  /// Call it when a drone's state or goal has been changed from outside.
  void sense(std::size_t block);

  [[nodiscard]] State<Real> estimate(std::size_t block) const {
    const Drift<Real>* drift = residuals_.drift(block);
    return drift != nullptr ? drift->applied_to(blocks_[block].state) : blocks_[block].state;
  }
  void set_state(std::size_t block, Mask who, const State<Real>& state);
  [[nodiscard]] Conditions conditions(std::size_t block) const;

  /// Call it from one thread, before `cascaded_action`.
  void prepare_to_pursue() { task_->prepare_to_pursue(); }
  Vec4<Real> cascaded_action(std::size_t block);

 private:
  friend class TapedBlock;

  void name_arrays();
  void begin_episode(std::size_t block, Mask who, Mask reseeded);
  [[nodiscard]] Mask is_fresh(std::size_t block) const {
    return to_real(blocks_[block].steps) == 0.0;
  }
  [[nodiscard]] Vec4<Real> hover_speeds(std::size_t block) const;
  [[nodiscard]] Mask succeeds(std::size_t block, const Score& score) const;

  /// The stages `filter` and `move`.
  template <class Run>
  void propel(std::size_t block, const Vec4<Real>& action, AppliedAction<Real>& applied,
              const Airframe<Real>& airframe, State<Real>& state, Signals<Real>& signals,
              const ExtraCarry<Real>& extra, Run& run) {
    filter_.apply(block, action, applied, run);
    advance(model_, {airframe, residuals_.drift(block), state, cascades_[block], signals, extra},
            applied, {wind_[block], residuals_.wrench(block)}, run,
            [&](int part) { residuals_.prefetch_part(block, part, model_.physics_steps); });
  }

  /// `propel`, on no tape. With `holds`, a drone that has ended or diverges now stays as it was.
  /// Returns the others.
  Mask propel_directly(std::size_t block, const Vec4<Real>& action, bool holds);

  /// Works out what will act on the drones through the next step.
  void disturb(std::size_t block, Mask live) {
    const Block& drones = blocks_[block];
    wind_.advance(block, live, drones.key, drones.steps);
    residuals_.update(block, drones.state);
  }

  Settings settings_;
  std::unique_ptr<Task> task_;
  Storage storage_;
  Model<Real> model_;
  Airframes airframes_;
  ExtraPhysics extras_;
  Wind wind_;
  ActionFilter filter_;
  Residuals residuals_;
  PerBlock<Block> blocks_;
  PerBlock<CascadeMemory<Real>> cascades_;
  Layout layout_;
  bool senses_itself_;
  Senses senses_;
  int observation_size_;
};

}  // namespace flybots
