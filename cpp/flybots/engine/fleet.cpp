#include "flybots/engine/fleet.hpp"

#include <stdexcept>

#include "flybots/control/channels.hpp"

namespace flybots {
namespace {

/// Follows the task's frame in `observe_hidden`.
std::vector<Slice> hidden_slices(const Settings& settings) {
  const Vehicle& vehicle = settings.vehicle;
  const double top = vehicle.max_rotor_speed;
  return {{"true_body_rates", 3, "body frame, rad/s", {4}},
          {"rotor_speeds", 4, "rad/s", {top / 4}, {top / 2}},
          {"factors", 5, "on the mass, inertia, thrust, motor lag and drag", {0.1}, {1}},
          {"wind", 3, "world frame, m/s", {2}},
          {"residual_force", 3, "body frame, N", {0.5 * vehicle.mass}},
          {"residual_torque", 3, "body frame, N m", {3 * vehicle.inertia[0]}},
          {"applied_action", kActionSize, "after smoothing and delay", {0.7}}};
}

}  // namespace

Fleet::Fleet(const Settings& settings, std::unique_ptr<Task> task, const BatchSpec& batch,
             const Extension& extension)
    : settings_(settings),
      task_(std::move(task)),
      storage_(batch.size, settings.grid.seats, batch.memory),
      model_{{settings.vehicle, settings.physics_step(), settings.gravity},
             settings.autopilot<Real>()},
      schedule_{settings.action_mode, settings.physics_steps,
                settings.action_delay_steps()[0] % settings.physics_steps,
                settings.action_delay_steps()[0] < settings.action_delay_steps()[1]},
      airframes_(settings_, model_.constants, storage_),
      extras_(settings_, model_.constants, airframes_, storage_),
      wind_(settings_, storage_),
      filter_(settings_, storage_),
      residuals_(settings_, wind_, storage_),
      blocks_(storage_.allocate<Block>()),
      cascades_(storage_.allocate<CascadeMemory<Real>>(
          1, settings.action_mode == ActionMode::kVelocity ? Use::kEveryStep : Use::kSparse)),
      rivals_(settings_, storage_),
      layout_(prepare_task(), extension, settings.ages()),
      senses_itself_(!extension.frame),
      senses_(settings_, layout_, !senses_itself_, storage_),
      observation_size_(size_of(layout_.observation)),
      truth_size_(size_of(has_sensors() ? layout_.task.truth : layout_.task.frame)),
      rivals_size_(size_of(rivals_.slices())) {
  const Autopilot<double> exact = settings.autopilot<double>();
  layout_.action = action_channels(settings.vehicle, exact, settings.action_mode);
  std::ranges::copy(exact.hover_action(settings.action_mode), layout_.hover_action.begin());
  layout_.hidden = has_sensors() ? layout_.task.truth : layout_.task.frame;
  for (const Slice& slice : hidden_slices(settings)) layout_.hidden.push_back(slice);
  if (extras_.model() != nullptr) {
    layout_.hidden.push_back(
        {"extra_factors", kExtraFactorCount, "on optional fields", {0.1}, {1}});
    layout_.hidden.push_back({"sag", 1, "of a cell of the battery, V", {0.5}});
  }
  extras_.place_ground(task_->scenery(0));
  constexpr double kResultsHeld = 4;  // two steps' observations, and their final ones
  storage_.check_room(
      static_cast<double>(size()) * (kResultsHeld * sizeof(float) * observation_size_ + 100),
      text(size(), " drones"), "lower num_envs");
  name_arrays();
  for_each_seat(groups() - 1, [&](std::size_t block, int /*seat*/) {
    blocks_[block].reason = select(occupied(block), Real(kFlying), Real(kTimeLimit));
  });
}

TaskLayout Fleet::prepare_task() {
  TaskLayout layout = task_->prepare({settings_.vehicle, model_.autopilot, settings_.action_mode,
                                      settings_.control_step(), settings_.grid},
                                     storage_);
  for (const Slice& slice : rivals_.slices()) {
    layout.frame.push_back(slice);
    if (!layout.truth.empty()) layout.truth.push_back(slice);
  }
  if (rivals_) layout.reasons.push_back({"drone_collision"});
  return layout;
}

void Fleet::name_arrays() {
  Block& first = blocks_[0];
  storage_.name<Word>("seed", blocks_, first.key.seed);
  storage_.name<Word>("episode", blocks_, first.key.episode);
  storage_.name<Word>("steps", blocks_, first.steps);
  storage_.name("reason", blocks_, first.reason);
  storage_.name("position", blocks_, first.state.position);
  storage_.name("position_remainder", blocks_, first.state.remainder);
  storage_.name("velocity", blocks_, first.state.velocity);
  storage_.name("quaternion", blocks_, first.state.attitude);
  storage_.name("body_rates", blocks_, first.state.body_rates);
  storage_.name("rotor_speeds", blocks_, first.state.rotor_speeds);
  storage_.name("previous_action", blocks_, first.previous_action);
  storage_.name("expected_velocity", cascades_, cascades_[0].expected_velocity);
  storage_.name("unexplained_acceleration", cascades_, cascades_[0].unexplained);
}

/// Never inlined, so that every caller gets the same bits. Where the compiler knows the case, it
/// keeps the signals in registers.
template <bool IsPlain, ActionMode Mode>
[[gnu::flatten, gnu::noinline]] Mask Fleet::propel_as(std::size_t block, const Vec4<Real>& action,
                                                      bool holds, Lookahead& ahead) {
  Block& drones = blocks_[block];
  const Direct run;
  AppliedAction<Real> applied;
  Signals<Real> signals;
  State<Real> next = drones.state;
  ExtraSignals<Real> extra_signals;
  Cell<Real>* cell = IsPlain ? nullptr : extras_.cell(block);
  const Cell<Real> cell_before = cell != nullptr ? *cell : Cell<Real>{};
  propel(block, IsPlain ? Schedule{Mode, schedule_.physics_steps} : schedule_, action, applied,
         airframes_[block], next, signals,
         {IsPlain ? nullptr : extras_.model(), extras_[block], cell, extra_signals}, run, ahead);
  const Mask live = drones.flying() && is_sound(model_.constants, next);
  if (holds && any(!live)) {
    next = select(live, next, drones.state);
    if (cell != nullptr) *cell = select(live, *cell, cell_before);
  }
  drones.state = std::move(next);
  return live;
}

Mask Fleet::propel_directly(std::size_t block, const Vec4<Real>& action, bool holds,
                            Lookahead& ahead) {
  const bool is_plain =
      schedule_.early_steps == 0 && !schedule_.delays_differ && extras_.model() == nullptr;
  if (is_plain && schedule_.mode == ActionMode::kRates)
    return propel_as<true, ActionMode::kRates>(block, action, holds, ahead);
  if (is_plain && schedule_.mode == ActionMode::kWrench)
    return propel_as<true, ActionMode::kWrench>(block, action, holds, ahead);
  return propel_as<false>(block, action, holds, ahead);
}

void Fleet::move_freely(std::size_t block, const Vec4<Real>& raw_action) {
  Block& drones = blocks_[block];
  clip_action(raw_action, drones.previous_action);
  Lookahead none;
  propel_directly(block, drones.previous_action, false, none);
  drones.steps += 1U;
  disturb(block, occupied(block), none);
}

[[gnu::flatten, gnu::noinline]] void Fleet::move(std::size_t group, std::span<Move> moves,
                                                 Lookahead& ahead) {
  for_each_seat(group, [&](std::size_t block, int seat) {
    Block& drones = blocks_[block];
    Move& move = moves[seat];
    move.from = drones.state.position;
    move.began = drones.flying();
    clip_action(move.action, move.action);
    move.score.live = propel_directly(block, move.action, true, ahead);
    drones.steps = select(move.began, drones.steps + 1U, drones.steps);
  });
}

[[gnu::flatten, gnu::noinline]] void Fleet::assess(std::size_t group, std::span<Move> moves,
                                                   Lookahead& ahead) {
  if (rivals_) rivals_.find_gaps(&blocks_[group * seats()], moves);
  for_each_seat(group, [&](std::size_t block, int seat) {
    Block& drones = blocks_[block];
    Move& move = moves[seat];
    const Mask live = move.score.live;
    move.score.reason = kFlying;
    ahead.fetch();
    task_->score(
        block,
        {move.from, drones.state, move.action, drones.previous_action, time(block), live, move.gap},
        move.score);
    drones.previous_action = select(live, move.action, drones.previous_action);
  });
  if (rivals_) {
    collide(group * seats(), moves);
    meet(group);
  }
  for_each_seat(group, [&](std::size_t block, int seat) {
    disturb(block, moves[seat].score.live, ahead);
    if (!senses_) return;
    const Direct run;
    senses_.push(block, moves[seat].score.live, moves[seat].action, run);
    sense(block);
  });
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

void Fleet::restart(std::size_t group, Mask who, const std::uint64_t* seeds) {
  EpisodeKey<Real> key = blocks_[group * seats()].key;
  key.episode = select(who, seeds ? Word{} : key.episode + 1U, key.episode);
  if (seeds != nullptr) {
    for_each_lane(who, [&](int lane) {
      set_lane(key.seed[0], lane, static_cast<std::uint32_t>(seeds[lane]));
      set_lane(key.seed[1], lane, static_cast<std::uint32_t>(seeds[lane] >> 32U));
    });
  }
  for_each_seat(group, [&](std::size_t block, int seat) {
    blocks_[block].key = key.seats_on(seat);
    begin_episode(block, who, seeds ? who : Mask{});
  });
  refresh(group);
}

/// Places go round from world to world and from episode to episode, so that no seat is favoured.
Vec3<Real> Fleet::grid_offset(std::size_t block) const {
  if (!rivals_) return Vec3<Real>::Zero();
  const EpisodeKey<Real>& key = blocks_[block].key;
  const auto count = static_cast<std::uint32_t>(seats());
  const auto seat = static_cast<std::uint32_t>(storage_.seat_of(block));
  return settings_.grid.offset(to_real((key.seed[0] % count + key.episode + seat) % count));
}

[[gnu::flatten, gnu::noinline]] void Fleet::begin_episode(std::size_t block, Mask who,
                                                          Mask reseeded) {
  Block& drones = blocks_[block];
  drones.steps = select(who, Word{}, drones.steps);
  drones.reason = select(who, Real(kFlying), drones.reason);
  drones.previous_action = select<Real, 4>(who, four_of<Real>(0.0), drones.previous_action);

  airframes_.restart(block, drones.key);
  const EpisodeKey<Real> world = world_key(block);
  wind_.restart(block, who, world);
  if (rivals_) rivals_.set_present(block, who, who);
  filter_.restart(block, who, drones.key, model_.autopilot.hover_action(schedule_.mode));
  residuals_.restart(block, who, drones.key);
  senses_.restart(block, who);

  Spawn spawn{who, reseeded, world, Random<Real>(world, Stream::kSpawn), grid_offset(block)};
  State<Real> state = task_->spawn(block, spawn);
  state.rotor_speeds = hover_speeds(block);
  if (extras_.model() != nullptr) extras_.restart(block, who, drones.key, state.rotor_speeds);
  set_state(block, who, state);
  cascades_[block].restart(who, state.velocity);
}

/// Starting the stored episode anew rebuilds all that follows from its key, and gives an array
/// that the snapshot lacks its restart value.
void Fleet::restore(std::size_t group, const Snapshot& snapshot) {
  for_each_seat(group, [&](std::size_t block, int /*seat*/) {
    const auto take_all = [&] {
      for (const auto& [name, rows] : snapshot) storage_.write(name, block, rows.data());
    };
    take_all();
    begin_episode(block, occupied(block), occupied(block));
    take_all();
    task_->recall(block);
  });
  refresh(group);
  if (!senses_ || snapshot.contains("past_frames")) return;
  const Direct run;
  for_each_seat(
      group, [&](std::size_t block, int /*seat*/) { senses_.forget(block, occupied(block), run); });
}

Vec4<Real> Fleet::hover_speeds(std::size_t block) const {
  const Airframe<Real>& airframe = airframes_[block];
  const Real speed2 = settings_.gravity / (airframe.inverse_mass * airframe.thrust_coefficient);
  return model_.autopilot.mixer().shares().unaryExpr([&](const Real& share) {
    return min(sqrt(speed2 * share), Real(settings_.vehicle.max_rotor_speed));
  });
}

void Fleet::set_state(std::size_t block, Mask who, const State<Real>& state) {
  State<Real>& own = blocks_[block].state;
  cascades_[block].shift(who, state.velocity - own.velocity);
  own = select(who, state, own);
}

void Fleet::refresh(std::size_t group) {
  meet(group);
  Lookahead none;
  for_each_seat(group, [&](std::size_t block, int /*seat*/) {
    residuals_.update(block, blocks_[block].state, none);
    sense(block);
  });
}

[[gnu::noinline]] void Fleet::sense(std::size_t block) {
  if (!senses_ || !senses_itself_) return;
  const Direct run;
  observe_task(block, senses_.present(block));
  senses_.forget(block, is_fresh(block), run);
}

void Fleet::present(std::size_t block, Mask who, const Real* frame) {
  const Direct run;
  run.copy(who, frame, senses_.present(block), size_of(layout_.frame));
  senses_.forget(block, who && is_fresh(block), run);
}

[[gnu::flatten, gnu::noinline]] void Fleet::observe_task(std::size_t block, Real* frame) const {
  const Block& drones = blocks_[block];
  if (has_sensors()) [[unlikely]] {
    task_->sense(block,
                 {drones.state, imu(block), drones.previous_action, drones.key, drones.steps,
                  crowd(block), rows(block).count},
                 frame);
    return rivals_.observe(block, drones.state,
                           {frame + size_of(layout_.task.frame) - rivals_size_});
  }
  const auto observe_as = [&](const State<Real>& believed) {
    observe_state(block, {believed, drones.previous_action, time(block)}, {frame});
  };
  const Drift<Real>* drift = residuals_.drift(block);
  drift != nullptr ? observe_as(drift->applied_to(drones.state)) : observe_as(drones.state);
}

void Fleet::observe(std::size_t block, Real* observation) const {
  if (senses_) {
    const Direct run;
    senses_.read(block, observation, run);
  } else {
    observe_task(block, observation);
  }
  // A diverged drone's last state may be large enough to overflow here.
  if (const Mask sound = !(blocks_[block].reason == Real(kDiverged)); any(!sound)) {
    for (int i = 0; i < observation_size_; ++i) {
      observation[i] = select(sound || is_finite(observation[i]), observation[i], Real(0.0));
    }
  }
}

void Fleet::observe_hidden(std::size_t block, Real* hidden) const {
  const Block& drones = blocks_[block];
  observe_state(block, {drones.state, drones.previous_action, time(block)}, {hidden});
  const Wrench<Real> residual = residuals_.wrench(block);
  const auto usual =
      in_a_row(drones.state.body_rates, drones.state.rotor_speeds,
               airframes_.variation(drones.key).as_vector(), wind_[block], residual.force,
               residual.torque, filter_.applied(block, drones.previous_action));
  Real* rest = std::ranges::copy(usual, hidden + truth_size_).out;
  if (extras_.model() == nullptr) return;
  rest = std::ranges::copy(extras_.factors(drones.key).as_vector(), rest).out;
  const Cell<Real>* cell = extras_.cell(block);
  *rest = cell != nullptr ? kFullCellVolts - cell->voltage : Real(0.0);
}

[[gnu::noinline]] Wrench<Real> Fleet::wrench(std::size_t block) const {
  const State<Real>& state = blocks_[block].state;
  const Vec4<Real> thrusts = rotor_thrusts(airframes_[block], state.rotor_speeds);
  const Vec3<Real> airspeed = state.attitude.conjugate() * (state.velocity - wind_[block]);
  const Wrench<Real> residual = residuals_.wrench(block);
  const Wrench<Real> extra = extras_.wrench(block, state, wind_[block]);
  return {
      body_force<Real>(airframes_[block], thrusts.sum(), airspeed, residual.force + extra.force),
      body_torque<Real>(model_.constants, thrusts, residual.torque + extra.torque)};
}

[[gnu::noinline]] Imu Fleet::imu(std::size_t block) const {
  const Block& drones = blocks_[block];
  const Imu exact{drones.state.body_rates, wrench(block).force * airframes_[block].inverse_mass};
  return settings_.imu_errors.added_to(exact, drones.key, drones.steps);
}

Fleet::Conditions Fleet::conditions(std::size_t block) const {
  const Block& drones = blocks_[block];
  return {airframes_.variation(drones.key),
          extras_.factors(drones.key),
          extras_.voltage(block, drones.state.rotor_speeds),
          filter_.delay(block) * settings_.physics_step(),
          wind_[block],
          wrench(block)};
}

Vec4<Real> Fleet::cascaded_action(std::size_t block) {
  const State<Real> believed = estimate(block);
  const Goal<Real> goal = task_->pursue(block, blocks_[block].flying(), believed, time(block));
  return model_.autopilot.pursue(schedule_.mode, goal, believed, cascades_[block]);
}

}  // namespace flybots
