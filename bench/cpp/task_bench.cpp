// Whole steps on one core, under random actions: control, physics, reward, observation, restarts.
#include <vector>

#include "fixtures.hpp"
#include "report.hpp"

namespace flybots::bench {
namespace {

void task_step(benchmark::State& run, const char* task, bool residuals) {
  const fixtures::Batch batch(task, {{"obs_noise", residuals}}, kDrones, 1);
  std::vector<std::vector<float>> actions(16);
  unsigned step = 0;
  for (auto& one : actions) one = fixtures::uniform_floats(kDrones * kActionSize, 1, ++step);
  for ([[maybe_unused]] auto iteration : run) batch.step(actions[++step % actions.size()]);
  report_drones(run);
}

BENCHMARK_CAPTURE(task_step, free, "free", false)->MinTime(kMinTime);
BENCHMARK_CAPTURE(task_step, hover, "hover", false)->MinTime(kMinTime);
BENCHMARK_CAPTURE(task_step, race, "race", false)->MinTime(kMinTime);
BENCHMARK_CAPTURE(task_step, race_with_residuals, "race", true)->MinTime(kMinTime);

}  // namespace
}  // namespace flybots::bench
