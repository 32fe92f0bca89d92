#pragma once

#include <vector>

#include "flybots/engine/fleet.hpp"
#include "flybots/gradients/tape.hpp"

namespace flybots {

/// An upper bound, for one block.
inline double tape_bytes_per_step(const Fleet& fleet) {
  const Settings& settings = fleet.settings();
  const double delay = settings.action_delay + 3 * settings.action_delay_range.high;
  // Each thing may be near enough for a cost, and for three proximity features.
  const Scenery scenery = fleet.task().scenery(0);
  const double things = 4.0 * static_cast<double>(scenery.gates.size() + scenery.obstacles.size());
  const double stages = things + (settings.has_extras() ? 12.0 : 4.0) * settings.physics_steps +
                        delay * settings.control_rate + 10 * settings.history +
                        2 * settings.history_span + 5 * fleet.seats() + 40;
  return stages * (40 * sizeof(Real) + 100);
}

/// The stages of a step for one block of a fleet, on a tape. Nothing here ends an episode.
/// Wind and residuals go on as in a plain step, and are held constant in the slopes.
class TapedBlock {
 public:
  TapedBlock(Fleet& fleet, std::size_t block, Tape& tape)
      : fleet_(fleet),
        block_(block),
        drones_(fleet.blocks_[block]),
        tape_(tape),
        observation_(fleet.observation_size(), Real(0.0)) {
    tape.clear();
    tape.watch_each(own_, drones_.state, cascade());
    tape.watch(std::span(observation_));
    tape.watch(fleet.filter_.history(block));
    tape.watch(fleet.senses_.frames(block));
    tape.watch(fleet.senses_.actions(block));
    if (fleet.extras_.model() != nullptr) tape.watch_each(extra_);
    if (Cell<Real>* cell = fleet.extras_.cell(block)) tape.watch_each(*cell);
    take_from_fleet();
  }

  [[nodiscard]] State<Real>& state() { return drones_.state; }
  [[nodiscard]] CascadeMemory<Real>& cascade() { return fleet_.cascades_[block_]; }
  [[nodiscard]] Vec4<Real>& raw_action() { return own_.raw_action; }
  [[nodiscard]] Real& loss() { return own_.loss; }

  /// Builds the airframe anew on the tape, so that its factors get slopes.
  void trace_factors() {
    own_.factors = fleet_.airframes_.variation(drones_.key);
    tape_(stage<build_airframe<Real>>, fleet_.model_.constants, own_.factors, own_.airframe);
    if (const ExtraModel<Real>* model = fleet_.extras_.model()) {
      extra_.factors = fleet_.extras_.factors(drones_.key);
      tape_(stage<build_extras<Real>>, fleet_.model_.constants, model->constants, own_.factors,
            extra_.factors, extra_.own);
    }
  }

  /// Once the tape is wound back past `trace_factors`.
  auto factor_slopes() {
    Eigen::Matrix<Real, kExtraFactorCount, 1> extra = decltype(extra)::Zero();
    if (fleet_.extras_.model() != nullptr) extra = tape_.slope(extra_.factors).as_vector();
    return in_a_row(tape_.slope(own_.factors).as_vector(), extra);
  }

  /// Flies `raw_action`.
  [[gnu::flatten, gnu::noinline]] void move() {
    tape_(stage<clip_action<Real>>, own_.raw_action, own_.action);
    drones_.previous_action = own_.action;
    Lookahead none;
    fleet_.propel(block_, fleet_.schedule_, own_.action, own_.applied, own_.airframe, drones_.state,
                  own_.signals,
                  {fleet_.extras_.model(), extra_.own, fleet_.extras_.cell(block_), extra_.signals},
                  tape_, none);
    drones_.steps += 1U;
    fleet_.disturb(block_, all(), none);
  }

  /// Moves, and adds to `loss` for that step. Returns whose practice is over.
  Mask practise() {
    tape_.copy(own_.action, own_.earlier_action);
    tape_.copy(drones_.state.position, own_.from);
    move();
    const Mask sound = is_sound(fleet_.model_.constants, drones_.state);
    const Transition step{own_.from,           drones_.state,  own_.action, own_.earlier_action,
                          fleet_.time(block_), all() && sound, Move::kAlone};
    return all() && (fleet_.task().practise(block_, step, tape_, own_.loss) || !sound);
  }

  /// This and `sense` follow `move`, once the group's drones have met.
  void keep_clear(const Lesson& lesson) {
    const Crowd crowd = fleet_.crowd(block_);
    const Real range = 2 * crowd.radius + lesson.rival_margin;
    crowd.for_each_rival([&](const Rival<Real>& rival) {
      if (!any((rival.position - drones_.state.position).squaredNorm() < square(range))) return;
      tape_(stage<add_rival_loss<Real>>, rival, Real(lesson.rival), range, drones_.state,
            own_.loss);
    });
  }

  void sense() {
    Senses& senses = fleet_.senses_;
    if (!senses) return;
    senses.push(block_, all(), own_.action, tape_);
    observe_task(senses.present(block_));
  }

  std::span<Real> observe() {
    if (fleet_.senses_) {
      fleet_.senses_.read(block_, observation_.data(), tape_);
    } else {
      observe_task(observation_.data());
    }
    return observation_;
  }

  /// Call it after a restart, where the caller must stop those drones' slopes.
  void take_from_fleet() {
    own_.airframe = fleet_.airframes_[block_];
    extra_.own = fleet_.extras_[block_];
    own_.action = drones_.previous_action;
  }

 private:
  struct Variables {
    Vec4<Real> raw_action;
    Vec4<Real> action;
    Vec4<Real> earlier_action;
    AppliedAction<Real> applied;
    Signals<Real> signals;
    Vec3<Real> from;
    Variation<Real> factors;
    Airframe<Real> airframe;
    Real loss = 0.0;
  };

  struct ExtraVariables {
    ExtraFactors<Real> factors;
    Extras<Real> own;
    ExtraSignals<Real> signals;
  };

  [[nodiscard]] Mask all() const { return fleet_.occupied(block_); }

  void observe_task(Real* frame) {
    const Drift<Real>* drift = fleet_.residuals_.drift(block_);
    State<Real>& estimate = drift != nullptr ? own_.signals.estimate : drones_.state;
    if (drift != nullptr) tape_(stage<estimate_state<Real>>, *drift, drones_.state, estimate);
    fleet_.observe_state(block_, {estimate, own_.action, fleet_.time(block_)}, {frame, &tape_});
  }

  Fleet& fleet_;
  std::size_t block_;
  Block& drones_;
  Tape& tape_;
  Variables own_{};
  ExtraVariables extra_{};
  std::vector<Real> observation_;
};

}  // namespace flybots
