// The Simulator: finds a task, and hands each call to the fleet's blocks.
#include "flybots/api/simulator.hpp"

#include <stdexcept>

#include "flybots/geometry/random_track.hpp"
#include "flybots/rollout/bptt.hpp"
#include "flybots/rollout/closed_loop.hpp"
#include "flybots/rollout/episodes.hpp"
#include "flybots/rollout/unroll.hpp"
#include "flybots/sensors/raster.hpp"
#include "flybots/tasks/registry.hpp"

namespace flybots {
namespace {

/// A task and its settings, with no drones yet.
struct Setup {
  Setup(const TaskKind& kind, OptionValues values)
      : options(std::move(values)),
        task(kind.create(options)),
        settings(options, kind.defaults, task->duration()) {
    task->state_needs(options, settings.grid);
  }

  void check() const {
    options.check_complete();
    settings.check();
  }

  Options options;
  std::unique_ptr<Task> task;
  Settings settings;
};

const TaskKind& find_task(const std::string& task) {
  std::vector<std::string> names;
  for (const TaskKind& kind : kTasks) {
    if (task == kind.name) return kind;
    names.emplace_back(kind.name);
  }
  throw std::invalid_argument(text("unknown task '", task, "'; choose from ", joined(names)));
}

void draw_images(const Fleet& fleet, int threads, const Camera& camera, const Images& images) {
  constexpr std::size_t kPixelsPerPiece = 30'000;
  const Lens lens(camera);
  const std::size_t pixels = static_cast<std::size_t>(camera.width) * camera.height;
  // A few large images are shared out too, so a piece may be a part of a block.
  const std::size_t grain = std::bit_ceil(kPixelsPerPiece / pixels + 1);
  parallel_for(fleet.blocks() * kWidth, grain, threads, [&](std::size_t next, std::size_t end) {
    for (std::size_t block = next / kWidth; next < end; ++block) {
      const Rows at = fleet.rows(block);
      const Scenery scenery = fleet.scenery(block);
      const Crowd crowd = fleet.crowd(block);
      Raster raster(lens, scenery, crowd, fleet[block].state);
      for (; next < std::min(end, (block + 1) * kWidth); ++next) {
        const int lane = static_cast<int>(next % kWidth);
        if (lane >= at.count) continue;
        const std::size_t first = at.of(lane) * pixels;
        raster.draw(lane, {images.depth != nullptr ? images.depth + first : nullptr,
                           images.labels != nullptr ? images.labels + first : nullptr});
      }
    }
  });
}

class Engine final : public ClosedLoopStepper {
 public:
  using ClosedLoopStepper::ClosedLoopStepper;

  [[nodiscard]] std::size_t size() const override { return fleet_.size(); }
  [[nodiscard]] const Layout& layout() const override { return fleet_.layout(); }

  void reset(const std::uint64_t* seeds, const bool* mask) override {
    for_each_group(fleet_, threads_, [&](std::size_t group) {
      Mask who = !Mask{};
      fleet_.for_each_seat(group, [&](std::size_t block, int /*seat*/) {
        who = who && chosen(fleet_, block, mask);
      });
      if (any(who)) fleet_.restart(group, who, seeds ? seeds + group * kWidth : nullptr);
    });
  }

  void get_state(const StateArrays<double>& state, bool estimated) override {
    for_each_block([&](std::size_t block) {
      write_state(fleet_.rows(block), estimated ? fleet_.estimate(block) : fleet_[block].state,
                  state);
    });
  }

  void get_state_columns(double* columns, bool estimated) override {
    for_each_block([&](std::size_t block) {
      write_state_columns(fleet_.rows(block),
                          estimated ? fleet_.estimate(block) : fleet_[block].state, size(),
                          columns);
    });
  }

  void set_state(const StateArrays<const double>& state, const bool* mask) override {
    change(mask, [&](std::size_t block, Mask who) {
      State<Real> changed = fleet_[block].state;
      read_state(fleet_.rows(block), who, state, changed);
      fleet_.set_state(block, who, changed);
    });
  }

  void set_force(const double* force, const bool* mask) override {
    if (fleet_.force(0) == nullptr) throw std::invalid_argument("this task has no force");
    for_each_block([&](std::size_t block) {
      read_rows(fleet_.rows(block), chosen(fleet_, block, mask), force, fleet_.force(block)->data(),
                3);
    });
  }

  void set_conditions(const double* conditions, const bool* mask) override {
    if (fleet_.imposed(0) == nullptr) throw std::invalid_argument("this task sets no conditions");
    change(mask, [&](std::size_t block, Mask who) {
      read_rows(fleet_.rows(block), who, conditions, fleet_.imposed(block), kConditionCount);
      fleet_.impose(block, who);
    });
  }

