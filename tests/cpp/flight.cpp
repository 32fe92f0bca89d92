// Flies every task and prints what the drones observe and earn, to compare two kinds of CPU.
#include <cstdio>

#include "fixtures.hpp"

int main() {
  using namespace flybots;
  constexpr std::size_t kDrones = 7;
  const OptionValues effects{
      {"obs_noise", true}, {"randomize", 0.1}, {"gust_speed", 1.0}, {"max_episode_steps", 20.0}};
  for (const TaskSummary& task : list_tasks()) {
    const fixtures::Batch batch(task.name, effects, kDrones, 1);
    for (unsigned step = 0; step < 30; ++step) {
      batch.step(fixtures::uniform_floats(kDrones * kActionSize, 0.5F, step));
      for (const float value : batch.observation) std::printf("%.9g\n", value);
      for (const float value : batch.reward) std::printf("%.9g\n", value);
    }
  }
}
