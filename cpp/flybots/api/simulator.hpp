// The library's entry point. It shows no Eigen and no SIMD type, so a program compiled once links
// against any backend. Arrays are C-ordered with a row per drone.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "flybots/api/layout.hpp"
#include "flybots/api/mlp.hpp"
#include "flybots/api/options.hpp"

namespace flybots {

inline constexpr std::size_t kMaxDrones = 10'000'000;

struct BatchSpec {
  std::size_t size = 1;  // worlds, each with as many rows as the option `drones` says
  int threads = 1;
  std::size_t memory = std::numeric_limits<std::size_t>::max();  // bytes; more is refused
};

/// When an ended drone starts its next episode. Until then it stands still and earns nothing.
/// The drones of a world start together, once the last of them has ended.
enum class Autoreset : std::uint8_t { kNever, kSameStep, kNextStep };

struct StepOutput {
  float* observation = nullptr;
  float* final_observation = nullptr;  // from before any restart; may be null
  float* reward = nullptr;
  bool* terminated = nullptr;
  bool* truncated = nullptr;
  std::uint8_t* reason = nullptr;
  std::vector<void*> columns = {};  // int32 for a count, bool for a flag, else float
};

/// What an extension makes of a step. Each is null unless the extension has it.
struct Judgement {
  const float* reward_terms = nullptr;    // term x drone
  const std::uint8_t* reasons = nullptr;  // they count where the task's own is kFlying
  const bool* doing_well = nullptr;
};

/// Quaternions are x, y, z, w. What is null is left alone.
template <class T>
struct StateArrays {
  T* position = nullptr;
  T* velocity = nullptr;
  T* quaternion = nullptr;
  T* body_rates = nullptr;
  T* rotor_speeds = nullptr;
};

/// Those parts, and then the rotation matrix row by row.
inline constexpr int kStateColumns = 26;

/// What the drones are subject to at present.
struct ConditionArrays {
  double* factors;          // kFactorCount + kExtraFactorCount, in the order of their options
  double* voltage;          // 1, of the battery; 0 with none
  double* action_delay;     // 1, s
  double* wind;             // 3, world frame
  double* force;            // 3, body frame: all but gravity
  double* torque;           // 3, body frame
  double* controller_gain;  // 1, a factor
  double* rotor_thrust;     // 4 factors
  double* centre_of_mass;   // 3, its shift in the body frame, m
};

/// What one drone flies among.
struct Surroundings {
  std::optional<double> ground;  // its height, m
  std::vector<TrackGate> gates;  // those that are raced
  std::vector<TrackObstacle> obstacles;
  std::optional<Bounds> bounds;
  double frame_depth = 0;
  double pad_radius = 0;  // 0 for none, as is the next
  double goal_radius = 0;
};

/// An array that changes in flight. A drone has `width` numbers of it, in `entries` of one size.
struct StoredArray {
  std::string name;
  std::size_t width;
  std::size_t entries;
};

using Snapshot = std::map<std::string, std::span<const double>>;

struct Event {
  std::size_t drone;
  int column;
  double value;
};

struct Episodes {
  std::vector<std::int32_t> lengths;
  std::vector<std::uint8_t> reasons;
  std::vector<double> columns;  // drone x column: rewards summed, the others as they ended
  std::vector<Event> events;    // each drone's in order
};

/// Each array is step x drone first.
struct Experience {
  float* observations;        // one step more than the others: the last is where flight stands
  float* final_observations;  // written only where an episode was truncated
  float* actions;             // before clipping
  float* noise;               // (action - the policy's mean) / its standard deviation
  float* rewards;
  std::uint8_t* reasons;
  double* reward_terms;  // only drone x column: summed over the steps
  float* privileged =
      nullptr;  // if wanted, these two are to `Layout::privileged` as the first two are
  float* final_privileged = nullptr;
};

/// An open-loop flight, as `backward` needs it. Only the simulator that made it can read it.
struct Unrolled {
  std::size_t steps;
  std::unique_ptr<std::byte[]> actions;
  std::vector<std::vector<std::byte>> starts;
};

/// A loss's gradient with respect to all that an open-loop flight began with.
struct FlightGradients {
  double* actions;  // step x drone x 4
  StateArrays<double> state;
  double* factors;  // as in ConditionArrays
};

/// A step of a closed loop, for `step_backward`. Only the simulator that made it can read it.
struct RecordedStep {
  std::vector<double> actions;
  std::vector<std::vector<std::byte>> starts;
  std::vector<std::uint32_t> restarted;
};

/// A recorded step's results in doubles. What is null is not worked out.
struct PreciseOutput {
  double* observation = nullptr;
  double* final_observation = nullptr;
  double* cost = nullptr;  // as `set_cost` weighs it; 0 for a drone that had ended
};

/// A loss's gradient with respect to the results of a recorded step. What is null is zero.
struct StepGradients {
  const double* observation = nullptr;
  const double* final_observation = nullptr;
  const double* cost = nullptr;
  StateArrays<const double> state = {};
  const double* variables = nullptr;  // from the next step's `step_backward`
  const bool* was_reset = nullptr;    // the drones whose worlds were reset before that next step
};

/// One horizon of backpropagation through time.
struct Horizon {
  int steps = 1;
  double gradient_limit = 100;  // on the norm of each drone's gradient with respect to its state
  /// False puts a stop-gradient on the downwash and on the random functions of the residuals'
  /// prior. Their amplitudes, which tell what speed costs, still have a gradient.
  bool is_exact = false;
  OptionValues cost = {};  // the weights and margins of the task's cost
  const float* past =
      nullptr;  // parameters for the last `past_seats` of each world, which learn nothing
  int past_seats = 0;
};

/// Called now and then during long work, on the caller's thread. It throws to interrupt.
using Poll = std::function<void()>;

/// What `observe` can give.
enum class Sight : std::uint8_t { kObservation, kTaskFrame, kPrivileged };

/// A batch of drones on one task. Bad input throws std::invalid_argument and changes nothing.
/// Calls on one simulator must not overlap.
class Simulator {
 public:
  virtual ~Simulator() = default;

