#include "flybots/rollout/unroll.hpp"

#include <deque>

#include "flybots/rollout/blocks.hpp"

namespace flybots {
namespace {

/// A flight keeps its actions in lanes, block by block, so that each replay reads them in order.
std::size_t action_place(const Unrolled& flight, std::size_t block, std::size_t step) {
  return (block * flight.steps + step) * sizeof(Vec4<Real>);
}

template <class T>
StateArrays<T> at_step(const Fleet& fleet, const StateArrays<T>& arrays, std::size_t step) {
  const auto moved = [rows = step * fleet.size()](T* first, std::size_t width) {
    return first ? first + rows * width : nullptr;
  };
  return {moved(arrays.position, 3), moved(arrays.velocity, 3), moved(arrays.quaternion, 4),
          moved(arrays.body_rates, 3), moved(arrays.rotor_speeds, 4)};
}

/// Calls `work(first group, count)`, with up to `most` groups. Few drones and few steps are quicker
/// on one thread.
template <class Work>
void for_each_run_of_groups(const Fleet& fleet, int threads, std::size_t steps, std::size_t most,
                            const Work& work) {
  parallel_for(fleet.groups(), std::max(kDronesPerPiece / (kWidth * steps) + 1, most), threads,
               [&](std::size_t begin, std::size_t end) {
                 for (std::size_t first = begin; first < end; first += most)
                   work(first, std::min(most, end - first));
               });
}

/// One group's flight again, on a tape. That stays in the cache, as a whole batch's would not.
class OpenLoop {
 public:
  OpenLoop(Fleet& fleet, std::size_t group, Tape& tape, const StateArrays<const double>& seeds,
           const FlightGradients& result)
      : fleet_(fleet),
        group_(group),
        tape_(tape),
        seeds_(seeds),
        result_(result),
        moves_(fleet.seats(), Move(0)),
        factors_(fleet.seats()) {
    fleet.watch(group, moves_, tape);
    tape.watch(std::span(factors_));
  }

  void record(const Unrolled& flight) {
    fleet_.for_each_seat(group_, [&](std::size_t block, int seat) {
      tape_.on_backward([this, block, seat, first = fleet_[block].state.attitude] {
        write_first(block, factors_[seat], first.coeffs());
      });
      fleet_.record_airframe(block, factors_[seat], tape_);
    });
    Lookahead none;
    fleet_.disturb(group_, {}, tape_, none);  // the first step's follow from the first state
    for (std::size_t step = 0; step < flight.steps; ++step) {
      tape_.on_backward([this, step] { write_actions(step); });
      fleet_.for_each_seat(group_, [&](std::size_t block, int seat) {
        std::memcpy(static_cast<void*>(moves_[seat].action.data()),
                    &flight.actions[action_place(flight, block, step)], sizeof(Vec4<Real>));
      });
      fleet_.step(group_, moves_, {Scoring::kNone}, tape_);
      tape_.on_backward([this, step] { add_seeds(step); });
    }
  }

 private:
  void add_seeds(std::size_t step) {
    fleet_.for_each_seat(group_, [&](std::size_t block, int /*seat*/) {
      for_each_part(
          at_step(fleet_, seeds_, step), tape_.gradient(fleet_[block].state),
          [&](const double* rows, auto& columns) { add_rows(fleet_.rows(block), rows, columns); });
    });
  }

  void write_actions(std::size_t step) {
    fleet_.for_each_seat(group_, [&](std::size_t block, int seat) {
      Vec4<Real>& in_action = tape_.gradient(moves_[seat].action);
      write_rows(fleet_.rows(block).after(step * fleet_.size()), in_action, result_.actions);
      in_action.setZero();
    });
  }

