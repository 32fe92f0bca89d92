#include "flybots/rollout/stepper.hpp"

namespace flybots {
namespace {

/// A larger batch may not stay in the L3 cache. One that does is 8% slower for looking ahead.
constexpr std::size_t kCacheBytes = std::size_t{10} << 20U;
/// Of the groups that step at once, which the L2 cache must hold beside as many that are on their
/// way.
constexpr std::size_t kAheadBytes = std::size_t{128} << 10U;

/// Calls `visit(i, rows)` for `count` blocks in a row.
template <class Visit>
void for_each_move(const Fleet& fleet, std::size_t first, std::size_t count, const Visit& visit) {
  // The usual case is known to the compiler, which then drops a test from every store.
  if (fleet.seats() == 1 && (first + count) * kWidth <= fleet.size()) {
    for (std::size_t i = 0; i < count; ++i) visit(i, Rows{(first + i) * kWidth, kWidth});
    return;
  }
  for (std::size_t i = 0; i < count; ++i) visit(i, fleet.rows(first + i));
}

[[gnu::flatten, gnu::noinline]] void write_columns(const Fleet& fleet, std::size_t first,
                                                   std::span<const Move> moves,
                                                   const std::vector<Column>& columns,
                                                   const std::vector<void*>& arrays) {
  for (std::size_t column = 0; column < columns.size(); ++column) {
    const auto write = [&](auto* array) {
      for_each_move(fleet, first, moves.size(), [&](std::size_t i, Rows at) {
        store_column(moves[i].score.columns[column], at, array);
      });
    };
    if (columns[column].kind == Column::Kind::kCount) {
      write(static_cast<std::int32_t*>(arrays[column]));
    } else if (columns[column].kind == Column::Kind::kFlag) {
      write(static_cast<bool*>(arrays[column]));
    } else {
      write(static_cast<float*>(arrays[column]));
    }
  }
}

}  // namespace

Stepper::Stepper(const Settings& settings, std::unique_ptr<Task> task, const BatchSpec& batch,
                 const std::optional<Extension>& extension)
    : fleet_(settings, std::move(task), batch, extension.value_or(Extension{})),
      threads_(batch.threads),
      scratches_(std::min<std::size_t>(threads_, fleet_.groups() / groups_per_piece(fleet_) + 1),
                 Scratch(fleet_.layout(), fleet_.seats())) {
  if (extension && !extension->script) unsettled_.assign(fleet_.blocks(), scratches_[0].moves[0]);
}

void Stepper::observe(Sight sight, float* rows) {
  if (sight == Sight::kObservation) {
    return for_each_block(
        [&](std::size_t block) { write_observation(block, own_scratch(), rows); });
  }
  const bool is_privileged = sight == Sight::kPrivileged;
  const int count =
      size_of(is_privileged ? fleet_.layout().privileged : fleet_.layout().task.frame);
  for_each_block([&](std::size_t block) {
    Real* columns = own_scratch().observation();
    is_privileged ? fleet_.observe_privileged(block, columns) : fleet_.observe_task(block, columns);
    store_rows(columns, count, fleet_.rows(block), rows);
  });
}

void Stepper::step(const float* actions, Autoreset autoreset, const StepOutput& output) {
  if (!unsettled_.empty()) throw std::invalid_argument("an extended task steps by move and settle");
  check_finite(actions, fleet_.size());
  find_footprint(actions, output);
  // The look-ahead breaks at the end of each piece.
  const std::size_t piece = threads_ == 1 ? fleet_.groups() : fleet_.groups() / threads_ / 8;
  parallel_for(fleet_.groups(), std::max(piece, groups_per_piece(fleet_)), threads_,
               [&](std::size_t begin, std::size_t end) {
                 step_groups(begin, end, actions, autoreset, output);
               });
}

void Stepper::step_groups(std::size_t begin, std::size_t end, const float* actions,
                          Autoreset autoreset, const StepOutput& output) {
  Scratch& scratch = own_scratch();
  Lookahead& ahead = scratch.ahead;
  const std::size_t seats = fleet_.seats();
  const std::size_t group_bytes = footprint_.lines().size() * Footprint::kLineBytes;
  const std::size_t most = std::clamp<std::size_t>(kAheadBytes / (group_bytes + 1), 1,
                                                   most_groups_at_once(fleet_.seats()));
  for (std::size_t first = begin; first < end; first += most) {
    const std::size_t count = std::min(most, end - first);
    const std::span<Move> all = std::span(scratch.run_of_moves).first(count * seats);
    aim(ahead, first + most, most);
    move(first, actions, all, ahead);
    fleet_.assess(first, all, {}, kDirect, ahead);
    finish(first, autoreset, output, all, scratch);
  }
  ahead.rest();
}

void Stepper::move(const float* actions, const std::vector<void*>& task_columns, bool* moved) {
  if (unsettled_.empty()) throw std::invalid_argument("only an extended task steps in halves");
  check_finite(actions, fleet_.size());
  find_footprint(actions, {});
  for_each_group(fleet_, threads_, [&](std::size_t group) {
    Scratch& scratch = own_scratch();
    aim(scratch.ahead, group + 1, 1);
    const auto moves = std::span(unsettled_).subspan(group * fleet_.seats(), fleet_.seats());
    move(group, actions, moves, scratch.ahead);
    fleet_.assess(group, moves, {}, kDirect, scratch.ahead);
    scratch.ahead.rest();
    write_columns(fleet_, group * fleet_.seats(), moves, fleet_.layout().task.columns,
                  task_columns);
    fleet_.for_each_seat(group, [&](std::size_t block, int seat) {
      write_mask(fleet_.rows(block), moves[seat].score.live, moved);
    });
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
  for_each_group(fleet_, threads_, [&](std::size_t group) {
    Scratch& scratch = own_scratch();
    fleet_.for_each_seat(group, [&](std::size_t block, int seat) {
      judge(block, judgement, scratch.moves[seat].score);
    });
    const Mask who = finish(group, autoreset, output, scratch.moves, scratch);
    fleet_.for_each_seat(group, [&](std::size_t block, int /*seat*/) {
      write_mask(fleet_.rows(block), who, restarted);
    });
  });
}

void Stepper::judge(std::size_t block, const Judgement& judgement, Score& score) const {
  const Score& own = unsettled_[block].score;
  const Rows at = fleet_.rows(block);
  const Mask all = fleet_.occupied(block);
  score = own;
  if (judgement.reward_terms != nullptr) {
    const std::vector<Column>& columns = fleet_.layout().columns;
    for (std::size_t i = 0; i < columns.size() && columns[i].kind == Column::Kind::kReward; ++i)
      read_rows(at, all, judgement.reward_terms + i * fleet_.size(), &score.columns[i], 1);
    fleet_.keep_measures(own.columns.data(), score);
  }
  if (judgement.reasons != nullptr) {
    read_rows(at, all && own.reason == Real(kFlying), judgement.reasons, &score.reason, 1);
  }
  if (judgement.doing_well != nullptr)
    score.doing_well = chosen(fleet_, block, judgement.doing_well);
}

void Stepper::present(const float* frames, const bool* mask) {
  if (fleet_.senses_itself()) throw std::invalid_argument("this task makes its own frames");
  for_each_block([&](std::size_t block) {
    const Mask who = chosen(fleet_, block, mask);
    if (!any(who)) return;
    Real* frame = own_scratch().observation();
    load_rows(frames, fleet_.rows(block), frame, size_of(fleet_.layout().frame));
    fleet_.present(block, who, frame);
  });
}

void Stepper::follow(const float* actions, const StateArrays<const double>& state,
                     std::uint8_t* reasons) {
  check_finite(actions, fleet_.size());
  for_each_group(fleet_, threads_, [&](std::size_t group) {
    fleet_.for_each_seat(group, [&](std::size_t block, int seat) {
      Move& move = own_scratch().moves[seat];
      move.action = load_rows4<Real>(actions, fleet_.rows(block));
      State<Real> measured = fleet_[block].state;
      read_state(fleet_.rows(block), fleet_.occupied(block), state, measured);
      fleet_.follow(block, move, measured);
      store_column(move.score.reason, fleet_.rows(block), reasons);
    });
    fleet_.refresh(group);
  });
}

[[gnu::flatten]] void Stepper::move(std::size_t group, const float* actions, std::span<Move> moves,
                                    Lookahead& ahead) {
  for (std::size_t i = 0; i < moves.size(); ++i)
    moves[i].action = load_rows4<Real>(actions, fleet_.rows(group * fleet_.seats() + i));
  fleet_.move(group, moves, {}, kDirect, ahead);
}

Mask Stepper::finish(std::size_t group, Autoreset autoreset, const StepOutput& output,
                     std::span<Move> moves, Scratch& scratch) {
  const std::size_t seats = fleet_.seats();
  const std::size_t first = group * seats;
  Mask restarted{};
  for (std::size_t i = 0, own = group; i < moves.size(); i += seats, ++own) {
    if (autoreset == Autoreset::kNextStep) restarted = fleet_.over(own);
    fleet_.for_each_seat(
        own, [&](std::size_t block, int seat) { fleet_.settle(block, moves[i + seat]); });
    if (!any(restarted)) continue;
    fleet_.restart(own, restarted);
    for (Move& move : moves.subspan(i, seats)) move.score.end(restarted, kFlying);
  }
  write_moves(first, moves, output);
  for (std::size_t block = first; block < first + moves.size(); ++block) {
    scratch.ahead.fetch();
    write_observation(block, scratch, output.observation);
  }
  if (output.final_observation != nullptr) {  // unlike single rows, a run of blocks is aligned
    const std::size_t begin = first * kWidth * fleet_.observation_size();
    const std::size_t end =
        std::min((first + moves.size()) * kWidth, fleet_.size()) * fleet_.observation_size();
    std::copy(output.observation + begin, output.observation + end,
              output.final_observation + begin);
  }
  if (autoreset != Autoreset::kSameStep) return restarted;
  for (std::size_t i = 0, own = group; i < moves.size(); i += seats, ++own) {
    scratch.ahead.fetch();
    restarted = fleet_.over(own);
    if (!any(restarted)) continue;
    fleet_.restart(own, restarted);
    fleet_.for_each_seat(own, [&](std::size_t block, int /*seat*/) {
      fleet_.observe(block, scratch.observation());
      store_some_rows(restarted, scratch.observation(), fleet_.observation_size(),
                      fleet_.rows(block), output.observation);
    });
  }
  return restarted;
}

[[gnu::flatten]] void Stepper::write_moves(std::size_t first, std::span<const Move> moves,
                                           const StepOutput& output) const {
  for_each_move(fleet_, first, moves.size(), [&](std::size_t i, Rows at) {
    const Real& reason = moves[i].score.reason;
    const Mask truncated = fleet_.truncates(reason);
    store_column(moves[i].reward, at, output.reward);
    store_column(reason, at, output.reason);
    write_mask(at, !(reason == Real(kFlying)) && !truncated, output.terminated);
    write_mask(at, truncated, output.truncated);
  });
  write_columns(fleet_, first, moves, fleet_.layout().columns, output.columns);
}

void Stepper::write_observation(std::size_t block, Scratch& scratch, float* rows) const {
  fleet_.observe(block, scratch.observation());
  scratch.ahead.fetch();
  store_rows(scratch.observation(), fleet_.observation_size(), fleet_.rows(block), rows);
}

void Stepper::aim(Lookahead& ahead, std::size_t first, std::size_t groups) const {
  // The last group may have fewer rows than the footprint.
  if (!footprint_.lines().empty() && first + groups < fleet_.groups())
    ahead.aim(footprint_.lines(), first, groups);
}

void Stepper::find_footprint(const float* actions, const StepOutput& output) {
  footprint_.clear();
  const std::size_t row_bytes = fleet_.observation_size() * sizeof(float);
  if (fleet_.size() * (fleet_.storage().bytes_per_drone() + 2 * row_bytes) < kCacheBytes) return;
  const auto add = [&](const void* array, std::size_t bytes_per_drone) {
    constexpr std::size_t kHead = 64 * sizeof(Real);  // the CPU follows longer rows by itself
    const std::size_t bytes = bytes_per_drone * kWidth * fleet_.seats();
    if (array != nullptr) footprint_.add(array, std::min(bytes, kHead * fleet_.seats()), bytes);
  };
  // In the order of their use.
  add(actions, kActionSize * sizeof(float));
  fleet_.storage().add_to(footprint_);
  add(output.reward, sizeof(float));
  for (std::size_t i = 0; i < output.columns.size(); ++i) {
    if (fleet_.layout().columns[i].kind != Column::Kind::kFlag)
      add(output.columns[i], sizeof(float));
  }
  add(output.observation, row_bytes);
  add(output.final_observation, row_bytes);
}

}  // namespace flybots