  void get_conditions(const ConditionArrays& conditions) override {
    for_each_block([&](std::size_t block) {
      const auto [drawn, voltage, delay, wind, wrench] = fleet_.conditions(block);
      const auto& [factors, gain, imbalance] = drawn;
      write_rows(fleet_.rows(block), factors.as_row(), conditions.factors);
      write_rows(fleet_.rows(block), std::array{voltage}, conditions.voltage);
      write_rows(fleet_.rows(block), std::array{delay}, conditions.action_delay);
      write_rows(fleet_.rows(block), wind, conditions.wind);
      write_rows(fleet_.rows(block), wrench.force, conditions.force);
      write_rows(fleet_.rows(block), wrench.torque, conditions.torque);
      write_rows(fleet_.rows(block), std::array{gain}, conditions.controller_gain);
      write_rows(fleet_.rows(block), imbalance.rotor_thrust, conditions.rotor_thrust);
      write_rows(fleet_.rows(block), imbalance.centre_of_mass, conditions.centre_of_mass);
    });
  }

  void get_goal(double* position, double* heading) override {
    for_each_block([&](std::size_t block) {
      const Goal<Real> goal = fleet_.task().goal(block, fleet_.time(block)).value_or(Goal<Real>{});
      write_rows(fleet_.rows(block), goal.position, position);
      write_rows(fleet_.rows(block), std::array{goal.heading}, heading);
    });
  }

  void set_goal(const double* position, const double* heading, const bool* mask) override {
    for (std::size_t drone = 0; drone < size(); ++drone) {
      const double* at = position + 3 * drone;
      if (mask == nullptr || mask[drone])
        fleet_.task().check_goal({at[0], at[1], at[2]}, heading != nullptr);
    }
    change(mask, [&](std::size_t block, Mask who) {
      Goal<Real> goal = fleet_.task().goal(block, 0.0).value_or(Goal<Real>{});
      read_rows(fleet_.rows(block), who, position, goal.position.data(), 3);
      if (heading != nullptr) read_rows(fleet_.rows(block), who, heading, &goal.heading, 1);
      fleet_.task().set_goal(block, who, goal);
    });
  }

  void draw_uniform(std::size_t drone, std::uint32_t first, std::span<double> out) override {
    Random<double> random(fleet_[block_of(drone)].key.of_lane<double>(lane_of(drone)),
                          Stream::kUser, first);
    for (double& value : out) value = random.uniform(0, 1);
  }

  Track random_track(std::size_t drone) override {
    return flybots::random_track(fleet_.world_key(block_of(drone)).of_lane<double>(lane_of(drone)));
  }

  Surroundings surroundings(std::size_t drone) override {
    const Scenery scenery = fleet_.scenery(block_of(drone));
    const int lane = lane_of(drone);
    Surroundings result{{}, {}, {}, {}, 0, scenery.pad_radius, scenery.goal_radius};
    if (scenery.ground != Scenery::kNoGround) result.ground = scenery.ground;
    if (scenery.bounds != nullptr) result.bounds = *scenery.bounds;
    for (const Gate<Real>& gate : scenery.gates) {
      if (const auto own = describe(of_lane(gate, lane))) result.gates.push_back(*own);
      result.frame_depth = get_lane(gate.frame_depth, lane);
    }
    for (const Obstacle<Real>& obstacle : scenery.obstacles)
      result.obstacles.push_back(describe(of_lane(obstacle, lane)));
    return result;
  }

  void get_clearance(double far, double* distances) override {
    for_each_block([&](std::size_t block) {
      const Real distance = fleet_.scenery(block).distance(fleet_[block].state.position);
      write_rows(fleet_.rows(block), std::array{min(distance, Real(far))}, distances);
    });
  }

  void get_ranges(std::span<const Triple> rays, double far, double* distances) override {
    for_each_block([&](std::size_t block) {
      const Scenery scenery = fleet_.scenery(block);
      const State<Real>& state = fleet_[block].state;
      std::vector<Real> ranges(rays.size());
      for (std::size_t i = 0; i < rays.size(); ++i) {
        ranges[i] = scenery.raycast(state.position, state.attitude * broadcast<Real>(rays[i]), far);
      }
      write_rows(fleet_.rows(block), ranges, distances);
    });
  }

  void get_imu(double* gyro, double* accelerometer) override {
    for_each_block([&](std::size_t block) {
      const Imu imu = fleet_.imu(block);
      write_rows(fleet_.rows(block), imu.gyro, gyro);
      write_rows(fleet_.rows(block), imu.accelerometer, accelerometer);
    });
  }

  void get_images(const Camera& camera, const Images& images) override {
    if (!camera.is_valid()) throw std::invalid_argument("there is no such camera");
    draw_images(fleet_, threads_, camera, images);
  }

  void check_memory(double bytes, const std::string& what, const char* remedy) const override {
    fleet_.storage().check_memory(bytes, what, remedy);
  }

