// Racing through gates, after Swift (Kaufmann et al., Nature 620, 2023).
#pragma once

#include "flybots/course/course.hpp"
#include "flybots/tasks/race_loss.hpp"
#include "flybots/tasks/race_start.hpp"
#include "flybots/tasks/race_view.hpp"
#include "flybots/tasks/task.hpp"

namespace flybots {

class Race final : public Task {
 public:
  static constexpr TaskKind kKind{"race",
                                  "Fly laps through gates, as fast as possible.",
                                  {"racer", "rates", 0.7, 48, 5, 1500, true},
                                  create_task<Race>};

  explicit Race(Options& options);

  TaskLayout prepare(const Context& context, Storage& storage) override;
  State<Real> spawn(std::size_t block, Spawn& spawn) override;
  void observe(std::size_t block, const View& view, FrameWriter out) const override;
  void score(std::size_t block, const Transition& step, Score& score) override;
  void recall(std::size_t block) override {
    standings_[block].gate = course_->gate(block, standings_[block].next_gate);
  }
  void set_lesson(const Lesson& lesson) override;
  Mask practise(std::size_t block, const Transition& step, Tape& tape, Real& loss) override;
  [[nodiscard]] Scenery scenery(std::size_t block) const override {
    return {0, course_->gates(block), frame_};
  }

 private:
  struct Standing {
    Real next_gate;
    Real gates_passed;
    Real laps;
    Real lap_start;  // when the first gate was last passed, s; negative until then
    Real steps_in_view;
    Gate<Real> gate;  // the next
  };

  /// Counts that pass and any further ones in the same step.
  void count_passes(std::size_t block, const Transition& step, Pass<Real> pass, Score& score);
  /// Counts one, at this time, and returns the time of any flying lap that it completes, else 0.
  Real count_pass(std::size_t block, Mask passed, Real time);
  [[nodiscard]] Real crowding(std::size_t block, const Vec3<Real>& position) const;
  [[nodiscard]] Real progress_reward(const Gate<Real>& gate, const Transition& step) const;
  [[nodiscard]] Mask is_outside(std::size_t block, const Vec3<Real>& position) const;
  [[nodiscard]] Real command_reward(const Transition& step) const;

  Track track_;
  int num_gates_;
  Triple gate_offset_;
  RaceView view_;
  RaceStart start_;
  double progress_weight_;
  double progress_limit_;
  double approach_weight_;
  double perception_weight_;
  double perception_sharpness_;
  double rate_weight_;
  double smoothness_weight_;
  double crash_penalty_;
  double clearance_weight_;
  double gate_bonus_;
  Frame frame_;
  double margin_;

  const Autopilot<Real>* autopilot_ = nullptr;
  bool commands_rates_ = true;
  double control_step_ = 0;
  double radius_ = 0;
  double acceleration_ = 0;  // at full thrust, m/s^2
  std::unique_ptr<Course> course_;
  PerBlock<Standing> standings_;
  RaceLoss<Real> loss_{};
  double look_weight_ = 0;
};

}  // namespace flybots
