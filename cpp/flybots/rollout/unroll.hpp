// Open-loop flights, and their gradients. Neither moves the fleet.
#pragma once

#include "flybots/api/simulator.hpp"
#include "flybots/autodiff/tape.hpp"
#include "flybots/engine/fleet.hpp"

namespace flybots {

void check_unroll(const Fleet& fleet, int threads, std::size_t steps);

Unrolled unroll(Fleet& fleet, int threads, std::span<const double> actions,
                const StateArrays<double>& states);

/// It takes a tape for each thread.
void backward(Fleet& fleet, std::span<Tape> tapes, const Unrolled& flight,
              const StateArrays<const double>& state_gradients, const FlightGradients& gradients);

}  // namespace flybots
