// The step. `Run` decides whether it is also recorded for gradients, and `Rules` what is scored.
#include "flybots/engine/fleet.hpp"

namespace flybots {

/// Room for a `T`, which costs nothing until one is made there.
template <class T>
union Spare {
  Spare() {}  // NOLINT(modernize-use-equals-default): that would delete it

  T& make() { return *new (&value) T; }
  /// For a struct of Reals.
  void make_copy(const T& from) {
    constexpr int kCount = count_in<T, Real>();
    Real* to = reinterpret_cast<Real*>(&make());
#pragma GCC unroll 32  // or it becomes a string instruction, which is slow to start
    for (int i = 0; i < kCount; ++i) to[i] = reinterpret_cast<const Real*>(&from)[i];
  }

  T value;
};

/// A tape has gradients for the local variables of one block.
template <class Run>
constexpr int kAtOnce = Run::kIsTaped ? 1 : kBlocksAtOnce;

template <class Run>
void Fleet::move(std::size_t group, std::span<Move> moves, Rules rules, Run& run,
                 Lookahead& ahead) {
  constexpr std::size_t kMost = kAtOnce<Run>;
  for (std::size_t done = 0; done < moves.size(); done += kMost) {
    propel(group * seats() + done, moves.subspan(done, std::min(kMost, moves.size() - done)), rules,
           run, ahead);
  }
}

template <class Run>
[[gnu::flatten, gnu::noinline]] void Fleet::assess(std::size_t group, std::span<Move> moves,
                                                   Rules rules, Run& run, Lookahead& ahead) {
  const std::size_t first = group * seats();
  if (rivals_ && rules.scoring == Scoring::kReward) {
    for (std::size_t i = 0; i < moves.size(); i += seats())
      rivals_.find_gaps(&blocks_[first + i], moves.subspan(i, seats()));
  }
  for (std::size_t i = 0; i < moves.size(); ++i) {
    ahead.fetch();
    score(first + i, moves[i], rules.scoring, run);
  }
  if (rules.scoring == Scoring::kReward) task_->complete_scores(moves);
  for (std::size_t i = 0; i < moves.size(); i += seats())
    assess_scored(group++, moves.subspan(i, seats()), rules, run, ahead);
}

template <class Run>
void Fleet::assess_scored(std::size_t group, std::span<Move> moves, Rules rules, Run& run,
                          Lookahead& ahead) {
  if (rivals_ && rules.scoring == Scoring::kReward) collide(group * seats(), moves);
  disturb(group, moves, run, ahead, rules.is_exact);
  if (programs_) {
    score_script(group, moves, rules.scoring, run);
    run_script(Part::kForce, group, run);
  }
  const bool senses = history_ && rules.scoring != Scoring::kNone;
  for_each_seat(group, [&](std::size_t block, int seat) {
    Move& move = moves[seat];
    if (rivals_ && rules.scoring == Scoring::kCost)
      rivals_.add_cost(block, blocks_[block].state, {1.0, move.cost, tape_of(run)});
    if (senses) history_.push(block, move.score.live, move.action, run);
  });
  if (senses) sense(group, run);
}

/// Never inlined, so that every caller gets the same bits.
template <class Run>
[[gnu::flatten, gnu::noinline]] void Fleet::propel(std::size_t first, std::span<Move> moves,
                                                   Rules rules, Run& run, Lookahead& ahead) {
  const int count = Run::kIsTaped ? 1 : static_cast<int>(moves.size());
  const bool ends = rules.scoring == Scoring::kReward;
  const bool undoes = ends && !Run::kIsTaped;
  std::array<Spare<Signals<Real>>, kAtOnce<Run>> signals;
  std::array<Spare<ExtraSignals<Real>>, kAtOnce<Run>> extra_signals;
  std::array<Spare<State<Real>>, kAtOnce<Run>> states_before;
  std::array<Spare<Cell<Real>>, kAtOnce<Run>> cells_before;
  [[maybe_unused]] const auto scope = run.watch_locals(signals);
  const Tape::Scope extra_scope(extras_.model() != nullptr ? tape_of(run) : nullptr, extra_signals);
  const auto push = [&](std::size_t block) {
    if (!forces_) return;
    run(stage<push_drone<Real>>, airframes_[block], Real(control_step_ / 2), forces_[block],
        blocks_[block].state);
  };

  for (int i = 0; i < count; ++i) {
    const std::size_t block = first + i;
    const Block& drones = blocks_[block];
    Move& move = moves[i];
    move.began = ends ? drones.flying() : occupied(block);
    if (rules.scoring != Scoring::kNone) run.copy(drones.state.position, move.from);
    if (undoes) {
      states_before[i].make_copy(drones.state);
      if (const Cell<Real>* cell = extras_.cell(block)) cells_before[i].make_copy(*cell);
    }
    Signals<Real>& own = signals[i].make();
    if (extras_.model() != nullptr) extra_signals[i].make();
    run(stage<clip_action<Real>>, move.action);
    filter_.apply(block, move.action, own.action, run);
    wind_.read(block, own.outside.wind, run);
    if (const Wrench<Real>* residual = residuals_.wrench(block))
      run.copy(*residual, own.outside.wrench);
    own.gain = controllers_.gain(block);
    push(block);
  }

  const auto drone_at = [&](int i) {
    const std::size_t block = first + i;
    return Carry<Real>{airframes_[block],
                       residuals_.drift(block),
                       blocks_[block].state,
                       cascades_[block],
                       controllers_.firmware(block),
                       signals[i].value,
                       {extras_.model(), extras_[block], extras_.cell(block),
                        extras_.imbalance(block), rules.is_exact, extra_signals[i].value}};
  };
  advance(model_, schedule_, count, drone_at, run, [&] { ahead.fetch(); });

  for (int i = 0; i < count; ++i) {
    const std::size_t block = first + i;
    Block& drones = blocks_[block];
    Move& move = moves[i];
    push(block);
    if (controllers_.firmware(block)) controllers_.note(block, signals[i].value.rotor_commands);
    drones.steps = select(move.began, drones.steps + 1U, drones.steps);
    const Mask live = move.score.live = move.began && is_sound(model_.constants, drones.state);
    if (undoes && any(!live)) {
      copy_lanes(!live, states_before[i].value, drones.state);
      if (Cell<Real>* cell = extras_.cell(block)) copy_lanes(!live, cells_before[i].value, *cell);
    }
  }
}

template <class Run>
void Fleet::score(std::size_t block, Move& move, Scoring scoring, Run& run) {
  if (scoring == Scoring::kNone) return;
  Block& drones = blocks_[block];
  const Transition step{move.from,   drones.state,    move.action, drones.previous_action,
                        time(block), move.score.live, move.gap};
  move.score.reason = kFlying;
  if (scoring == Scoring::kReward) {
    task_->score(block, step, move.score);
    if (obstacles_) {
      const auto count = static_cast<int>(layout_.task.reasons.size());
      move.score.end(obstacles_.are_hit(block, step), kFirstTaskReason + count - (rivals_ ? 2 : 1));
    }
  } else {
    move.cost = 0.0;
    const CostWriter cost{1.0, move.cost, tape_of(run)};
    if (programs_ && programs_->reads_any(Part::kCost, Programs::kColumns))
      task_->write_columns(block, step, {programs_->at(Programs::kColumns, block), tape_of(run)});
    if (!programs_ || !layout_.task.columns.empty())
      move.score.end(task_->add_cost(block, step, cost), kTimeLimit);
    if (obstacles_) obstacles_.add_cost(block, step, cost);
  }
  run.copy(step.live, move.action.data(), drones.previous_action.data(), kActionSize);
}

[[gnu::noinline]] void Fleet::collide(std::size_t first, std::span<Move> moves) {
  const int collision = kFirstTaskReason + static_cast<int>(layout_.task.reasons.size()) - 1;
  for (std::size_t seat = 0; seat < moves.size(); ++seat) {
    Score& score = moves[seat].score;
    score.end(moves[seat].gap <= 0.0, collision);
    rivals_.set_present(first + seat, moves[seat].began,
                        score.live && score.reason == Real(kFlying));
  }
  task_->rank(first, moves);
}

template <class Run>
void Fleet::disturb(std::size_t group, std::span<const Move> moves, Run& run, Lookahead& ahead,
                    bool is_exact) {
  const std::size_t first = group * seats();
  if (rivals_ && is_exact) {
    rivals_.meet(first, &blocks_[first], airframes_, wind_, run);
  } else if (rivals_) {
    rivals_.meet(first, &blocks_[first], airframes_, wind_, kDirect);
  }
  for_each_seat(group, [&](std::size_t block, int seat) {
    const Block& drones = blocks_[block];
    if (wind_.has_gusts() && !moves.empty())
      wind_.advance(block, moves[seat].score.live, world_key(block), drones.steps);
    residuals_.update(block, drones.state, run, ahead, is_exact);
    if (!dropouts_) return;
    if (!moves.empty()) dropouts_.advance(block, moves[seat].score.live, drones.key, drones.steps);
    believe(block, run,
            [&](const State<Real>& believed) { dropouts_.track(block, believed, run); });
  });
  if (programs_ && moves.empty()) run_script(Part::kForce, group, run);
}

void Fleet::settle(std::size_t block, Move& move) {
  Block& drones = blocks_[block];
  Score& score = move.score;
  if (settings_.max_episode_steps > 0) {
    score.end(
        score.reason == Real(kFlying) && to_real(drones.steps) >= Real(settings_.max_episode_steps),
        kTimeLimit);
  }
  drones.reason =
      select(score.live, score.reason, select(drones.flying(), Real(kDiverged), drones.reason));
  score.reason = drones.reason;

  const std::size_t count = layout_.columns.size();
  if (layout_.has_success) {
    const Mask succeeds =
        is_among(succeeding_, score.reason) || (is_among(open_, score.reason) && score.doing_well);
    score.columns[count - 1] = select(succeeds, Real(1.0), Real(0.0));
  }
  for (std::size_t i = 0; any(!score.live) && i < count; ++i) {
    Real& value = score.columns[i];
    const bool earned = layout_.columns[i].kind == Column::Kind::kReward;
    value = select(earned ? score.live : is_finite(value), value, Real(0.0));
  }
  Real reward = 0.0;
  for (const int column : reward_columns_) reward += score.columns[column];
  move.reward = reward;
}

template void Fleet::move(std::size_t, std::span<Move>, Rules, const Direct&, Lookahead&);
template void Fleet::move(std::size_t, std::span<Move>, Rules, Tape&, Lookahead&);
template void Fleet::assess(std::size_t, std::span<Move>, Rules, const Direct&, Lookahead&);
template void Fleet::assess(std::size_t, std::span<Move>, Rules, Tape&, Lookahead&);
template void Fleet::disturb(std::size_t, std::span<const Move>, const Direct&, Lookahead&, bool);
template void Fleet::disturb(std::size_t, std::span<const Move>, Tape&, Lookahead&, bool);

}  // namespace flybots
