#pragma once

#include <benchmark/benchmark.h>

namespace flybots::bench {

inline constexpr int kDrones = 1024;
inline constexpr double kMinTime = 0.05;  // s

/// For a loop that advances every drone once in each iteration.
inline void report_drones(benchmark::State& run) {
  run.counters["drones"] = {kDrones, benchmark::Counter::kIsIterationInvariantRate};
}

}  // namespace flybots::bench
