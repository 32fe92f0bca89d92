#include "flybots/engine/fleet.hpp"

#include <stdexcept>

#include "flybots/support/text.hpp"

namespace flybots {

Fleet::Fleet(const Settings& settings, std::unique_ptr<Task> task, std::size_t drones)
    : settings_(settings),
      task_(std::move(task)),
      storage_(drones),
      world_(settings.vehicle, settings.physics_step(), settings.gravity),
      autopilot_(settings.vehicle, settings.action_mode, settings.action_scales, settings.gravity,
                 settings.control_step(), settings.physics_step()),
      airframes_(settings_, storage_),
      wind_(settings_, storage_),
      filter_(settings_, storage_),
      residuals_(settings_, wind_, storage_),
      blocks_(storage_.allocate<Block>()),
      cascades_(storage_.allocate<CascadeMemory<Real>>()),
      layout_(task_->prepare({settings_.vehicle, autopilot_, settings.control_step()}, storage_)),
      observation_size_(layout_.observation_size()) {
  const double weight = settings.vehicle.mass * settings.gravity;
  if (autopilot_.mixer().max_thrust() <= weight) {
    throw std::invalid_argument(text("the vehicle cannot hover at this gravity: it lifts ",
                                     autopilot_.mixer().max_thrust(), " N and weighs ", weight));
  }
  layout_.reasons.insert(layout_.reasons.begin(), {{"flying"}, {"time_limit", true}, {"diverged"}});
  if (layout_.has_success) layout_.columns.push_back({"is_success", Column::Kind::kFlag});
  for (int lane = drones_in(blocks() - 1); lane < kWidth; ++lane) {
    set_lane(blocks_[blocks() - 1].reason, lane, kTimeLimit);
  }
}

[[gnu::flatten]] Real Fleet::step(std::size_t block, const Vec4<Real>& raw_action, Score& score) {
  Block& drones = blocks_[block];
  const Vec4<Real> action = clamp_each(raw_action, 1.0);

  State<Real> next = drones.state;
  fly(block, filter_.apply(block, action), next);

  // A drone that has ended, or diverges now, stays as it was.
  const Mask flying = drones.flying();
  const Mask diverged = flying && !is_finite(next);
  const Mask live = flying && !diverged;
  if (any(!live)) next = select(live, next, drones.state);
  drones.steps = select(flying, drones.steps + 1U, drones.steps);

  score.reason = kFlying;
  task_->score(block, {drones.state, next, action, drones.previous_action, time(block), live},
               score);
  drones.state = next;
  drones.previous_action = select(live, action, drones.previous_action);

  wind_.advance(block, live, drones.key, drones.steps);
  residuals_.update(block, next);
  return settle(block, live, diverged, score);
}

void Fleet::fly(std::size_t block, const ActionFilter::Applied& action, State<Real>& state) {
  const Airframe<Real>& airframe = airframes_[block];
  const Disturbance<Real> outside{wind_[block], residuals_.wrench(block)};
  const int switch_at = filter_.early_steps();
  for (int done = 0; done < settings_.physics_steps;) {
    const int until = done < switch_at ? switch_at : settings_.physics_steps;
    const Vec4<Real>& applied = done < switch_at ? action.early : action.late;
    const Autopilot<Real>::Setpoint setpoint =
        autopilot_.mode() == ActionMode::kVelocity
            ? autopilot_.follow(applied, estimate(block, state),
                                (until - done) * settings_.physics_step(), cascades_[block])
            : autopilot_.interpret(applied);
    // This is `integrate` in a loop, with the rates one step ahead of the pose. The CPU then works
    // on the pose while it waits for the rate loop's long chain of results.
    const auto next_rates = [&] {
      residuals_.prefetch_part(block, done++, settings_.physics_steps);
      return advance_rates(world_, airframe, autopilot_.rotor_speeds(setpoint, state.body_rates),
                           outside, state);
    };
    Midpoint<Real> mid = next_rates();
    while (done < until) {
      const Midpoint<Real> following = next_rates();
      advance_pose(world_, airframe, mid, outside, state);
      mid = following;
    }
    advance_pose(world_, airframe, mid, outside, state);
  }
  state.attitude = unit(state.attitude);
}

/// Adds the engine's own endings to the task's, and sums the reward of the drones that earned one.
Real Fleet::settle(std::size_t block, Mask live, Mask diverged, Score& score) {
  Block& drones = blocks_[block];
  if (settings_.max_episode_steps > 0) {
    score.end(
        score.reason == Real(kFlying) && to_real(drones.steps) >= Real(settings_.max_episode_steps),
        kTimeLimit);
  }
  score.reason = select(live, score.reason, drones.reason);
  score.end(diverged, kDiverged);
  drones.reason = score.reason;

  if (layout_.has_success) {
    Mask success = score.doing_well && (drones.flying() || truncates(score.reason));
    for (std::size_t code = 0; code < layout_.reasons.size(); ++code) {
      if (layout_.reasons[code].succeeds)
        success = success || score.reason == static_cast<double>(code);
    }
    score.columns[layout_.columns.size() - 1] = select(success, Real(1.0), Real(0.0));
  }

  const bool all_live = !any(!live);
  Real reward = 0.0;
  for (std::size_t i = 0; i < layout_.columns.size(); ++i) {
    Real& value = score.columns[i];
    const bool earned = layout_.columns[i].kind == Column::Kind::kReward;
    if (!all_live) value = select(earned ? live : is_finite(value), value, Real(0.0));
    if (earned) reward += value;
  }
  return reward;
}

[[gnu::flatten]] void Fleet::restart(std::size_t block, Mask who, const std::uint64_t* seeds) {
  Block& drones = blocks_[block];
  drones.key.episode = select(who, seeds ? Word{} : drones.key.episode + 1U, drones.key.episode);
  if (seeds != nullptr) {
    for_each_lane(who, [&](int lane) {
      set_lane(drones.key.seed[0], lane, static_cast<std::uint32_t>(seeds[lane]));
      set_lane(drones.key.seed[1], lane, static_cast<std::uint32_t>(seeds[lane] >> 32U));
    });
  }
  drones.steps = select(who, Word{}, drones.steps);
  drones.reason = select(who, Real(kFlying), drones.reason);
  drones.previous_action = select<Real, 4>(who, Vec4<Real>::Zero(), drones.previous_action);

  airframes_.restart(block, drones.key);
  wind_.restart(block, who, drones.key);
  filter_.restart(block, who, autopilot_.hover_action());
  residuals_.restart(block, who, drones.key);

  Spawn spawn{who, seeds ? who : Mask{}, drones.key, Random<Real>(drones.key, Stream::kSpawn)};
  State<Real> state = task_->spawn(block, spawn);
  state.rotor_speeds = hover_speeds(block);
  set_state(block, who, state);
  cascades_[block].restart(who, state.velocity);
}

Vec4<Real> Fleet::hover_speeds(std::size_t block) const {
  const Airframe<Real>& airframe = airframes_[block];
  const Real speed2 = settings_.gravity / (airframe.inverse_mass * airframe.thrust_coefficient);
  return autopilot_.mixer().shares().unaryExpr([&](const Real& share) {
    return min(sqrt(speed2 * share), Real(settings_.vehicle.max_rotor_speed));
  });
}

void Fleet::set_state(std::size_t block, Mask who, const State<Real>& state) {
  State<Real>& own = blocks_[block].state;
  cascades_[block].shift(who, state.velocity - own.velocity);
  own = select(who, state, own);
  residuals_.update(block, own);
}

[[gnu::flatten, gnu::noinline]] void Fleet::observe(std::size_t block,
                                                    Observation& observation) const {
  const Block& drones = blocks_[block];
  task_->observe(block, {estimate(block, drones.state), drones.previous_action, time(block)},
                 ObservationWriter(observation.data()));
  // A diverged drone's last state may be large enough to overflow here.
  if (const Mask sound = !(drones.reason == Real(kDiverged)); any(!sound)) {
    for (int i = 0; i < observation_size_; ++i) {
      observation[i] = select(sound || is_finite(observation[i]), observation[i], Real(0.0));
    }
  }
}

void Fleet::halt(std::size_t block, Mask who) {
  Block& drones = blocks_[block];
  drones.reason = select(who && drones.flying(), Real(kTimeLimit), drones.reason);
}

Mask Fleet::truncates(Real reason) const {
  Mask result{};
  for (std::size_t code = 0; code < layout_.reasons.size(); ++code) {
    if (layout_.reasons[code].truncates) result = result || reason == static_cast<double>(code);
  }
  return result;
}

Fleet::Conditions Fleet::conditions(std::size_t block) const {
  const Block& drones = blocks_[block];
  const State<Real>& state = drones.state;
  const Vec4<Real> thrusts = rotor_thrusts(airframes_[block], state.rotor_speeds);
  const Vec3<Real> airspeed = state.attitude.conjugate() * (state.velocity - wind_[block]);
  const Wrench<Real> residual = residuals_.wrench(block);
  return {airframes_.variation(drones.key),
          wind_[block],
          {body_force(airframes_[block], thrusts.sum(), airspeed, residual.force),
           world_.levers * thrusts + residual.torque}};
}

void Fleet::check_has_goal() const {
  if (!task_->goal(0, 0.0)) {
    throw std::invalid_argument("the cascaded controller flies to a point, and this task has none");
  }
}

Vec4<Real> Fleet::cascaded_action(std::size_t block) {
  return autopilot_.pursue(task_->goal(block, time(block)).value_or(Goal<Real>{}),
                           estimate(block, blocks_[block].state), cascades_[block]);
}

}  // namespace flybots
