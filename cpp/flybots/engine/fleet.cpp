#include "flybots/engine/fleet.hpp"

#include <stdexcept>

#include "flybots/control/channels.hpp"

namespace flybots {
namespace {

/// Follows the task's frame in `observe_privileged`.
std::vector<Slice> privileged_slices(const Settings& settings) {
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

Settings extended(Settings settings, const Extension& extension) {
  settings.imposed = extension.conditions;
  if (!std::ranges::all_of(settings.imposed, [](int i) { return i >= 0 && i < kConditionCount; }))
    throw std::invalid_argument("there is no such condition");
  return settings;
}

}  // namespace

Fleet::Fleet(const Settings& settings, std::unique_ptr<Task> task, const BatchSpec& batch,
             const Extension& extension)
    : extension_(extension),
      settings_(extended(settings, extension)),
      task_(std::move(task)),
      storage_(batch.size, settings.grid.seats, batch.memory),
      model_{{settings.vehicle, settings.physics_step(), settings.gravity},
             settings.autopilot<Real>()},
      schedule_{settings.action_mode, settings.physics_steps,
                settings.action_delay_steps()[0] % settings.physics_steps,
                settings.action_delay_steps()[0] < settings.action_delay_steps()[1]},
      blocks_(storage_.allocate_variable<Block>()),
      airframes_(settings_, model_.constants, storage_),
      extras_(settings_, model_.constants, airframes_, storage_),
      wind_(settings_, storage_),
      filter_(settings_, storage_),
      residuals_(settings_, wind_, storage_),
      cascades_(storage_.allocate_variable<CascadeMemory<Real>>(
          1, settings.action_mode == ActionMode::kVelocity ? Use::kEveryStep : Use::kSparse)),
      controllers_(settings_, storage_),
      dropouts_(settings_, storage_),
      obstacles_(settings_, storage_),
      rivals_(settings_, storage_),
      layout_(prepare_task(), extension, settings.ages()),
      senses_itself_(!extension.frame),
      history_(settings_, layout_, !senses_itself_, storage_),
      observation_size_(size_of(layout_.observation)),
      truth_size_(size_of(has_sensors() ? layout_.task.truth : layout_.task.frame)),
      rivals_size_(size_of(rivals_.slices())) {
  const Autopilot<double> exact = settings.autopilot<double>();
  layout_.action = action_channels(settings.vehicle, exact, settings.action_mode,
                                   settings.action_scales.yaw > 0);
  for (int i = 0; i < std::ssize(layout_.columns); ++i) {
    if (layout_.columns[i].kind == Column::Kind::kReward) reward_columns_.push_back(i);
  }
  for (int code = 0; code < std::ssize(layout_.reasons); ++code) {
    const Reason& reason = layout_.reasons[code];
    if (reason.truncates) truncating_.emplace_back(code);
    if (reason.outcome == Reason::Outcome::kSuccess) succeeding_.emplace_back(code);
    if (reason.outcome == Reason::Outcome::kOpen) open_.emplace_back(code);
  }
  layout_.tune = settings.tune;
  std::ranges::copy(exact.hover_action(settings.action_mode), layout_.hover_action.begin());
  layout_.privileged = has_sensors() ? layout_.task.truth : layout_.task.frame;
  for (const Slice& slice : privileged_slices(settings)) layout_.privileged.push_back(slice);
  if (settings.has_optional_fields()) {
    layout_.privileged.push_back(
        {"extra_factors", kExtraFactorCount, "on optional fields", {0.1}, {1}});
    layout_.privileged.push_back({"sag", 1, "of a cell of the battery, V", {0.5}});
  }
  extras_.place_ground(task_->scenery(0));
  constexpr double kResultsHeld = 4;  // two steps' observations, and their final ones
  storage_.check_memory(
      static_cast<double>(size()) * (kResultsHeld * sizeof(float) * observation_size_ + 100),
      text(size(), " drones"), "lower num_envs");
  name_arrays();
  if (extension.has_force) {
    forces_ = storage_.allocate_variable<Vec3<Real>>();
    storage_.name("outside_force", forces_, forces_[0]);
  }
  if (settings_.imposes()) {
    imposed_ = storage_.allocate<Real>(kConditionCount, Use::kSparse);
    storage_.name_row("imposed_conditions", imposed_, 1);
  }
  if (extension.script)
    programs_ = std::make_unique<Programs>(*extension.script, layout_, storage_);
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
  if (obstacles_) layout.reasons.push_back({"obstacle_collision"});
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

void Fleet::watch(std::size_t group, std::span<Move> moves, Tape& tape) {
  tape.clear();
  storage_.for_each_variable(group, [&](std::span<const Real> numbers) { tape.watch(numbers); });
  tape.watch(moves);
}

void Fleet::record_airframe(std::size_t block, Factors& factors, Tape& tape) const {
  factors = drawn(block).factors;
  tape.record(stage<build_airframe<Real>>, model_.constants, factors.usual, airframes_[block]);
  if (const ExtraModel<Real>* model = extras_.model()) {
    tape.record(stage<build_extras<Real>>, model_.constants, model->constants, factors.usual,
                factors.extra, extras_[block]);
  }
}

double Fleet::tape_bytes_per_step() const {
  const double delay = settings_.action_delay + 3 * settings_.action_delay_range.high;
  // Each thing may be near enough for a cost, and for three proximity features.
  const Scenery all = scenery(0);
  const auto things = static_cast<double>(all.gates.size() + all.obstacles.size());
  const double stages =
      ((settings_.has_extras() ? 14.0 : 4.0) + (settings_.law ? 2 : 0)) * settings_.physics_steps +
      delay * settings_.control_rate + 10 * settings_.history + 2 * settings_.history_span +
      6 * seats() + 4 * things + 50;
  return seats() * stages * (40 * sizeof(Real) + 100) +
         (programs_ ? programs_->tape_bytes_per_step() : 0);
}

void Fleet::set_cost(const OptionValues& values) {
  Options options(values);
  endings_weight_ = options.number("endings", 1, kNotNegative, "of a script's barriers");
  rivals_.read_cost(options);
  task_->read_cost(options);
  options.check_complete();
}

}  // namespace flybots
