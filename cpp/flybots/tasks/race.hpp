// Racing through gates, after Swift (Kaufmann et al., Nature 620, 2023).
#pragma once

#include "flybots/geometry/course.hpp"
#include "flybots/planning/path_follower.hpp"
#include "flybots/tasks/race_cost.hpp"
#include "flybots/tasks/race_observation.hpp"
#include "flybots/tasks/race_ranks.hpp"
#include "flybots/tasks/race_sensors.hpp"
#include "flybots/tasks/race_start.hpp"
#include "flybots/tasks/task.hpp"

namespace flybots {

class Race final : public Task {
 public:
  static constexpr TaskKind kKind{"race",
                                  "Fly laps through gates, as fast as possible.",
                                  {"racer", "rates", 0.7, 48, 5, 1500, true},
                                  create_task<Race>};

  explicit Race(Options& options);

  void state_needs(Options& options, const Grid& grid) const override;
  TaskLayout prepare(const Context& context, Storage& storage) override;
  State<Real> spawn(std::size_t block, Spawn& spawn) override;
  void observe(std::size_t block, const View& view, FrameWriter out) const override;
  void score(std::size_t block, const Transition& step, Score& score) override;
  void complete_scores(std::span<Move> moves) const override;
  /// A drone that flies on has not crashed, whatever the map says. So every pass counts.
  void follow(std::size_t block, const Transition& step, Score& score) override {
    Pass<Real> pass = find_pass(standings_[block].gate, step.from, step.after.position);
    pass.passed = pass.passed && step.live;
    if (any(pass.passed)) count_passes(block, step, pass, score);
  }
  void sense(std::size_t block, const Sensed& drone, Real* frame) const override {
    sensors_.sense(scenery(block), standings_[block].gate, drone, frame);
  }
  void rank(std::size_t first, std::span<Move> moves) override;
  void recall(std::size_t block) override {
    course_->recall(block);
    Standing& standing = standings_[block];
    standing.gate = course_->gates().pick(block, Pose::kActual, !Mask{}, standing.next_gate);
  }
  void prepare_to_pursue() override { follower_->switch_on(); }
  Goal<Real> pursue(std::size_t block, Mask who, const State<Real>& estimate, Real time) override;
  void read_cost(Options& options) override {
    cost_ = RaceCost(options, radius_, body_);
    path_acceleration_ = options.number("path_acceleration", 1, kPositive,
                                        "sets the speeds on the reference path, m/s^2");
    follower_->switch_on();
  }
  Mask add_cost(std::size_t block, const Transition& step, CostWriter cost) override;
  void write_columns(std::size_t block, const Transition& step, FrameWriter out) const override {
    out.add(stage<race_terms<Real>>, weights_, *autopilot_, standings_[block].gate, step.from,
            step.after, step.action, step.previous_action);
  }
  [[nodiscard]] Scenery scenery(std::size_t block) const override {
    Scenery things = course_->scenery(block);
    things.next_frame = standings_[block].gate.frame_index;
    return things;
  }

 private:
  struct Progress {
    Real next_gate;
    Real gates_passed;
    Real laps;
    Real lap_start;  // when the first gate was last passed, s; negative until then
    Real steps_in_view;
    PathFollower::Place place;
    Vec3<Real> trim;  // how far off the reference path the cascaded controller aims, to stay on it
  };

  struct Standing : Progress {
    Gate<Real> gate;  // the next
  };

  void find_gate(std::size_t block, Mask who) {
    course_->gates().pick(block, Pose::kActual, who, standings_[block].next_gate,
                          standings_[block].gate);
  }
  /// For drones that have just passed a gate.
  [[nodiscard]] Mask has_finished(std::size_t block) const;

  /// Counts that pass and any further ones in the same step.
  void count_passes(std::size_t block, const Transition& step, Pass<Real> pass, Score& score);
  /// Counts one, at this time, and returns the time of any flying lap that it completes, else 0.
  Real count_pass(std::size_t block, Mask passed, Real time);
  [[nodiscard]] Real crowding(std::size_t block, const Transition& step) const;
  Real guide_reward(std::size_t block, const Transition& step);

  CourseSettings settings_;
  int laps_;  // 0 is no limit
  RaceObservation observation_;
  RaceSensors sensors_;
  RaceStart start_;
  RaceWeights<Real> weights_;
  RaceWeights<Real> usual_weights_;
  double crash_penalty_;
  double clearance_weight_;
  double gate_bonus_;
  double rank_weight_;
  double guide_weight_;
  double guide_acceleration_;  // m/s^2

  const Autopilot<Real>* autopilot_ = nullptr;
  bool has_own_weights_ = false;
  double control_step_ = 0;
  double radius_ = 0;
  std::optional<Triple> body_;
  double reach_ = 0;            // of either, m
  double least_clearance_ = 1;  // in any gate, on each side of the drone, m
  std::unique_ptr<Course> course_;
  std::unique_ptr<PathFollower> follower_;
  PerBlock<Standing> standings_;
  RaceRanks ranks_;
  RaceCost cost_;
  double path_acceleration_ = 1;  // m/s^2
};

}  // namespace flybots
