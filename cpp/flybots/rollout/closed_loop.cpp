#include "flybots/rollout/closed_loop.hpp"

namespace flybots {
namespace {

void take_actions(const Fleet& fleet, std::size_t group, const double* actions,
                  std::span<Move> moves) {
  fleet.for_each_seat(group, [&](std::size_t block, int seat) {
    moves[seat].action.setZero();
    read_rows(fleet.rows(block), fleet.occupied(block), actions, moves[seat].action.data(),
              kActionSize);
  });
}

/// Leaves the cost in the moves of a group that has moved. The cost's rules advance the task in
/// their own way, so the group's memory is put back for the true rules.
template <class Run>
void assess_cost(Fleet& fleet, std::size_t group, std::span<Move> moves, Run& run) {
  const Borrowed borrowed(fleet.storage(), group);
  for (Move& move : moves) move.gap = Move::kAlone;
  Lookahead none;
  fleet.assess(group, moves, {Scoring::kCost, false}, run, none);
}

Mask has_cost(const Move& move) { return move.score.live && is_finite(move.cost); }

void write_observations(const Fleet& fleet, std::size_t group, Scratch& scratch, double* rows) {
  if (rows == nullptr) return;
  fleet.for_each_seat(group, [&](std::size_t block, int /*seat*/) {
    fleet.observe(block, scratch.observation());
    write_rows(fleet.rows(block), std::span<Real>(scratch.observation(), fleet.observation_size()),
               rows);
  });
}

/// One group's step again, on a tape. The fleet must hold the memory that the step began with.
class Replay {
 public:
  Replay(Fleet& fleet, std::size_t group, std::span<Move> moves, Tape& tape)
      : fleet_(fleet),
        group_(group),
        moves_(moves),
        tape_(tape),
        observations_(moves.size() * fleet.observation_size(), Real(0.0)),
        frozen_(moves.size()) {
    fleet.watch(group, moves, tape);
    tape.watch(std::span(observations_));
  }

  void record(const double* actions, const StepGradients& given) {
    take_actions(fleet_, group_, actions, moves_);
    move();
    if (given.cost != nullptr) {
      tape_.on_backward([this, seeds = given.cost] { join_cost(seeds); });
      assess_cost(fleet_, group_, moves_, tape_);
      tape_.on_backward([this] { set_aside(); });
    }
    Lookahead none;
    fleet_.assess(group_, moves_, {}, tape_, none);
    if (given.observation == nullptr && given.final_observation == nullptr) return;
    fleet_.for_each_seat(group_, [&](std::size_t block, int seat) {
      fleet_.observe(block, observation(seat).data(), tape_);
    });
  }

  /// Only the final observation and the cost are from before a restart.
  void seed(const StepGradients& given, Mask restarted, std::size_t first_variable) {
    const Mask was_reset = given.was_reset != nullptr
                               ? chosen(fleet_, group_ * fleet_.seats(), given.was_reset)
                               : Mask{};
    if (given.variables != nullptr) {
      const double* next = given.variables + first_variable;
      for_each_variable([&](std::span<Number> own) {
        for (Number& value : own) value = static_cast<Number>(*next++);
      });
      stop(was_reset);
    }
    const auto add_observation = [&](const double* rows, std::size_t block, int seat) {
      std::span<Real> gradients(&tape_.gradient(observation(seat)[0]), observation(seat).size());
      if (rows != nullptr) add_rows(fleet_.rows(block), rows, gradients);
    };
    fleet_.for_each_seat(group_, [&](std::size_t block, int seat) {
      add_observation(given.observation, block, seat);
      for_each_part(
          given.state, tape_.gradient(fleet_[block].state),
          [&](const double* rows, auto& columns) { add_rows(fleet_.rows(block), rows, columns); });
    });
    stop(restarted);
    fleet_.for_each_seat(group_, [&](std::size_t block, int seat) {
      add_observation(given.final_observation, block, seat);
    });
  }

  /// Call it after the tape's backward pass.
  void write(double* actions, double* variables) {
    fleet_.for_each_seat(group_, [&](std::size_t block, int seat) {
      if (const Mask still = !moves_[seat].score.live; any(still)) {
        for_each_of_seat(seat, [&](Real& value) {  // zero times what has diverged
          value = select(still && !is_finite(value), Real(0.0), value);
        });
        State<Real>& in_state = tape_.gradient(fleet_[block].state);
        in_state = select(still, frozen_[seat], in_state);
      }
      write_rows(fleet_.rows(block), tape_.gradient(moves_[seat].action), actions);
    });
    for_each_variable(
        [&](std::span<Number> own) { variables = std::ranges::copy(own, variables).out; });
  }

 private:
  using Number = NumberOf<Real>;

  /// A taped move lets every drone fly. One that has ended must stay, and its gradient with it.
  void move() {
    fleet_.for_each_seat(group_,
                         [&](std::size_t block, int seat) { frozen_[seat] = fleet_[block].state; });
    Lookahead none;
    fleet_.move(group_, moves_, {}, tape_, none);
    fleet_.for_each_seat(group_, [&](std::size_t block, int seat) {
      const Mask still = !moves_[seat].score.live;
      if (!any(still)) return;
      fleet_.set_state(block, still, frozen_[seat]);
      tape_.on_backward([this, block, seat] {
        State<Real>& in_state = tape_.gradient(fleet_[block].state);
        frozen_[seat] = in_state;
        const Mask live = moves_[seat].score.live;
        for (Real& value : std::span(in_state.position.data(), count_in<State<Real>, Real>()))
          value = select(live, value, Real(0.0));
      });
    });
  }

