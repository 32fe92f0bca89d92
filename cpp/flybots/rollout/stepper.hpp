#pragma once

#include <vector>

#include "flybots/api/simulator.hpp"
#include "flybots/rollout/blocks.hpp"

namespace flybots {

/// The part of a simulator that steps a whole batch, at once or in two halves, from the caller's
/// actions to its arrays.
class Stepper : public Simulator {
 public:
  Stepper(const Settings& settings, std::unique_ptr<Task> task, const BatchSpec& batch,
          const std::optional<Extension>& extension);

  void observe(Sight sight, float* rows) final;
  void step(const float* actions, Autoreset autoreset, const StepOutput& output) final;
  void move(const float* actions, const std::vector<void*>& task_columns, bool* moved) final;
  void settle(const Judgement& judgement, Autoreset autoreset, const StepOutput& output,
              bool* restarted) final;
  void present(const float* frames, const bool* mask) final;
  void follow(const float* actions, const StateArrays<const double>& state,
              std::uint8_t* reasons) final;

 protected:
  template <class Work>
  void for_each_block(const Work& work) {
    for_each_group(fleet_, threads_, [&](std::size_t group) {
      fleet_.for_each_seat(group, [&](std::size_t block, int /*seat*/) { work(block); });
    });
  }

  Scratch& own_scratch() { return scratches_[thread_index()]; }
  [[nodiscard]] bool is_extended() const { return !unsettled_.empty(); }
  /// Settles a group that has moved, or several in a row. Returns the worlds of the last that have
  /// restarted.
  Mask finish(std::size_t group, Autoreset autoreset, const StepOutput& output,
              std::span<Move> moves, Scratch& scratch);

  Fleet fleet_;
  int threads_;

 private:
  void step_groups(std::size_t begin, std::size_t end, const float* actions, Autoreset autoreset,
                   const StepOutput& output);
  void move(std::size_t group, const float* actions, std::span<Move> moves, Lookahead& ahead);
  void judge(std::size_t block, const Judgement& judgement, Score& score) const;
  void write_moves(std::size_t first, std::span<const Move> moves, const StepOutput& output) const;
  void write_observation(std::size_t block, Scratch& scratch, float* rows) const;
  /// Leaves the footprint empty for a batch that stays in the cache.
  void find_footprint(const float* actions, const StepOutput& output);
  void aim(Lookahead& ahead, std::size_t first, std::size_t groups) const;

  Footprint footprint_;
  std::vector<Scratch> scratches_;  // one for each thread
  std::vector<Move> unsettled_;     // with an extension, each block's between the two halves
};

}  // namespace flybots
