// What drones observe, and what callers may read of them.
#include "flybots/engine/fleet.hpp"

namespace flybots {

template <class Run>
[[gnu::noinline]] void Fleet::sense(std::size_t group, Run& run) {
  if (!history_ || !(senses_itself_ || programs_)) return;
  if (programs_) run_script(Part::kObserve, group, run);
  for_each_seat(group, [&](std::size_t block, int /*seat*/) {
    if (senses_itself_) observe_task(block, history_.present(block), run);
    history_.forget(block, is_fresh(block));
  });
}

void Fleet::present(std::size_t block, Mask who, const Real* frame) {
  kDirect.copy(who, frame, history_.present(block), size_of(layout_.frame));
  history_.forget(block, who && is_fresh(block));
}

template <class Run>
[[gnu::flatten, gnu::noinline]] void Fleet::observe_task(std::size_t block, Real* frame,
                                                         Run& run) const {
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
    observe_state(block, {believed, drones.previous_action, time(block)}, {frame, tape_of(run)});
  };
  if (dropouts_) [[unlikely]]
    return observe_as(dropouts_[block]);
  believe(block, run, observe_as);
}

template <class Run>
void Fleet::observe(std::size_t block, Real* observation, Run& run) const {
  history_ ? history_.read(block, observation, run) : observe_task(block, observation, run);
  // A diverged drone's last state may be large enough to overflow here.
  if (const Mask sound = !(blocks_[block].reason == Real(kDiverged)); any(!sound)) {
    for (int i = 0; i < observation_size_; ++i) {
      observation[i] = select(sound || is_finite(observation[i]), observation[i], Real(0.0));
    }
  }
}

void Fleet::observe_privileged(std::size_t block, Real* privileged) const {
  const Block& drones = blocks_[block];
  observe_state(block, {drones.state, drones.previous_action, time(block)}, {privileged});
  const Wrench<Real> residual = residual_wrench(block);
  const Factors factors = drawn(block).factors;
  const auto usual = in_a_row(drones.state.body_rates, drones.state.rotor_speeds,
                              factors.usual.as_vector(), wind_[block], residual.force,
                              residual.torque, filter_.applied(block, drones.previous_action));
  Real* rest = std::ranges::copy(usual, privileged + truth_size_).out;
  if (!settings_.has_optional_fields()) return;
  rest = std::ranges::copy(factors.extra.as_vector(), rest).out;
  const Cell<Real>* cell = extras_.cell(block);
  *rest = cell != nullptr ? kFullCellVolts - cell->voltage : Real(0.0);
}

[[gnu::noinline]] Wrench<Real> Fleet::wrench(std::size_t block) const {
  const State<Real>& state = blocks_[block].state;
  const Vec4<Real> thrusts = rotor_thrusts(airframes_[block], state.rotor_speeds);
  const Vec3<Real> airspeed = state.attitude.conjugate() * (state.velocity - wind_[block]);
  const Wrench<Real> residual = residual_wrench(block);
  Wrench<Real> extra = extras_.wrench(block, state, wind_[block]);
  if (forces_) extra.force += state.attitude.conjugate() * forces_[block];
  return {
      body_force<Real>(airframes_[block], thrusts.sum(), airspeed, residual.force + extra.force),
      body_torque<Real>(model_.constants, thrusts, residual.torque + extra.torque)};
}

[[gnu::noinline]] Imu Fleet::imu(std::size_t block) const {
  const Block& drones = blocks_[block];
  Imu exact{drones.state.body_rates, wrench(block).force * airframes_[block].inverse_mass};
  if (settings_.floor) {  // which pushes a standing drone up as hard as gravity pulls
    const Vec3<Real> up = drones.state.attitude.conjugate() * Vec3<Real>::UnitZ();
    const Mask stands = drones.state.velocity.squaredNorm() == 0.0 &&
                        drones.state.position.z() < extras_.model()->constants.ground + 1e-3;
    exact.accelerometer =
        select<Real, 3>(stands, up * Real(settings_.gravity), exact.accelerometer);
  }
  return settings_.imu_errors.added_to(exact, drones.key, drones.steps);
}

Fleet::Conditions Fleet::conditions(std::size_t block) const {
  const Block& drones = blocks_[block];
  return {drawn(block), extras_.voltage(block, drones.state.rotor_speeds),
          filter_.delay(block) * settings_.physics_step(), wind_[block], wrench(block)};
}

Vec4<Real> Fleet::cascaded_action(std::size_t block) {
  const State<Real> believed = estimate(block);
  const Goal<Real> goal = task_->pursue(block, blocks_[block].flying(), believed, time(block));
  return model_.autopilot.pursue(schedule_.mode, goal, believed, cascades_[block]);
}

template void Fleet::sense(std::size_t, const Direct&);
template void Fleet::sense(std::size_t, Tape&);
template void Fleet::observe_task(std::size_t, Real*, const Direct&) const;
template void Fleet::observe_task(std::size_t, Real*, Tape&) const;
template void Fleet::observe(std::size_t, Real*, const Direct&) const;
template void Fleet::observe(std::size_t, Real*, Tape&) const;

}  // namespace flybots
