// What a task's inputs and outputs mean.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "flybots/api/script.hpp"
#include "flybots/api/vehicle.hpp"

namespace flybots {

inline constexpr int kActionSize = 4;
inline constexpr int kMaxSeats = 8;  // drones in a world
inline constexpr int kMaxObservationSize = 1 << 20;

/// A named run of the observation. Learners feed their networks (value - centre) / spread.
struct Slice {
  std::string name;
  int size = 0;
  std::string meaning;
  std::vector<double> spread = {1};  // one for all, or one each
  std::vector<double> centre = {0};
  bool is_delayed = true;  // false for what a drone knows with no sensor
  int columns = 0;         // of an image
};

/// One number per drone and step.
struct Column {
  enum class Kind : std::uint8_t {
    kReward,   // a term of the reward, which is their sum
    kCount,    // a whole number that describes the episode so far
    kMeasure,  // a real number that does
    kFlag,     // true or false
    kEvent,    // zero, but for the step on which something was measured
  };

  std::string name;
  Kind kind = Kind::kReward;
};

/// Why an episode ends.
struct Reason {
  enum class Outcome : std::uint8_t {
    kFailure,
    kOpen,  // a success if the drone was doing well
    kSuccess,
  };

  std::string name;
  Outcome outcome = Outcome::kFailure;
  bool truncates = false;  // the episode could have gone on
};

/// The codes that all tasks share. A task's own follow on.
enum CommonReason : std::uint8_t { kFlying, kTimeLimit, kDiverged, kFirstTaskReason };

/// What one number of the smoothed action commands. It is linear on each side of 0.
struct Channel {
  std::string name;
  std::string unit;
  std::array<double, 3> commands;  // at -1, 0 and 1
};

inline int size_of(const std::vector<Slice>& slices) {
  int size = 0;
  for (const Slice& slice : slices) size += slice.size;
  return size;
}

/// What a task says of itself.
struct TaskLayout {
  std::vector<Slice> frame;  // what is sensed at one moment
  std::vector<Column> columns;
  std::vector<Reason> reasons;  // its own
  bool has_success = true;
  bool has_goal = false;                // a point to fly to
  std::vector<std::string> shown = {};  // the stored arrays that tell how far a drone has come
  std::vector<Slice> truth = {};        // what `observe` gives, if the frame is that of `sense`
  int smooth_columns = 0;               // the first, which `write_columns` gives
};

using Names = std::vector<std::string>;

/// The conditions that an extension can set: the factors, the controller's gain, the four rotors'
/// thrusts, the centre of mass, the wind and the action delay.
inline constexpr int kFirstImbalanceCondition = kFactorCount + kExtraFactorCount + 1;
inline constexpr int kFirstWindCondition = kFirstImbalanceCondition + 7;
inline constexpr int kDelayCondition = kFirstWindCondition + 3;
inline constexpr int kConditionCount = kDelayCondition + 1;

/// What a caller computes for itself, by its script or else between `move` and `settle`. What it
/// leaves is the task's.
struct Extension {
  std::optional<std::vector<Slice>> frame;
  std::optional<Names> reward_terms;
  Names endings;
  bool judges_success = false;
  bool has_force = false;
  std::vector<int> conditions = {};  // those that it sets
  std::optional<Script> script = {};
};

/// A task's layout, with its extension and all that the engine adds.
struct Layout {
  /// `ages` are those of the history's frames, in steps.
  Layout(TaskLayout of_task, const Extension& extension, const std::vector<int>& ages);

  TaskLayout task;
  std::vector<Slice> frame;
  std::vector<Slice> observation;  // the newest frame, then older ones with the actions between
  std::vector<Slice> privileged;   // the truth, for a critic
  std::vector<Column> columns;     // with `has_success`, the last is `is_success`
  std::vector<Reason> reasons;
  bool has_success;
  std::vector<Channel> action;
  std::array<double, kActionSize> hover_action{};
  Tune tune;  // of a real controller
};

}  // namespace flybots