  [[nodiscard]] virtual std::size_t size() const = 0;
  [[nodiscard]] virtual const Layout& layout() const = 0;

  /// The drones in `mask` (null: all) start their next episode or, given `seeds`, the first of
  /// that seed. A new simulator must be reset with seeds before anything else. There is one for
  /// each world, which restarts if all its drones are in the mask.
  virtual void reset(const std::uint64_t* seeds, const bool* mask) = 0;
  virtual void observe(Sight sight, float* rows) = 0;
  virtual void step(const float* actions, Autoreset autoreset, const StepOutput& output) = 0;

  /// A step in two halves, for a simulator with an extension. The first gives the task's own
  /// columns, and who has moved: the others have ended or diverged.
  virtual void move(const float* actions, const std::vector<void*>& task_columns, bool* moved) = 0;
  /// The second also says who has restarted.
  virtual void settle(const Judgement& judgement, Autoreset autoreset, const StepOutput& output,
                      bool* restarted) = 0;
  /// Takes an extension's frames, whenever they have changed.
  virtual void present(const float* frames, const bool* mask) = 0;
  /// The same for its force, in the world frame.
  virtual void set_force(const double* force, const bool* mask) = 0;
  /// And for drones that have just started, its `kConditionCount` conditions.
  virtual void set_conditions(const double* conditions, const bool* mask) = 0;

  /// A step that was flown elsewhere: `actions` were given, and led to `state`. The task's progress
  /// and the history move on, and no episode ends. `reasons` says what the task makes of the step.
  virtual void follow(const float* actions, const StateArrays<const double>& state,
                      std::uint8_t* reasons) = 0;

  /// `estimated` adds the observation residual.
  virtual void get_state(const StateArrays<double>& state, bool estimated) = 0;
  /// The same as `kStateColumns` columns, each with a number for every drone.
  virtual void get_state_columns(double* columns, bool estimated) = 0;
  virtual void set_state(const StateArrays<const double>& state, const bool* mask) = 0;
  virtual void get_conditions(const ConditionArrays& conditions) = 0;
  /// For a task that has a goal.
  virtual void get_goal(double* position, double* heading) = 0;
  /// Until the episode ends. `heading` may be null.
  virtual void set_goal(const double* position, const double* heading, const bool* mask) = 0;
  /// The uniform numbers from index `first` on that belong to one drone's episode.
  virtual void draw_uniform(std::size_t drone, std::uint32_t first, std::span<double> out) = 0;

