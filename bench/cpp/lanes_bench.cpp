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
    ObservationResidual<S> sensed;
    DynamicsResidual<S> felt;
  };
  const Vehicle vehicle = fixtures::lopsided_vehicle();
  std::vector<Block> blocks(kDrones / kWidthOf<S>);
  for (Block& block : blocks) {
    block.state = tumbling<S>();
    for (int lane = 0; lane < kWidthOf<S>; ++lane) {
      block.sensed.draw(EpisodeKey<S>{}, lane);
      block.felt.draw(EpisodeKey<S>{}, lane);
    }
  }
  benchmark::DoNotOptimize(blocks.data());
  for ([[maybe_unused]] auto iteration : run) {
    for (Block& block : blocks) {
      const Regime<S> regime(block.state);
      block.sensed.update(regime, 1);
      block.felt.update(regime, 1, vehicle);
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
