#include "fixtures.hpp"
#include "flybots/physics/residuals.hpp"
#include "flybots/physics/rigid_body.hpp"
#include "lanes.hpp"

namespace flybots::fixtures {
namespace {

template <class S>
State<S> flown(const Vehicle& vehicle, State<S> state, const Vec4<S>& commands,
               const Disturbance<S>& outside, double seconds, int steps) {
  const Constants<S> constants(vehicle, seconds / steps, 9.81);
  Airframe<S> airframe;
  build_airframe<S>(constants, {}, airframe);
  for (int i = 0; i < steps; ++i) {
    Midpoint<S> mid;
    spin(constants, airframe, commands, outside, state, mid);
    travel(constants, airframe, mid, outside, state);
    tidy(state);
  }
  return state;
}

TEST(Integrator, LanesMatchDoubles) {
  Sampler sampler;
  const State<Lane> start = sampler.state();
  const Vec4<Lane> commands = sampler.four(1100, 1200);
  const Disturbance<Lane> outside{sampler.vector(4), {sampler.vector(1), sampler.vector(0.01)}};
  const State<Lane> many = flown(lopsided_vehicle(), start, commands, outside, 1, 240);
  Worst position;
  Worst attitude;
  Worst rates;
  for (int lane = 0; lane < kLaneWidth; ++lane) {
    const Disturbance<double> own{
        pick(outside.wind, lane),
        {pick(outside.wrench.force, lane), pick(outside.wrench.torque, lane)}};
    const State<double> one =
        flown(lopsided_vehicle(), pick(start, lane), pick(commands, lane), own, 1, 240);
    position.add((pick(many.position, lane) - one.position).norm());
    attitude.add((pick(many, lane).attitude.coeffs() - one.attitude.coeffs()).norm());
    rates.add((pick(many.body_rates, lane) - one.body_rates).norm());
  }
  EXPECT_LT(position.value, 1e-4);  // measured 1e-5
  EXPECT_LT(attitude.value, 1e-4);  // measured 1.5e-5
  EXPECT_LT(rates.value, 5e-4);     // measured 0.00017
}

TEST(Integrator, IsOfSecondOrderWithLagDragAndWind) {
  const State<double> start = pick(Sampler().state(), 0);
  const Disturbance<double> outside{{3, -2, 1}, {{0.3, 0.2, -0.4}, {0.01, -0.02, 0.005}}};
  const auto end = [&](int steps) {
    return flown<double>(lopsided_vehicle(), start, {1150, 1100, 1180, 1120}, outside, 1, steps)
        .position;
  };
  const Eigen::Vector3d exact = end(30'000);
  EXPECT_NEAR(std::log2((end(240) - exact).norm() / (end(480) - exact).norm()), 2, 0.05);
}

TEST(Rotation, MatchesEigen) {
  using Turn = Eigen::AngleAxisd;
  const Eigen::Quaterniond expected = Turn(2.5, Eigen::Vector3d::UnitZ()) *
                                      Turn(-0.7, Eigen::Vector3d::UnitY()) *
                                      Turn(1.9, Eigen::Vector3d::UnitX());
  EXPECT_LT(from_euler(1.9, -0.7, 2.5).angularDistance(expected), 1e-14);  // measured 2.1e-16
  EXPECT_NEAR(tilt(expected), std::acos(expected.toRotationMatrix()(2, 2)), 1e-14);

  const Eigen::Vector3d turn(0.1, -0.2, 0.2);
  const Eigen::Quaterniond exact(Turn(turn.norm(), turn.normalized()));
  EXPECT_LT(small_rotation(turn).angularDistance(exact),
            std::pow(turn.norm(), 5) / 480);  // measured 1.3e-6
}

template <class S>
std::pair<Drift<S>, Wrench<S>> residuals_at(const EpisodeKey<S>& key, const State<S>& state) {
  std::array<RandomFunction<S>, kPriorFunctions> functions{};
  for (int lane = 0; lane < kWidthOf<S>; ++lane) {
    for (int i = 0; i < kPriorFunctions; ++i) functions[i].draw(key, lane, i);
  }
  Regime<S> regime;
  PriorSample<S> sample;
  std::pair<Drift<S>, Wrench<S>> result;
  find_regime(state, regime);
  sample_prior<S>(functions, regime, sample.data(), kDirect);
  scale_drift<S>(1.0, regime, sample, result.first);
  scale_wrench<S>(1.0, {lopsided_vehicle().mass, Vec3<S>::Ones()}, regime, sample, result.second);
  return result;
}

TEST(ResidualModels, LanesMatchDoubles) {
  EpisodeKey<Lane> key{};
  for (int lane = 0; lane < kLaneWidth; ++lane) key.seed[0][lane] = lane;
  const State<Lane> state = Sampler().state();
  const auto [drift, wrench] = residuals_at(key, state);

  Worst position;
  Worst force;
  for (int lane = 0; lane < kLaneWidth; ++lane) {
    const auto [own_drift, own_wrench] = residuals_at(key.of_lane<double>(lane), pick(state, lane));
    position.add((pick(drift.position, lane) - own_drift.position).norm());
    force.add((pick(wrench.force, lane) - own_wrench.force).norm());
    EXPECT_GT(own_wrench.force.norm(), 0.05);
  }
  // A weight that rounds to the neighbouring byte moves an output by 0.6% of its amplitude.
  EXPECT_LT(position.value, 1e-3);  // measured 2.5e-5
  EXPECT_LT(force.value, 1e-2);     // measured 0.00018
}

TEST(ResidualModels, FrequenciesGiveTheRbfKernel) {
  Sampler sampler;
  Worst worst;
  for (int i = 0; i < 20'000; ++i) {
    const Eigen::Vector3d gap = pick(sampler.vector(3), 0);
    if (gap.norm() > 3) continue;
    double kernel = 0;
    for (const auto& frequency : kFrequencies) {
      kernel +=
          std::cos(Eigen::Vector3f(frequency.data()).cast<double>().dot(gap)) / kFrequencyCount;
    }
    worst.add(kernel - std::exp(-gap.squaredNorm() / 2));
  }
  EXPECT_LT(worst.value, 0.045);  // measured 0.04
}

}  // namespace
}  // namespace flybots::fixtures
