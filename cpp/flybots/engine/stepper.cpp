#include "flybots/engine/stepper.hpp"

#include "flybots/engine/blocks.hpp"

namespace flybots {
namespace {

/// A larger batch does not stay in a core's cache, and its many arrays defeat the CPU's own
/// prefetching.
constexpr std::size_t kCacheBytes = std::size_t{2} << 20U;

}  // namespace

Stepper::Stepper(Fleet& fleet, int threads, bool is_extended)
    : fleet_(fleet),
      threads_(threads),
      is_large_(fleet.size() * fleet.storage().bytes_per_drone() > kCacheBytes),
      scratches_(std::min<std::size_t>(threads, fleet.size() / kDronesPerPiece + 1),
                 Scratch(fleet.layout())) {
  if (is_extended) unsettled_.assign(fleet.blocks(), scratches_[0].score);
}

template <class Work>
void Stepper::for_each_block(const Work& work) {
  parallel_for(fleet_.blocks(), kDronesPerPiece / kWidth, threads_,
               [&](std::size_t begin, std::size_t end) {
                 Scratch& scratch = scratches_[thread_index()];
                 for (std::size_t block = begin; block < end; ++block) work(block, scratch);
               });
}

void Stepper::observe(Sight sight, float* rows) {
  if (sight == Sight::kObservation) {
    return for_each_block(
        [&](std::size_t block, Scratch& scratch) { write_observation(block, scratch, rows); });
  }
  const bool is_hidden = sight == Sight::kHidden;
  const int count = size_of(is_hidden ? fleet_.layout().hidden : fleet_.layout().task.frame);
  for_each_block([&](std::size_t block, Scratch& scratch) {
    Real* columns = scratch.observation.data();
    is_hidden ? fleet_.observe_hidden(block, columns) : fleet_.observe_task(block, columns);
    store_rows(columns, count, fleet_.drones_in(block), rows + block * kWidth * count);
  });
}

void Stepper::step(const float* actions, Autoreset autoreset, const StepOutput& output) {
  if (!unsettled_.empty()) throw std::invalid_argument("an extended task steps by move and settle");
  check_finite(actions, fleet_.size());
  for_each_block([&](std::size_t block, Scratch& scratch) {
    const bool look_ahead = is_large_ && block + 2 < fleet_.blocks();
    if (look_ahead) fleet_.storage().prefetch(block + 1);
    fleet_.move(block, load_actions(block, actions), scratch.score);
    if (look_ahead) prefetch_arrays(block + 1, actions, output);
    finish(block, autoreset, output, scratch);
  });
}

void Stepper::move(const float* actions, const std::vector<void*>& task_columns, bool* moved) {
  if (unsettled_.empty()) throw std::invalid_argument("only an extended task steps in halves");
  check_finite(actions, fleet_.size());
  for_each_block([&](std::size_t block, Scratch& /*scratch*/) {
    Score& score = unsettled_[block];
    fleet_.move(block, load_actions(block, actions), score);
    write_columns(block, fleet_.layout().task.columns, score, task_columns);
    write_mask(fleet_, block, score.live, moved);
  });
}

void Stepper::settle(const Judgement& judgement, Autoreset autoreset, const StepOutput& output,
                     bool* restarted) {
  if (unsettled_.empty()) throw std::invalid_argument("only an extended task steps in halves");
  if (judgement.reasons != nullptr &&
      *std::max_element(judgement.reasons, judgement.reasons + fleet_.size()) >=
          fleet_.layout().reasons.size()) {
    throw std::invalid_argument("an ending has no such code");
  }
  for_each_block([&](std::size_t block, Scratch& scratch) {
    judge(block, judgement, scratch.score);
    write_mask(fleet_, block, finish(block, autoreset, output, scratch), restarted);
  });
}

void Stepper::judge(std::size_t block, const Judgement& judgement, Score& score) const {
  const Score& own = unsettled_[block];
  const Mask all = fleet_.occupied(block);
  score = own;
  if (judgement.reward_terms != nullptr) {
    const Layout& layout = fleet_.layout();
    std::size_t next = 0;
    for (; next < layout.columns.size() && layout.columns[next].kind == Column::Kind::kReward;
         ++next) {
      read_rows(block, all, judgement.reward_terms + next * fleet_.size(), &score.columns[next], 1);
    }
    for (std::size_t i = 0; i < layout.task.columns.size(); ++i) {
      if (layout.task.columns[i].kind != Column::Kind::kReward)
        score.columns[next++] = own.columns[i];
    }
  }
  if (judgement.reasons != nullptr) {
    read_rows(block, all && own.reason == Real(kFlying), judgement.reasons, &score.reason, 1);
  }
  if (judgement.doing_well != nullptr)
    score.doing_well = chosen(fleet_, block, judgement.doing_well);
}

void Stepper::present(const float* frames, const bool* mask) {
  if (fleet_.senses_itself()) throw std::invalid_argument("this task makes its own frames");
  for_each_block([&](std::size_t block, Scratch& scratch) {
    const Mask who = chosen(fleet_, block, mask);
    if (!any(who)) return;
    read_rows(block, who, frames, scratch.observation.data(), size_of(fleet_.layout().frame));
    fleet_.present(block, who, scratch.observation.data());
  });
}

Vec4<Real> Stepper::load_actions(std::size_t block, const float* actions) const {
  return load_rows4<Real>(actions + block * kWidth * kActionSize, fleet_.drones_in(block));
}

Mask Stepper::finish(std::size_t block, Autoreset autoreset, const StepOutput& output,
                     Scratch& scratch) {
  Mask restarted = autoreset == Autoreset::kNextStep ? fleet_.ended(block) : Mask{};
  const Real reward = fleet_.settle(block, scratch.score);
  if (any(restarted)) {
    fleet_.restart(block, restarted);
    scratch.score.end(restarted, kFlying);
  }
  write_score(block, reward, scratch.score, output);
  write_observation(block, scratch, output.observation, output.final_observation);
  if (autoreset == Autoreset::kSameStep && any(fleet_.ended(block))) {
    restarted = fleet_.ended(block);
    fleet_.restart(block, restarted);
    write_observation(block, scratch, output.observation);
  }
  return restarted;
}

void Stepper::write_score(std::size_t block, Real reward, const Score& score,
                          const StepOutput& output) const {
  const std::size_t first = block * kWidth;
  const int drones = fleet_.drones_in(block);
  store_column(reward, drones, output.reward + first);
  store_column(score.reason, drones, output.reason + first);
  const Mask ended = fleet_.ended(block);
  const Mask truncated = any(ended) ? fleet_.truncates(score.reason) : Mask{};
  write_mask(fleet_, block, ended && !truncated, output.terminated);
  write_mask(fleet_, block, truncated, output.truncated);
  write_columns(block, fleet_.layout().columns, score, output.columns);
}

void Stepper::write_columns(std::size_t block, const std::vector<Column>& columns,
                            const Score& score, const std::vector<void*>& arrays) const {
  const std::size_t first = block * kWidth;
  const int drones = fleet_.drones_in(block);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].kind == Column::Kind::kCount) {
      store_column(score.columns[i], drones, static_cast<std::int32_t*>(arrays[i]) + first);
    } else if (columns[i].kind == Column::Kind::kFlag) {
      store_column(score.columns[i], drones, static_cast<bool*>(arrays[i]) + first);
    } else {
      store_column(score.columns[i], drones, static_cast<float*>(arrays[i]) + first);
    }
  }
}

void Stepper::write_observation(std::size_t block, Scratch& scratch, float* rows,
                                float* copy) const {
  const int count = fleet_.observation_size();
  const std::size_t first = block * kWidth * count;
  fleet_.observe(block, scratch.observation.data());
  store_rows(scratch.observation.data(), count, fleet_.drones_in(block), rows + first,
             copy != nullptr ? copy + first : nullptr);
}

void Stepper::prefetch_arrays(std::size_t block, const float* actions,
                              const StepOutput& output) const {
  const auto rows = [first = block * kWidth](const float* array, std::size_t width) {
    if (array != nullptr) prefetch(array + first * width, kWidth * width * sizeof(float));
  };
  rows(actions, kActionSize);
  rows(output.observation, fleet_.observation_size());
  rows(output.final_observation, fleet_.observation_size());
  rows(output.reward, 1);
  for (std::size_t i = 0; i < output.columns.size(); ++i) {
    if (fleet_.layout().columns[i].kind != Column::Kind::kFlag)
      rows(static_cast<const float*>(output.columns[i]), 1);
  }
}

}  // namespace flybots
