// The library's front door. It shows no Eigen and no SIMD type, so a program compiled once links
// against any backend. Arrays are C-ordered with a row per drone.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "flybots/api/layout.hpp"
#include "flybots/api/mlp.hpp"
#include "flybots/api/options.hpp"

namespace flybots {

inline constexpr std::size_t kMaxDrones = 10'000'000;

/// When an ended drone starts its next episode. Until then it stands still and earns nothing.
enum class Autoreset : std::uint8_t { kNever, kSameStep, kNextStep };

struct StepOutput {
  float* observation = nullptr;
  float* final_observation = nullptr;  // from before any restart; may be null
  float* reward = nullptr;
  bool* terminated = nullptr;
  bool* truncated = nullptr;
  std::uint8_t* reason = nullptr;
  std::array<void*, kMaxColumns> columns{};  // int32 for a count, bool for a flag, else float
};

/// Quaternions are x, y, z, w. `set_state` leaves alone what is null.
template <class T>
struct StateArrays {
  T* position = nullptr;
  T* velocity = nullptr;
  T* quaternion = nullptr;
  T* body_rates = nullptr;
  T* rotor_speeds = nullptr;
};

/// What the drones are subject to at present.
struct ConditionArrays {
  double* factors;  // 5: mass, inertia, thrust, motor lag and drag, over the nominal vehicle's
  double* wind;     // 3, world frame
  double* force;    // 3, body frame: all but gravity
  double* torque;   // 3, body frame
};

/// Networks of one shape. The batch is split evenly among them, in order.
struct Policies {
  const Mlp* shape = nullptr;  // null for the cascaded controller
  const float* parameters = nullptr;
  std::size_t count = 1;
};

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
  double* reward_terms;  // only drone x column: summed over the steps
};

/// Called now and then during long work, on the caller's thread. It throws to interrupt.
using Poll = std::function<void()>;

/// A batch of drones on one task. Bad input throws std::invalid_argument and changes nothing.
/// Calls on one simulator must not overlap.
class Simulator {
 public:
  virtual ~Simulator() = default;

  [[nodiscard]] virtual std::size_t size() const = 0;
  [[nodiscard]] virtual const Layout& layout() const = 0;
  [[nodiscard]] virtual const std::vector<Option>& options() const = 0;

  /// The drones in `mask` (null: all) start their next episode or, given `seeds`, the first of
  /// that seed. A new simulator must be reset with seeds before anything else.
  virtual void reset(const std::uint64_t* seeds, const bool* mask) = 0;
  virtual void observe(float* observation) = 0;
  virtual void step(const float* actions, Autoreset autoreset, const StepOutput& output) = 0;
  /// Ends these drones' episodes from outside, as if at the time limit.
  virtual void halt(const bool* mask) = 0;

  /// `estimated` adds the observation residual.
  virtual void get_state(const StateArrays<double>& state, bool estimated) = 0;
  virtual void set_state(const StateArrays<const double>& state, const bool* mask) = 0;
  virtual void get_conditions(const ConditionArrays& conditions) = 0;
  /// The uniform numbers from index `first` on that belong to one drone's episode.
  virtual void draw_uniform(std::size_t drone, std::uint32_t first, std::span<double> out) = 0;

  /// The course that the `random` track has laid out for one drone's episode.
  virtual Track random_track(std::size_t drone) = 0;

  /// What the cascaded controller would do now. It has memory: call this once before each step.
  virtual void cascaded_actions(float* actions) = 0;
  /// Flies every drone to the end of its episode.
  virtual Episodes fly(const Policies& policies, const Poll& poll) = 0;
  /// Flies `steps` steps with Gaussian noise on the actions, restarting drones as they end.
  virtual void collect(const Policies& policies, const std::array<float, kActionSize>& deviation,
                       int steps, const Experience& experience, const Poll& poll) = 0;

  /// All that changes in flight. It loads into a simulator with the same task, options and size,
  /// on any backend of the same precision.
  [[nodiscard]] virtual std::vector<std::byte> snapshot() const = 0;
  virtual void restore(std::span<const std::byte> snapshot) = 0;
};

struct TaskSummary {
  std::string name;
  std::string description;
  std::vector<Option> options;  // at their defaults
};

std::vector<TaskSummary> list_tasks();

/// Every option in force, checked as far as it can be with no drones.
std::vector<Option> resolve_options(const std::string& task, OptionValues values);

std::unique_ptr<Simulator> make_simulator(const std::string& task, OptionValues values,
                                          std::size_t size, int threads);

}  // namespace flybots