  /// As `set_state` would change the state: a quaternion keeps its norm, and the controllers are
  /// told.
  void write_first(std::size_t block, const Fleet::Factors& factors, const Vec4<Real>& attitude) {
    const Rows at = fleet_.rows(block);
    State<Real> in_state = tape_.gradient(fleet_[block].state);
    in_state.attitude.coeffs() -= attitude * attitude.dot(in_state.attitude.coeffs());
    in_state.velocity += tape_.gradient(fleet_.cascade(block)).expected_velocity;
    if (const Firmware<Real> firmware = fleet_.firmware(block))
      in_state.body_rates += tape_.gradient(*firmware.last_rates);
    for_each_part(result_.state, in_state,
                  [&](double* rows, const auto& columns) { write_rows(at, columns, rows); });
    write_rows(at, tape_.gradient(factors).as_row(), result_.factors);
  }

  Fleet& fleet_;
  std::size_t group_;
  Tape& tape_;
  const StateArrays<const double>& seeds_;
  const FlightGradients& result_;
  std::vector<Move> moves_;
  std::vector<Fleet::Factors> factors_;
};

}  // namespace

void check_unroll(const Fleet& fleet, int threads, std::size_t steps) {
  if (steps == 0) throw std::invalid_argument("actions must have at least one step");
  constexpr double kNumbersPerStep = 2 * 17 + 3 * kActionSize;  // states, actions, their gradients
  const double arrays = kNumbersPerStep * sizeof(double) * static_cast<double>(fleet.size());
  const double tapes = fleet.tape_bytes_per_step() *
                       static_cast<double>(std::min<std::size_t>(threads, fleet.groups()));
  fleet.storage().check_memory(static_cast<double>(steps) * (arrays + tapes),
                               text(steps, " steps of ", fleet.size(), " drones"),
                               "unroll fewer steps or drones");
}

Unrolled unroll(Fleet& fleet, int threads, std::span<const double> actions,
                const StateArrays<double>& states) {
  const std::size_t steps = actions.size() / (fleet.size() * kActionSize);
  check_unroll(fleet, threads, steps);
  Unrolled flight{
      steps,
      std::make_unique_for_overwrite<std::byte[]>(fleet.blocks() * steps * sizeof(Vec4<Real>)),
      std::vector<std::vector<std::byte>>(fleet.groups())};
  const std::size_t seats = fleet.seats();
  for_each_run_of_groups(
      fleet, threads, steps, fleet.groups_at_once(threads),
      [&](std::size_t first, std::size_t count) {
        std::deque<Borrowed> borrowed;
        for (std::size_t group = first; group < first + count; ++group)
          flight.starts[group] = borrowed.emplace_back(fleet.storage(), group).own();
        std::vector<Move> moves(count * seats, Move(0));
        for (std::size_t step = 0; step < steps; ++step) {
          for (std::size_t i = 0; i < moves.size(); ++i) {
            const std::size_t block = first * seats + i;
            Vec4<Real> action = Vec4<Real>::Zero();
            add_rows(fleet.rows(block).after(step * fleet.size()), actions.data(), action);
            if (any(!is_finite((action * Real(0.0)).sum())))
              throw std::invalid_argument("actions must be finite");
            moves[i].action = action;
            std::memcpy(&flight.actions[action_place(flight, block, step)], action.data(),
                        sizeof(action));
          }
          fleet.step(first, moves, {Scoring::kNone});
          for (std::size_t block = first * seats; block < (first + count) * seats; ++block)
            write_state(fleet.rows(block), fleet[block].state, at_step(fleet, states, step));
        }
      });
  return flight;
}

void backward(Fleet& fleet, std::span<Tape> tapes, const Unrolled& flight,
              const StateArrays<const double>& state_gradients, const FlightGradients& gradients) {
  const auto threads = static_cast<int>(tapes.size());
  for_each_run_of_groups(fleet, threads, flight.steps, 1,
                         [&](std::size_t group, std::size_t /*count*/) {
                           const Borrowed borrowed(fleet.storage(), group, flight.starts[group]);
                           Tape& tape = tapes[thread_index()];
                           OpenLoop loop(fleet, group, tape, state_gradients, gradients);
                           loop.record(flight);
                           tape.backward();
                         });
}

}  // namespace flybots
