#pragma once

#include "flybots/tasks/goal_task.hpp"

namespace flybots {

class Trajectory final : public GoalTask {
 public:
  static constexpr TaskKind kKind{"trajectory", "Follow a point that moves along a path.",
                                  kDefaults, create_task<Trajectory>};

  explicit Trajectory(Options& options);

  [[nodiscard]] double duration() const override { return path_ ? path_->knots.back() : 0; }
  TaskLayout prepare(const Context& context, Storage& storage) override;
  State<Real> spawn(std::size_t block, Spawn& spawn) override;
  void observe(std::size_t block, const View& view, FrameWriter out) const override;
  void score(std::size_t block, const Transition& step, Score& score) override;
  [[nodiscard]] std::optional<Goal<Real>> goal(std::size_t block, Real time) const override;

 private:
  /// All of it follows from the episode's key.
  struct Curve {
    Vec3<Real> amplitude;
    Vec3<Real> frequency;
    Vec3<Real> phase;   // turns
    Real head_start;    // on a given path, s
    Vec3<Real> offset;  // of the drone's place in a formation
  };

  struct Pursuit {
    Real error2_sum;
    Real steps_counted;
  };

  [[nodiscard]] Aim<Real> aim(std::size_t block, Real time) const override;
  [[nodiscard]] Goal<Real> on_curve(std::size_t block, Real time) const;
  template <class Check>
  void check_extremes(const Check& check) const;
  Curve draw_curve(Spawn& spawn) const;

  SharedPath path_;  // null for a Lissajous curve
  Triple centre_;
  Triple amplitude_;
  Triple frequency_;
  double variation_;
  double lookahead_;
  double alive_bonus_;
  double spawn_distance_;
  double success_radius_;
  PerBlock<Curve> curves_;
  PerBlock<Pursuit> pursuits_;
};

}  // namespace flybots
