// What a task's outputs mean.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace flybots {

inline constexpr int kActionSize = 4;
inline constexpr int kMaxObservationSize = 128;
inline constexpr int kMaxColumns = 16;

/// A named run of the observation. Learners feed their networks (value - centre) / spread.
struct Slice {
  std::string name;
  int size = 0;
  std::vector<double> spread = {1};  // one for all, or one each
  std::vector<double> centre = {0};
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

/// Why an episode ends. An episode that is truncated could have gone on.
struct Reason {
  std::string name;
  bool truncates = false;
  bool succeeds = false;  // whatever else has happened
};

/// The codes that all tasks share. A task's own follow on.
enum CommonReason : std::uint8_t { kFlying, kTimeLimit, kDiverged, kFirstTaskReason };

struct Layout {
  std::vector<Slice> observation;
  std::vector<Column> columns;
  std::vector<Reason> reasons;
  bool has_success = false;  // if so, the last column is `is_success`

  [[nodiscard]] int observation_size() const {
    int size = 0;
    for (const Slice& slice : observation) size += slice.size;
    return size;
  }
};

}  // namespace flybots
