// What a task is to the engine: where drones start, what they see, earn and end by.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "flybots/api/layout.hpp"
#include "flybots/api/options.hpp"
#include "flybots/control/autopilot.hpp"
#include "flybots/geometry/crowd.hpp"
#include "flybots/geometry/scenery.hpp"
#include "flybots/sensors/imu.hpp"
#include "flybots/simd/random.hpp"
#include "flybots/simd/storage.hpp"
#include "flybots/support/text.hpp"
#include "flybots/terms/writers.hpp"

namespace flybots {

/// What a task may know of the simulator that it runs in.
struct Context {
  const Vehicle& vehicle;
  const Autopilot<Real>& autopilot;
  ActionMode action_mode;
  double control_step;  // s
  Grid grid;
};

struct Spawn {
  Mask who;
  Mask reseeded;                // those of them that must keep nothing from earlier episodes
  const EpisodeKey<Real>& key;  // the world's, so that its drones draw alike
  Random<Real> random;
  Vec3<Real> offset;    // of their place on the grid
  Mask is_under_way{};  // the task sets those that start in flight even with a floor
};

/// One control step, in true states and raw actions.
struct Transition {
  const Vec3<Real>& from;  // the position before it
  const State<Real>& after;
  const Vec4<Real>& action;
  const Vec4<Real>& previous_action;
  Real time;  // s since the episode's start, after the step
  Mask live;  // the others have ended: change nothing that you keep for them
  Real gap;   // as in `Move`
};

struct Score {
  explicit Score(std::size_t count) : columns(count, Real(0.0)) {}

  std::vector<Real> columns;
  Mask live{};  // as in the step that it scores
  Real reason = kFlying;
  Mask doing_well{};                        // these succeed if the episode is cut short now
  Vec3<Real> pending = Vec3<Real>::Zero();  // what `Task::score` leaves for `complete_scores`

  /// A later call outranks an earlier one.
  void end(Mask who, int why) { reason = select(who, Real(why), reason); }
};

/// One block's part in a step.
struct Move {
  static constexpr double kAlone = 1e9;

  explicit Move(std::size_t columns) : score(columns) {}

  Vec4<Real> action = Vec4<Real>::Zero();  // the caller sets this, and the step the rest
  Vec3<Real> from = Vec3<Real>::Zero();
  Real gap = kAlone;  // the least distance to another drone, m: none is a collision
  Real reward = 0.0;
  Real cost = 0.0;
  Mask began{};  // these had not ended before
  Score score;
};

/// What a drone's sensors work from.
struct Sensed {
  const State<Real>& truth;
  Imu imu;
  const Vec4<Real>& previous_action;
  const EpisodeKey<Real>& key;
  Word steps;
  Crowd crowd;
  int count;  // of the lanes in use
};

/// What a drone believes.
struct View {
  const State<Real>& estimate;
  const Vec4<Real>& previous_action;
  Real time;
};

inline Slice previous_action_slice() {
  return {.name = "previous_action",
          .size = kActionSize,
          .meaning = "the policy's last output, before smoothing; zeros at the start",
          .spread = {0.7},
          .is_delayed = false};
}

/// The constructor reads and checks the options, and does no more. Calls for different blocks run
/// at once.
class Task {
 public:
  virtual ~Task() = default;

  /// How long the task takes, if it says, s.
  [[nodiscard]] virtual double duration() const { return 0; }

  /// For options of its own whose effect depends on the number of drones.
  virtual void state_needs(Options& /*options*/, const Grid& /*grid*/) const {}

  /// Allocates and names what the task keeps for each drone.
  virtual TaskLayout prepare(const Context& context, Storage& storage) = 0;

  /// It also rebuilds what follows from the key, and so is not stored. The engine sets the rotor
  /// speeds.
  virtual State<Real> spawn(std::size_t block, Spawn& spawn) = 0;
  virtual void observe(std::size_t block, const View& view, FrameWriter out) const = 0;
  virtual void score(std::size_t block, const Transition& step, Score& score) = 0;

  /// After `score`, for several blocks at once: the terms that are one long chain of results, which
  /// the CPU overlaps only in a loop of their own.
  virtual void complete_scores(std::span<Move> /*moves*/) const {}

  /// In place of `score`, for a step that was flown elsewhere.
  virtual void follow(std::size_t block, const Transition& step, Score& own) {
    score(block, step, own);
  }
  /// In place of `observe`, for a task whose layout has a `truth`.
  virtual void sense(std::size_t /*block*/, const Sensed& /*drone*/, Real* /*frame*/) const {}
  /// With several drones: called for a group, from its first block, once each has been scored.
  virtual void rank(std::size_t /*first*/, std::span<Move> /*moves*/) {}

  /// Rebuilds what follows from the stored arrays, once they have been restored.
  virtual void recall(std::size_t /*block*/) {}

  /// Reads the weights of its differentiable cost, which a learner may change for each horizon.
  virtual void read_cost(Options& /*options*/) {}
  /// In place of `score`, for that learner: adds the step's cost. Returns who is to restart.
  virtual Mask add_cost(std::size_t /*block*/, const Transition& /*step*/, CostWriter /*cost*/) {
    throw std::invalid_argument("this task has no differentiable cost");
  }

  /// Before that, for a script's cost: the layout's `smooth_columns` of `score`, with gradients.
  virtual void write_columns(std::size_t /*block*/, const Transition& /*step*/,
                             FrameWriter /*out*/) const {}

  [[nodiscard]] virtual Scenery scenery(std::size_t /*block*/) const { return {}; }

  /// Where to be, for tasks that have such a place.
  [[nodiscard]] virtual std::optional<Goal<Real>> goal(std::size_t /*block*/, Real /*time*/) const {
    return std::nullopt;
  }

  /// Called from one thread, before `pursue`.
  virtual void prepare_to_pursue() {}
  /// Where the cascaded controller should fly these drones, once in each step.
  virtual Goal<Real> pursue(std::size_t block, Mask /*who*/, const State<Real>& /*estimate*/,
                            Real time) {
    return goal(block, time).value_or(Goal<Real>{});
  }

  /// Throws unless `set_goal` can take this.
  virtual void check_goal(const Triple& /*position*/, bool /*with_heading*/) const {
    throw std::invalid_argument(
        "this task has no goal that can be set: hover and waypoint have, and trajectory takes a "
        "path");
  }
  virtual void set_goal(std::size_t /*block*/, Mask /*who*/, const Goal<Real>& /*goal*/) {}
};

/// A task's defaults for the options that all tasks have.
struct TaskDefaults {
  const char* vehicle;
  const char* action_mode;
  double action_smoothing;
  double control_rate;
  int physics_steps;
  int max_episode_steps;
  bool residuals;
};

struct TaskKind {
  const char* name;
  const char* description;
  TaskDefaults defaults;
  std::unique_ptr<Task> (*create)(Options&);
};

template <class T>
std::unique_ptr<Task> create_task(Options& options) {
  return std::make_unique<T>(options);
}

}  // namespace flybots