  /// The cost branches off the step, so its backward pass starts from gradients of zero.
  void set_aside() {
    tape_.for_each_gradient([&](std::span<Real> gradients) {
      aside_.insert(aside_.end(), gradients.begin(), gradients.end());
      std::ranges::fill(gradients, Real(0.0));
    });
  }

  /// The tape gives each cost a weight of 1, and a drone's cost reaches only its own variables.
  void join_cost(const double* seeds) {
    fleet_.for_each_seat(group_, [&](std::size_t block, int seat) {
      std::array<Real, 1> weight{Real(0.0)};
      add_rows(fleet_.rows(block), seeds, weight);
      const Mask counts = has_cost(moves_[seat]);
      for_each_of_seat(seat,
                       [&](Real& value) { value = select(counts, value * weight[0], Real(0.0)); });
    });
    const Real* next = aside_.data();
    tape_.for_each_gradient([&](std::span<Real> gradients) {
      for (Real& value : gradients) value += *next++;
    });
  }

  void stop(Mask who) {
    if (!any(who)) return;
    tape_.for_each_gradient([&](std::span<Real> gradients) {
      for (Real& value : gradients) value = select(who, Real(0.0), value);
    });
  }

  template <class Visit>
  void for_each_of_seat(int seat, const Visit& visit) {
    tape_.for_each_gradient([&](std::span<Real> gradients) {
      const std::size_t size = gradients.size() / moves_.size();
      for (Real& value : gradients.subspan(seat * size, size)) visit(value);
    });
  }

  /// Calls `visit` with the gradients of each of the group's variables, lane by lane.
  template <class Visit>
  void for_each_variable(const Visit& visit) {
    fleet_.storage().for_each_variable(group_, [&](std::span<const Real> values) {
      if (values.empty()) return;
      visit(
          std::span(reinterpret_cast<Number*>(&tape_.gradient(values[0])), values.size() * kWidth));
    });
  }

  [[nodiscard]] std::span<Real> observation(int seat) {
    const std::size_t size = fleet_.observation_size();
    return std::span(observations_).subspan(seat * size, size);
  }

  Fleet& fleet_;
  std::size_t group_;
  std::span<Move> moves_;
  Tape& tape_;
  std::vector<Real> observations_;
  std::vector<State<Real>> frozen_;  // before the move; in the backward pass, the gradient after it
  std::vector<Real> aside_;
};

}  // namespace

void ClosedLoopStepper::set_cost(const OptionValues& weights) {
  fleet_.set_cost(weights);
  Scratch scratch(fleet_.layout(), fleet_.seats());
  assess_cost(fleet_, 0, scratch.moves, kDirect);  // which throws now if the task has none
}

std::size_t ClosedLoopStepper::variable_count() const {
  std::size_t count = 0;
  fleet_.storage().for_each_variable(0,
                                     [&](std::span<const Real> values) { count += values.size(); });
  return count * kWidth * fleet_.groups();
}

void ClosedLoopStepper::step_recorded(std::span<const double> actions, bool restarts,
                                      const StepOutput& output, const PreciseOutput& precise,
                                      RecordedStep* record) {
  if (is_extended()) throw std::invalid_argument("an extended task steps by move and settle");
  check_finite(std::vector<float>(actions.begin(), actions.end()).data(), fleet_.size());
  if (record != nullptr) {
    record->actions.assign(actions.begin(), actions.end());
    record->starts.resize(fleet_.groups());
    record->restarted.resize(fleet_.groups());
  }
  for_each_group(fleet_, threads_, [&](std::size_t group) {
    if (record != nullptr) record->starts[group] = fleet_.storage().save_group(group);
    Scratch& scratch = own_scratch();
    const std::span<Move> moves = scratch.moves;
    take_actions(fleet_, group, actions.data(), moves);
    fleet_.move(group, moves, {}, kDirect, scratch.ahead);
    if (precise.cost != nullptr) {
      assess_cost(fleet_, group, moves, kDirect);
      fleet_.for_each_seat(group, [&](std::size_t block, int seat) {
        const Real cost = select(has_cost(moves[seat]), moves[seat].cost, Real(0.0));
        write_rows(fleet_.rows(block), std::array{cost}, precise.cost);
      });
    }
    fleet_.assess(group, moves, {}, kDirect, scratch.ahead);
    write_observations(fleet_, group, scratch, precise.final_observation);
    const Mask restarted =
        finish(group, restarts ? Autoreset::kSameStep : Autoreset::kNever, output, moves, scratch);
    write_observations(fleet_, group, scratch, precise.observation);
    if (record != nullptr) record->restarted[group] = bits(restarted);
  });
}

void ClosedLoopStepper::step_backward(const RecordedStep& record, const StepGradients& given,
                                      double* actions, double* variables) {
  step_tapes_.resize(threads_);
  const std::size_t per_group = variable_count() / fleet_.groups();
  for_each_group(fleet_, threads_, [&](std::size_t group) {
    const Borrowed borrowed(fleet_.storage(), group, record.starts[group]);
    Tape& tape = step_tapes_[thread_index()];
    Replay replay(fleet_, group, own_scratch().moves, tape);
    replay.record(record.actions.data(), given);
    replay.seed(given, mask_from<Real>(record.restarted[group]), group * per_group);
    tape.backward();
    replay.write(actions, variables + group * per_group);
  });
}

}  // namespace flybots
