// The library's front door. It shows no Eigen and no SIMD type, so a program compiled once links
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
  double* factors;       // kFactorCount + kExtraFactorCount, in the order of their options
  double* voltage;       // 1, of the battery; 0 with none
  double* action_delay;  // 1, s
  double* wind;          // 3, world frame
  double* force;         // 3, body frame: all but gravity
  double* torque;        // 3, body frame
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
  float* noise;               // (action - the policy's mean) / deviation
  float* rewards;
  std::uint8_t* reasons;
  double* reward_terms;     // only drone x column: summed over the steps
  float* hidden = nullptr;  // if wanted, these two are to `Layout::hidden` as the first two are
  float* final_hidden = nullptr;
};

/// An open-loop flight, as `backward` needs it. Only the simulator that made it can read it.
struct Unrolled {
  std::vector<double> actions;
  std::vector<std::vector<std::byte>> starts;
};

/// A loss's slopes in all that an open-loop flight began with.
struct FlightSlopes {
  double* actions;  // step x drone x 4
  StateArrays<double> state;
  double* factors;  // as in ConditionArrays
};

/// What a racer is charged, in metres of progress. Lengths are in m, and speeds in m/s.
struct RaceLesson {
  double length = 1;              // 1 for gates of 1.2 m
  double progress = 1;            // for each m still to go to the gate
  double guide = 0;               // for each m that it flies otherwise than the guide asks
  double guide_acceleration = 1;  // which sets the guide's speeds, m/s^2
  double miss = 200;              // for each m^2 by which it crosses a gate outside its middle
  double free_share = 0.55;       // of the room in a gate: that middle
  double centring = 1;            // at 1, cutting a corner at a gate gains no progress
  double drift = 0;               // deviations of the estimate's drift to leave room for
  double bar = 53;                // for each step near a frame, an obstacle or the bounds
  double margin = 0.2;            // what is near, for the last two
  double frame_margin = 0.2;  // and for a frame with the usual room; it is less for a tighter one
  double ground = 2;          // for each step and m^2 below the safe height
  double safe_height = 0.5;
  double rates = 2e-3;   // for the squares of the last three actions
  double change = 5e-3;  // and for those of each action's change
  double least_speed = 1;
  double top_speed = 100;
  double look = 0;          // for each step of looking away from the next gate
  double look_cone = 0.85;  // the cosine of the angle off the camera's axis that is free
};

/// One window of learning by gradients.
struct Lesson {
  int steps = 1;
  double slope_limit = 100;  // on the length of each drone's slope in its state
  RaceLesson race = {};

  double rival = 0;         // for each step and m^2 by which a drone is too near a rival
  double rival_margin = 0;  // what is too near, m
  Policies past = {};       // flies the last `past_seats` of each world, and learns nothing
  int past_seats = 0;
};

/// Called now and then during long work, on the caller's thread. It throws to interrupt.
using Poll = std::function<void()>;

/// What `observe` can give.
enum class Sight : std::uint8_t { kObservation, kTaskFrame, kHidden };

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
  virtual void check_room(double bytes, const std::string& what, const char* remedy) const = 0;

  /// What the cascaded controller would do now. It has memory: call this once before each step.
  virtual void cascaded_actions(float* actions) = 0;
  /// Flies every drone to the end of its episode.
  virtual Episodes fly(const Policies& policies, const Poll& poll) = 0;
  /// Flies `steps` steps with Gaussian noise on the actions, restarting drones as they end.
  virtual void collect(const Policies& policies, const std::array<float, kActionSize>& deviation,
                       int steps, const Experience& experience, const Poll& poll) = 0;

  /// Throws if a flight of so many steps, and its slopes, would not fit in memory.
  virtual void check_unroll(std::size_t steps) const = 0;
  /// Flies `actions`, step x drone x 4, from the present state, and writes the state after each
  /// step. No drone ends or restarts, and the simulator is left as it was.
  virtual Unrolled unroll(std::span<const double> actions, const StateArrays<double>& states) = 0;
  /// From a loss's slopes in those states. Gusts and residuals are held constant.
  virtual void backward(const Unrolled& flight, const StateArrays<const double>& state_slopes,
                        const FlightSlopes& slopes) = 0;
  /// Flies on for a window by the task's rules of practice, restarting drones as they end. Returns
  /// the mean loss of a step, and writes its gradient in the policy's parameters.
  virtual double practise(const Mlp& shape, const float* parameters, const Lesson& lesson,
                          float* gradient) = 0;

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

std::unique_ptr<Simulator> make_simulator(const std::string& task, OptionValues values,
                                          const BatchSpec& batch,
                                          const std::optional<Extension>& extension = {});

}  // namespace flybots
