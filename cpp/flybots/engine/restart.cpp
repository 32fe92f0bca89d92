// Starting episodes, and setting their state from outside.
#include "flybots/engine/fleet.hpp"

namespace flybots {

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
  if (programs_ || imposed_) spawn_script(group, who);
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
  if (obstacles_) obstacles_.restart(block, who, world);
  if (rivals_) rivals_.set_present(block, who, who);
  filter_.restart(block, who, drones.key, model_.autopilot.hover_action(schedule_.mode));
  residuals_.restart(block, who, drones.key);
  history_.restart(block, who);
  dropouts_.restart(block, who);

  Spawn spawn{who, reseeded, world, Random<Real>(world, Stream::kSpawn), grid_offset(block)};
  State<Real> state = task_->spawn(block, spawn);
  const Real thrust = fit_start(block, spawn, state);
  if (extras_.model() != nullptr) extras_.restart(block, who, drones.key, state.rotor_speeds);
  set_state(block, who, state);
  cascades_[block].restart(who, state.velocity);
  if (!controllers_.are_plain()) controllers_.restart(block, who, drones.key, thrust, state);
}

Real Fleet::fit_start(std::size_t block, const Spawn& spawn, State<Real>& state) const {
  state.rotor_speeds = hover_speeds(block);
  if (const double reach = settings_.action_scales.yaw; reach > 0) {
    // Mellinger's torque fades to nothing half a turn off its command, so start within reach.
    const Real heading = -heading_error<Real>(state.attitude, 1.0, 0.0);
    const Real turn = select(abs(heading) > reach, heading * (reach / kPi - 1), Real(0.0));
    state.attitude = from_euler<Real>(0.0, 0.0, turn) * state.attitude;
  }
  const Real weight = settings_.vehicle.mass * settings_.gravity;
  if (extras_.model() == nullptr) return weight;
  const auto& floor = extras_.model()->floor;
  if (!floor) return weight;
  state = select(spawn.is_under_way, state, floor->standing(state));
  return select(spawn.is_under_way, weight, Real(0.0));
}

/// Starting the stored episode anew rebuilds all that follows from its key, and gives an array
/// that the snapshot lacks its restart value.
void Fleet::restore(std::size_t group, const Snapshot& snapshot) {
  const auto take_all = [&](std::size_t block) {
    for (const auto& [name, rows] : snapshot) storage_.write(name, block, rows.data());
  };
  for_each_seat(group, [&](std::size_t block, int /*seat*/) {
    take_all(block);
    begin_episode(block, occupied(block), occupied(block));
  });
  spawn_script(group, occupied(group * seats()));
  for_each_seat(group, [&](std::size_t block, int /*seat*/) {
    take_all(block);
    impose(block, Mask{});
    task_->recall(block);
  });
  refresh(group);
  if (!history_ || snapshot.contains("past_frames")) return;
  for_each_seat(group,
                [&](std::size_t block, int /*seat*/) { history_.forget(block, occupied(block)); });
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
  controllers_.shift(block, who, state.body_rates - own.body_rates);
  own = select(who, state, own);
}

void Fleet::follow(std::size_t block, Move& move, const State<Real>& measured) {
  Block& drones = blocks_[block];
  const Mask all = occupied(block);
  move.from = drones.state.position;
  clip_action(move.action);
  set_state(block, all, measured);
  drones.steps = drones.steps + 1U;
  move.score.reason = kFlying;
  task_->follow(
      block,
      {move.from, drones.state, move.action, drones.previous_action, time(block), all, move.gap},
      move.score);
  drones.previous_action = move.action;
  if (history_) history_.push(block, all, move.action, kDirect);
}

void Fleet::refresh(std::size_t group) {
  Lookahead none;
  disturb(group, {}, kDirect, none);
  sense(group, kDirect);
}

}  // namespace flybots