  void cascaded_actions(float* actions) override {
    fleet_.prepare_to_pursue();
    for_each_block([&](std::size_t block) {
      write_rows(fleet_.rows(block), fleet_.cascaded_action(block), actions);
    });
  }

  Episodes fly(const Policies& policies, const Poll& poll) override {
    return fly_episodes(fleet_, threads_, policies, poll);
  }

  void collect(const Policies& policies, const std::array<float, kActionSize>& noise_std, int steps,
               const Experience& experience, const Poll& poll) override {
    collect_experience(fleet_, threads_, policies, noise_std, steps, experience, poll);
  }

  void check_unroll(std::size_t steps) const override {
    flybots::check_unroll(fleet_, threads_, steps);
  }

  Unrolled unroll(std::span<const double> actions, const StateArrays<double>& states) override {
    return flybots::unroll(fleet_, threads_, actions, states);
  }

  void backward(const Unrolled& flight, const StateArrays<const double>& state_gradients,
                const FlightGradients& gradients) override {
    tapes_.resize(threads_);
    flybots::backward(fleet_, tapes_, flight, state_gradients, gradients);
  }

  double policy_gradient(const Mlp& shape, const float* parameters, const Horizon& horizon,
                         float* gradient) override {
    return bptt_.policy_gradient(shape, parameters, horizon, gradient);
  }

  [[nodiscard]] std::vector<StoredArray> stored() const override {
    return fleet_.storage().stored();
  }

  void read(const std::string& name, double* rows) const override {
    fleet_.storage().read(name, rows);
  }

  void restore(const Snapshot& snapshot) override {
    for (const auto& [name, rows] : snapshot) fleet_.storage().check(name, rows);
    if (const auto found = snapshot.find("reason"); found != snapshot.end()) {
      for (const double code : found->second) {
        if (!(code >= 0 && code < static_cast<double>(layout().reasons.size()))) {
          throw std::invalid_argument(
              text("the stored array reason holds the unknown code ", code));
        }
      }
    }
    for_each_group(fleet_, threads_, [&](std::size_t group) { fleet_.restore(group, snapshot); });
  }

 private:
  /// Calls `work(block, who)` for the drones in `mask`, and then refreshes their groups.
  template <class Work>
  void change(const bool* mask, const Work& work) {
    for_each_group(fleet_, threads_, [&](std::size_t group) {
      bool is_changed = false;
      fleet_.for_each_seat(group, [&](std::size_t block, int /*seat*/) {
        const Mask who = chosen(fleet_, block, mask);
        if (any(who)) work(block, who);
        is_changed = is_changed || any(who);
      });
      if (is_changed) fleet_.refresh(group);
    });
  }

  [[nodiscard]] std::size_t block_of(std::size_t drone) const {
    if (drone >= size()) throw std::out_of_range(text("there is no drone ", drone));
    return drone / fleet_.seats() / kWidth * fleet_.seats() + drone % fleet_.seats();
  }

  [[nodiscard]] int lane_of(std::size_t drone) const {
    return static_cast<int>(drone / fleet_.seats() % kWidth);
  }

  Bptt bptt_{fleet_, threads_};
  std::vector<Tape> tapes_;  // kept for their memory
};

}  // namespace

std::vector<TaskSummary> list_tasks() {
  std::vector<TaskSummary> tasks;
  tasks.reserve(kTasks.size());
  for (const TaskKind& kind : kTasks) {
    tasks.push_back({kind.name, kind.description, Setup(kind, {}).options.declared()});
  }
  return tasks;
}

std::vector<Option> resolve_options(const std::string& task, OptionValues values) {
  const Setup setup(find_task(task), std::move(values));
  setup.check();
  return setup.options.declared();
}

std::vector<std::string> controller_names() {
  return {kControllerNames.begin(), kControllerNames.end()};
}

Tune read_tune(const std::string& controller, const Tune& given) {
  return Setup(Free::kKind, {{"controller", controller}, {"vehicle", Vehicle{.tune = given}}})
      .settings.tune;
}

std::unique_ptr<Simulator> make_simulator(const std::string& task, OptionValues values,
                                          const BatchSpec& batch,
                                          const std::optional<Extension>& extension) {
  if (batch.threads < 1) throw std::invalid_argument("threads must be at least 1");
  Setup setup(find_task(task), std::move(values));
  setup.check();
  for (const Option& option : setup.options.declared()) {
    if (!option.refusal.empty()) throw std::invalid_argument(option.refusal);
  }
  if (const std::size_t most = kMaxDrones / setup.settings.grid.seats;
      batch.size < 1 || batch.size > most) {
    throw std::invalid_argument(text("num_envs must be from 1 to ", most, "; got ", batch.size));
  }
  return std::make_unique<Engine>(setup.settings, std::move(setup.task), batch, extension);
}

}  // namespace flybots
