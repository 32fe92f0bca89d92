#include "flybots/gradients/unroll.hpp"

#include "flybots/engine/blocks.hpp"
#include "flybots/gradients/taped_block.hpp"

namespace flybots {
namespace {

/// Lends a block's memory to another flight, and gives it back as it was.
class Borrowed {
 public:
  Borrowed(Storage& storage, std::size_t block, const std::vector<std::byte>& other)
      : storage_(storage), block_(block), own_(storage.save_block(block)) {
    storage.load_block(block, other);
  }
  ~Borrowed() { storage_.load_block(block_, own_); }
  Borrowed(const Borrowed&) = delete;
  Borrowed& operator=(const Borrowed&) = delete;

 private:
  Storage& storage_;
  std::size_t block_;
  std::vector<std::byte> own_;
};

std::size_t count_steps(const Fleet& fleet, const Unrolled& flight) {
  return flight.actions.size() / (fleet.size() * kActionSize);
}

Vec4<Real> action_at(const Fleet& fleet, std::size_t block, const Unrolled& flight,
                     std::size_t step) {
  Vec4<Real> action = Vec4<Real>::Zero();
  read_rows(fleet.rows(block), fleet.occupied(block),
            &flight.actions[step * fleet.size() * kActionSize], action.data(), kActionSize);
  return action;
}

template <class T>
StateArrays<T> at_step(const Fleet& fleet, const StateArrays<T>& arrays, std::size_t step) {
  const auto moved = [rows = step * fleet.size()](T* first, std::size_t width) {
    return first ? first + rows * width : nullptr;
  };
  return {moved(arrays.position, 3), moved(arrays.velocity, 3), moved(arrays.quaternion, 4),
          moved(arrays.body_rates, 3), moved(arrays.rotor_speeds, 4)};
}

/// Few drones and few steps are quicker on one thread.
template <class Work>
void for_each_flown_block(const Fleet& fleet, int threads, std::size_t steps, const Work& work) {
  parallel_for(fleet.blocks(), kDronesPerPiece / (kWidth * steps) + 1, threads,
               [&](std::size_t begin, std::size_t end) {
                 for (std::size_t block = begin; block < end; ++block) work(block);
               });
}

}  // namespace

void check_unroll(const Fleet& fleet, int threads, std::size_t steps) {
  if (steps == 0) throw std::invalid_argument("actions must have at least one step");
  if (fleet.settings().downwash && fleet.seats() > 1) {
    throw std::invalid_argument("unroll flies each drone by itself; switch downwash off for it");
  }
  constexpr double kNumbersPerStep = 2 * 17 + 3 * kActionSize;  // states, actions and their slopes
  const double arrays = kNumbersPerStep * sizeof(double) * static_cast<double>(fleet.size());
  const double tapes = tape_bytes_per_step(fleet) *
                       static_cast<double>(std::min<std::size_t>(threads, fleet.blocks()));
  fleet.storage().check_room(static_cast<double>(steps) * (arrays + tapes),
                             text(steps, " steps of ", fleet.size(), " drones"),
                             "unroll fewer steps or drones");
}

Unrolled unroll(Fleet& fleet, int threads, std::span<const double> actions,
                const StateArrays<double>& states) {
  if (!std::ranges::all_of(actions, [](double x) { return std::isfinite(x); }))
    throw std::invalid_argument("actions must be finite");
  Unrolled flight{{actions.begin(), actions.end()},
                  std::vector<std::vector<std::byte>>(fleet.blocks())};
  const std::size_t steps = count_steps(fleet, flight);
  check_unroll(fleet, threads, steps);
  for_each_flown_block(fleet, threads, steps, [&](std::size_t block) {
    flight.starts[block] = fleet.storage().save_block(block);
    const Borrowed borrowed(fleet.storage(), block, flight.starts[block]);
    for (std::size_t step = 0; step < steps; ++step) {
      fleet.move_freely(block, action_at(fleet, block, flight, step));
      write_state(fleet.rows(block), fleet[block].state, at_step(fleet, states, step));
    }
  });
  return flight;
}

/// Each block flies again, now on a tape. That stays in the cache, as a whole batch's would not.
void backward(Fleet& fleet, std::span<Tape> tapes, const Unrolled& flight,
              const StateArrays<const double>& state_slopes, const FlightSlopes& slopes) {
  const std::size_t steps = count_steps(fleet, flight);
  const auto threads = static_cast<int>(tapes.size());
  for_each_flown_block(fleet, threads, steps, [&](std::size_t block) {
    const Borrowed borrowed(fleet.storage(), block, flight.starts[block]);
    Tape& tape = tapes[thread_index()];
    TapedBlock drones(fleet, block, tape);
    drones.trace_factors();
    const Vec4<Real> first_attitude = drones.state().attitude.coeffs();
    std::vector<std::size_t> marks(steps);
    for (std::size_t step = 0; step < steps; ++step) {
      marks[step] = tape.mark();
      drones.raw_action() = action_at(fleet, block, flight, step);
      drones.move();
    }

    State<Real>& in_state = tape.slope(drones.state());
    Vec4<Real>& in_action = tape.slope(drones.raw_action());
    for (std::size_t step = steps; step-- > 0;) {
      for_each_part(
          at_step(fleet, state_slopes, step), in_state, [&](const double* rows, auto& columns) {
            auto given = columns;
            read_rows(fleet.rows(block), fleet.occupied(block), rows, given.data(), given.size());
            columns += given;
          });
      tape.rewind(marks[step]);
      write_rows(fleet.rows(block), in_action, slopes.actions + step * fleet.size() * kActionSize);
      in_action.setZero();
    }
    tape.rewind(0);
    // As `set_state` would change them: a quaternion keeps its length, and the cascade is told.
    in_state.attitude.coeffs() -= first_attitude * first_attitude.dot(in_state.attitude.coeffs());
    in_state.velocity += tape.slope(drones.cascade()).expected_velocity;
    for_each_part(slopes.state, in_state, [&](double* rows, const auto& columns) {
      write_rows(fleet.rows(block), columns, rows);
    });
    write_rows(fleet.rows(block), drones.factor_slopes(), slopes.factors);
  });
}

}  // namespace flybots
