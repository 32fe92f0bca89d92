// The step. `Run` decides whether it is also recorded for gradients, and `Rules` what is scored.
#include "flybots/engine/fleet.hpp"

namespace flybots {

template <class Run>
[[gnu::flatten, gnu::noinline]] void Fleet::move(std::size_t group, std::span<Move> moves,
                                                 Rules rules, Run& run, Lookahead& ahead) {
  const bool ends = rules.scoring == Scoring::kReward;
  for_each_seat(group, [&](std::size_t block, int seat) {
    Block& drones = blocks_[block];
    Move& move = moves[seat];
    move.began = ends ? drones.flying() : occupied(block);
    if (rules.scoring != Scoring::kNone) run.copy(drones.state.position, move.from);
    run(stage<clip_action<Real>>, move.action);
    move.score.live = propel(block, move, rules, run, ahead);
    drones.steps = select(move.began, drones.steps + 1U, drones.steps);
  });
}

template <class Run>
[[gnu::flatten, gnu::noinline]] void Fleet::assess(std::size_t group, std::span<Move> moves,
                                                   Rules rules, Run& run, Lookahead& ahead) {
  const bool collides = rivals_ && rules.scoring == Scoring::kReward;
  if (collides) rivals_.find_gaps(&blocks_[group * seats()], moves);
  for_each_seat(group, [&](std::size_t block, int seat) {
    ahead.fetch();
    score(block, moves[seat], rules.scoring, run);
  });
  if (collides) collide(group * seats(), moves);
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

/// Where the compiler knows the case, it keeps the signals in registers.
template <class Run>
Mask Fleet::propel(std::size_t block, const Move& move, Rules rules, Run& run, Lookahead& ahead) {
  if constexpr (!Run::kIsTaped) {
    const bool is_plain = schedule_.early_steps == 0 && !schedule_.delays_differ &&
                          extras_.model() == nullptr && controllers_.are_plain() && !forces_;
    if (is_plain && schedule_.mode == ActionMode::kRates)
      return propel_as<Case::kPlainRates>(block, move, rules, run, ahead);
    if (is_plain && schedule_.mode == ActionMode::kWrench)
      return propel_as<Case::kPlainWrench>(block, move, rules, run, ahead);
    if (!controllers_.firmware(block))
      return propel_as<Case::kIdeal>(block, move, rules, run, ahead);
  }
  return propel_as<Case::kAny>(block, move, rules, run, ahead);
}

/// Never inlined, so that every caller gets the same bits.
template <Fleet::Case Known, class Run>
[[gnu::flatten, gnu::noinline]] Mask Fleet::propel_as(std::size_t block, const Move& move,
                                                      Rules rules, Run& run, Lookahead& ahead) {
  Block& drones = blocks_[block];
  constexpr bool kIsPlain = Known == Case::kPlainRates || Known == Case::kPlainWrench;
  constexpr ActionMode kMode =
      Known == Case::kPlainRates ? ActionMode::kRates : ActionMode::kWrench;
  // A copy can stay in registers, but the tape knows a variable by its address.
  std::conditional_t<Run::kIsTaped, State<Real>&, State<Real>> next = drones.state;
  Cell<Real>* cell = kIsPlain ? nullptr : extras_.cell(block);
  const Cell<Real> cell_before = cell != nullptr ? *cell : Cell<Real>{};
  Signals<Real> signals;
  Disturbance<Real> outside;
  AppliedAction<Real> applied;
  ExtraSignals<Real> extra_signals;
  [[maybe_unused]] const auto scope = run.watch_locals(signals, outside, applied, extra_signals);

  filter_.apply(block, move.action, applied, run);
  wind_.read(block, outside.wind, run);
  if (const Wrench<Real>* residual = residuals_.wrench(block)) run.copy(*residual, outside.wrench);
  const ExtraCarry<Real> extra{kIsPlain ? nullptr : extras_.model(),
                               extras_[block],
                               cell,
                               extras_.imbalance(block),
                               rules.is_exact,
                               extra_signals};
  const Firmware<Real> firmware =
      Known == Case::kAny ? controllers_.firmware(block) : Firmware<Real>{};
  const auto push = [&] {
    if (kIsPlain || !forces_) return;
    run(stage<push_drone<Real>>, airframes_[block], Real(control_step_ / 2), forces_[block], next);
  };
  push();
  advance<Known != Case::kAny>(
      model_, kIsPlain ? Schedule{kMode, schedule_.physics_steps} : schedule_,
      {airframes_[block], residuals_.drift(block), next, cascades_[block], firmware,
       kIsPlain ? Real(1.0) : controllers_.gain(block), signals, extra},
      applied, outside, run, [&] { ahead.fetch(); });
  push();
  if (firmware) controllers_.note(block, signals.rotor_commands);

  const Mask live = move.began && is_sound(model_.constants, next);
  if constexpr (!Run::kIsTaped) {
    if (rules.scoring == Scoring::kReward && any(!live)) {
      next = select(live, next, drones.state);
      if (cell != nullptr) *cell = select(live, *cell, cell_before);
    }
    drones.state = std::move(next);
  }
  return live;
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
  if (layout_.has_success)
    score.columns[count - 1] = select(succeeds(block, score), Real(1.0), Real(0.0));
  const bool all_live = !any(!score.live);
  Real reward = 0.0;
  for (std::size_t i = 0; i < count; ++i) {
    Real& value = score.columns[i];
    const bool earned = layout_.columns[i].kind == Column::Kind::kReward;
    if (!all_live) value = select(earned ? score.live : is_finite(value), value, Real(0.0));
    if (earned) reward += value;
  }
  move.reward = reward;
}

Mask Fleet::succeeds(std::size_t block, const Score& score) const {
  if (!any(!blocks_[block].flying())) return score.doing_well;
  Mask result{};
  for (std::size_t code = 0; code < layout_.reasons.size(); ++code) {
    const Mask here = score.reason == static_cast<double>(code);
    const Reason::Outcome outcome = layout_.reasons[code].outcome;
    if (outcome == Reason::Outcome::kSuccess) result = result || here;
    if (outcome == Reason::Outcome::kOpen) result = result || (here && score.doing_well);
  }
  return result;
}

Mask Fleet::truncates(Real reason) const {
  Mask result{};
  for (std::size_t code = 0; code < layout_.reasons.size(); ++code) {
    if (layout_.reasons[code].truncates) result = result || reason == static_cast<double>(code);
  }
  return result;
}

template void Fleet::move(std::size_t, std::span<Move>, Rules, const Direct&, Lookahead&);
template void Fleet::move(std::size_t, std::span<Move>, Rules, Tape&, Lookahead&);
template void Fleet::assess(std::size_t, std::span<Move>, Rules, const Direct&, Lookahead&);
template void Fleet::assess(std::size_t, std::span<Move>, Rules, Tape&, Lookahead&);
template void Fleet::disturb(std::size_t, std::span<const Move>, const Direct&, Lookahead&, bool);
template void Fleet::disturb(std::size_t, std::span<const Move>, Tape&, Lookahead&, bool);

}  // namespace flybots
