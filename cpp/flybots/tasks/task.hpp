// What a task is to the engine: where drones start, what they see, earn and end by.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "flybots/api/layout.hpp"
#include "flybots/api/options.hpp"
#include "flybots/control/autopilot.hpp"
#include "flybots/lanes/random.hpp"
#include "flybots/support/storage.hpp"

namespace flybots {

/// What a task may know of the simulator that it runs in.
struct Context {
  const Vehicle& vehicle;
  const Autopilot<Real>& autopilot;
  double control_step;  // s
};

struct Spawn {
  Mask who;
  Mask reseeded;  // those of them that must keep nothing from earlier episodes
  const EpisodeKey<Real>& key;
  Random<Real> random;
};

/// One control step, in true states and raw actions.
struct Transition {
  const State<Real>& before;
  const State<Real>& after;
  const Vec4<Real>& action;
  const Vec4<Real>& previous_action;
  Real time;  // s since the episode's start, after the step
  Mask live;  // the others have ended: change nothing that you keep for them
};

struct Score {
  std::array<Real, kMaxColumns> columns;
  Real reason = kFlying;
  Mask doing_well{};  // these succeed if the episode is cut short now

  /// A later call outranks an earlier one.
  void end(Mask who, int why) { reason = select(who, Real(why), reason); }
};

/// What a drone believes.
struct View {
  const State<Real>& estimate;
  const Vec4<Real>& previous_action;
  Real time;
};

/// Appends to an observation. A matrix goes row by row.
class ObservationWriter {
 public:
  explicit ObservationWriter(Real* first) : next_(first) {}

  template <class Derived>
  ObservationWriter& operator<<(const Eigen::MatrixBase<Derived>& values) {
    const typename Derived::PlainObject plain = values;
#pragma GCC unroll 12
    for (int i = 0; i < Derived::SizeAtCompileTime; ++i) {
      *next_++ = plain(i / Derived::ColsAtCompileTime, i % Derived::ColsAtCompileTime);
    }
    return *this;
  }

 private:
  Real* next_;
};

/// The constructor reads the options and does no more. Calls for different blocks run at once.
class Task {
 public:
  virtual ~Task() = default;

  /// Allocates what the task keeps for each drone. The reasons returned are the task's own.
  virtual Layout prepare(const Context& context, Storage& storage) = 0;

  /// The engine sets the rotor speeds.
  virtual State<Real> spawn(std::size_t block, Spawn& spawn) = 0;
  virtual void observe(std::size_t block, const View& view, ObservationWriter out) const = 0;
  virtual void score(std::size_t block, const Transition& step, Score& score) = 0;

  /// Where the cascaded controller should fly, for tasks that have such a place.
  [[nodiscard]] virtual std::optional<Goal<Real>> goal(std::size_t /*block*/, Real /*time*/) const {
    return std::nullopt;
  }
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
