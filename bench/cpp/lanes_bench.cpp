// The same templates on `Lane` and on `double`, one core.
#include <vector>

#include "fixtures.hpp"
#include "flybots/physics/residuals.hpp"
#include "flybots/physics/rigid_body.hpp"
#include "report.hpp"

namespace flybots::bench {
namespace {

template <class S>
State<S> tumbling() {
  State<S> state;
  state.velocity = broadcast<S>(Triple{4, -2, 1});
  state.body_rates = broadcast<S>(Triple{3, -5, 1});
  state.rotor_speeds.setConstant(1100.0);
  return state;
}

/// One step of the integrator. Each starts from the same state, so that no number decays or grows.
template <class S>
[[gnu::flatten]] void physics_step(benchmark::State& run) {
  const Vehicle vehicle = fixtures::lopsided_vehicle();
  const Constants<S> constants(vehicle, 1.0 / 240, 9.81);
  Airframe<S> airframe;
  build_airframe<S>(constants, {}, airframe);
  const Vec4<S> commands = Vec4<S>::Constant(1200.0);
  Disturbance<S> outside;
  benchmark::DoNotOptimize(&outside);
  const std::vector<State<S>> before(kDrones / kWidthOf<S>, tumbling<S>());
  std::vector<State<S>> after = before;
  benchmark::DoNotOptimize(after.data());
  for ([[maybe_unused]] auto iteration : run) {
    for (std::size_t block = 0; block < before.size(); ++block) {
      State<S> state = before[block];
      Midpoint<S> mid;
      spin(constants, airframe, commands, outside, state, mid);
      travel(constants, airframe, mid, outside, state);
      after[block] = state;
    }
    benchmark::ClobberMemory();
  }
  report_drones(run);
}

/// The features and all fifteen outputs of both models.
template <class S>
[[gnu::flatten]] void residual_models(benchmark::State& run) {
  struct Block {
    State<S> state;
    std::array<RandomFunction<S>, kPriorFunctions> functions;
    Drift<S> drift;
    Wrench<S> wrench;
  };
  const Inertia<S> inertia{1.0, Vec3<S>::Ones()};
  std::vector<Block> blocks(kDrones / kWidthOf<S>);
  for (Block& block : blocks) {
    block.state = tumbling<S>();
    for (int lane = 0; lane < kWidthOf<S>; ++lane) {
      for (int i = 0; i < kPriorFunctions; ++i) block.functions[i].draw(EpisodeKey<S>{}, lane, i);
    }
  }
  benchmark::DoNotOptimize(blocks.data());
  for ([[maybe_unused]] auto iteration : run) {
    for (Block& block : blocks) {
      Regime<S> regime;
      PriorSample<S> sample;
      find_regime(block.state, regime);
      sample_prior<S>(block.functions, regime, sample.data(), kDirect);
      scale_drift<S>(1.0, regime, sample, block.drift);
      scale_wrench<S>(1.0, inertia, regime, sample, block.wrench);
    }
    benchmark::ClobberMemory();
  }
  report_drones(run);
}

BENCHMARK(physics_step<double>)->MinTime(kMinTime);
BENCHMARK(physics_step<Lane>)->MinTime(kMinTime);
BENCHMARK(residual_models<double>)->MinTime(kMinTime);
BENCHMARK(residual_models<Lane>)->MinTime(kMinTime);

}  // namespace
}  // namespace flybots::bench