  /// The course that the `random` track has laid out for one drone's episode.
  virtual Track random_track(std::size_t drone) = 0;
  virtual Surroundings surroundings(std::size_t drone) = 0;
  /// From each drone's centre to the nearest thing, up to `far`.
  virtual void get_clearance(double far, double* distances) = 0;
  /// The same along each of some unit vectors in the body frame, as drone x ray.
  virtual void get_ranges(std::span<const Triple> rays, double far, double* distances) = 0;
  /// With their noise and bias.
  virtual void get_imu(double* gyro, double* accelerometer) = 0;
  virtual void get_images(const Camera& camera, const Images& images) = 0;
  /// Throws unless so many bytes more would fit. `what` they are for, and `remedy`, go in the
  /// message.
  virtual void check_memory(double bytes, const std::string& what, const char* remedy) const = 0;

  /// What the cascaded controller would do now. It has memory: call this once before each step.
  virtual void cascaded_actions(float* actions) = 0;
  /// Flies every drone to the end of its episode.
  virtual Episodes fly(const Policies& policies, const Poll& poll) = 0;
  /// Flies `steps` steps with Gaussian noise on the actions, restarting drones as they end.
  virtual void collect(const Policies& policies, const std::array<float, kActionSize>& noise_std,
                       int steps, const Experience& experience, const Poll& poll) = 0;

  /// Throws if a flight of so many steps, and its gradients, would not fit in memory.
  virtual void check_unroll(std::size_t steps) const = 0;
  /// Flies `actions`, step x drone x 4, from the present state, and writes the state after each
  /// step. No drone ends or restarts, and the simulator is left as it was.
  virtual Unrolled unroll(std::span<const double> actions, const StateArrays<double>& states) = 0;
  /// From a loss's gradient with respect to those states.
  virtual void backward(const Unrolled& flight, const StateArrays<const double>& state_gradients,
                        const FlightGradients& gradients) = 0;
  /// Flies on for a horizon, restarting drones as they end. Returns
  /// the mean cost of a step, and writes its gradient with respect to the policy's parameters.
  virtual double policy_gradient(const Mlp& shape, const float* parameters, const Horizon& horizon,
                                 float* gradient) = 0;

  /// The weights and margins of the task's cost, for the next two. Throws if the task has none.
  virtual void set_cost(const OptionValues& weights) = 0;
  /// As `step`, with its bits. It `restarts` in the same step or never. `record` may be null.
  virtual void step_recorded(std::span<const double> actions, bool restarts,
                             const StepOutput& output, const PreciseOutput& precise,
                             RecordedStep* record) = 0;
  /// Writes the gradient with respect to the step's actions, and to the `variable_count` numbers
  /// that it began with, in an order of the simulator's own. The simulator is left as it was.
  virtual void step_backward(const RecordedStep& record, const StepGradients& given,
                             double* actions, double* variables) = 0;
  [[nodiscard]] virtual std::size_t variable_count() const = 0;

  /// All that changes in flight and does not follow from the seed. It is the same on any backend.
  [[nodiscard]] virtual std::vector<StoredArray> stored() const = 0;
  virtual void read(const std::string& name, double* rows) const = 0;
  /// An array that is missing takes the value with which its episode began.
  virtual void restore(const Snapshot& snapshot) = 0;
};

struct TaskSummary {
  std::string name;
  std::string description;
  std::vector<Option> options;  // at their defaults
};

std::vector<TaskSummary> list_tasks();

/// Every option in force, checked.
std::vector<Option> resolve_options(const std::string& task, OptionValues values);

std::vector<std::string> controller_names();

/// Every key of a controller's tune, with its value in force. Keys that it lacks are ignored.
Tune read_tune(const std::string& controller, const Tune& given);

std::unique_ptr<Simulator> make_simulator(const std::string& task, OptionValues values,
                                          const BatchSpec& batch,
                                          const std::optional<Extension>& extension = {});

}  // namespace flybots
