// Open-loop flights, and their slopes. Neither moves the fleet.
#pragma once

#include "flybots/api/simulator.hpp"
#include "flybots/engine/fleet.hpp"
#include "flybots/gradients/tape.hpp"

namespace flybots {

void check_unroll(const Fleet& fleet, int threads, std::size_t steps);

Unrolled unroll(Fleet& fleet, int threads, std::span<const double> actions,
                const StateArrays<double>& states);

/// It takes a tape for each thread.
void backward(Fleet& fleet, std::span<Tape> tapes, const Unrolled& flight,
              const StateArrays<const double>& state_slopes, const FlightSlopes& slopes);

}  // namespace flybots
