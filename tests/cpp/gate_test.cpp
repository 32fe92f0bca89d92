#include "flybots/geometry/gate.hpp"

#include "flybots/geometry/crossing.hpp"
#include "flybots/geometry/scenery.hpp"
#include "lanes.hpp"

namespace flybots::fixtures {
namespace {

constexpr double kGateYaw = 2.2;

template <class S>
Gate<S> turned_gate(double radius = 0) {
  return make_gate<S>({.position = {1, -2, 3}, .yaw = kGateYaw, .radius = radius}, 0, 0.10, 0.08);
}

template <class S>
MaskOf<S> hits_frame(const Gate<S>& gate, double radius, const Vec3<S>& from, const Vec3<S>& to,
                     MaskOf<S> who) {
  return SceneryOf<S>{.gates = {&gate, 1}}.hits(from, to, radius, who).frame;
}

/// From (right, forward, up) about the gate's centre.
template <class S>
Vec3<S> near_gate(const Vec3<S>& local) {
  const Eigen::Matrix3d axes = Eigen::AngleAxisd(kGateYaw, Eigen::Vector3d::UnitZ()).matrix();
  return turned_gate<S>().centre + axes.cast<S>() * local;
}

/// The frame as a square ring, which is not how the core divides it.
double distance_to_ring(const Eigen::Vector3d& local) {
  const Eigen::Array3d at = local.cwiseAbs();
  const double inside = std::max(0.6 - std::max(at.x(), at.z()), 0.0);
  const double outside = std::hypot(std::max(at.x() - 0.7, 0.0), std::max(at.z() - 0.7, 0.0));
  return std::hypot(inside + outside, std::max(at.y() - 0.04, 0.0));
}

TEST(GatePass, EdgesAndDirection) {
  const auto pass = [](const Eigen::Vector3d& from, const Eigen::Vector3d& to) {
    return find_pass(turned_gate<double>(), near_gate(from), near_gate(to));
  };
  for (const auto& [x, z] : {std::pair{1, 0}, {-1, 0}, {0, 1}, {0, -1}, {1, -1}}) {
    EXPECT_TRUE(pass({0.599 * x, -0.5, 0.599 * z}, {0.599 * x, 0.5, 0.599 * z}).passed);
    EXPECT_FALSE(pass({0.601 * x, -0.5, 0.601 * z}, {0.601 * x, 0.5, 0.601 * z}).passed);
  }
  EXPECT_FALSE(pass({0, 0.5, 0}, {0, -0.5, 0}).passed) << "backwards";
  EXPECT_FALSE(pass({0, -0.5, 0}, {0, -0.001, 0}).passed) << "short of the plane";
  EXPECT_FALSE(pass({0, 0.001, 0}, {0, 0.5, 0}).passed) << "already through";
  EXPECT_TRUE(pass({-2, -0.1, 0}, {2, 0.1, 0}).passed) << "only the crossing point is inside";
  EXPECT_FALSE(pass({2, -0.1, 0}, {0, 0.1, 0}).passed) << "only the end is inside";
  EXPECT_NEAR(pass({0, -0.25, 0}, {0, 0.75, 0}).fraction, 0.25, 1e-12);
}

TEST(GatePass, WaypointIsReachedOnEnteringItsSphere) {
  const auto pass = [](double beside, double until) {
    return find_pass(turned_gate<double>(0.5), near_gate<double>({beside, 1, 0}),
                     near_gate<double>({beside, until, 0}));
  };
  EXPECT_TRUE(pass(0.499, -1).passed);
  EXPECT_FALSE(pass(0.501, -1).passed);
  EXPECT_FALSE(pass(0, 0.501).passed);
  EXPECT_NEAR(pass(0.3, -1).fraction, 0.3, 1e-12);
}

TEST(GatePass, LanesMatchDoubles) {
  Sampler sampler;
  int passes = 0;
  for (int done = 0; done < 4096; done += kLaneWidth) {
    Gate<Lane> gate = turned_gate<Lane>();
    gate.radius = select(sampler.uniform(0, 1) < 0.3, Lane(0.5), Lane(0.0));
    const Vec3<Lane> from = near_gate(sampler.vector(1));
    const Vec3<Lane> to = near_gate(sampler.vector(1));
    const Pass<Lane> many = find_pass(gate, from, to);
    for (int lane = 0; lane < kLaneWidth; ++lane) {
      const Pass<double> one = find_pass(turned_gate<double>(get_lane(gate.radius, lane)),
                                         pick(from, lane), pick(to, lane));
      ASSERT_EQ(is_set(many.passed, lane), one.passed);
      if (!one.passed) continue;
      ASSERT_NEAR(get_lane(many.fraction, lane), one.fraction, 1e-4);
      ++passes;
    }
  }
  EXPECT_GT(passes, 400);
}

TEST(GateCollision, MatchesDenseSamplingOfThePath) {
  constexpr int kSamples = 500;
  Sampler sampler;
  for (const auto& [radius, stride] :
       {std::pair{0.15, 0.1}, {0.15, 1.0}, {0.01, 1.0}, {0.7, 0.5}}) {
    std::array<int, 2> outcomes{};
    for (int done = 0; done < 2048; done += kLaneWidth) {
      const Vec3<Lane> start = sampler.vector(0.8 + radius);
      Vec3<Lane> path = sampler.vector(stride);
      path.y() = select(sampler.uniform(0, 1) < 0.2, Lane(0.0), path.y());  // along the plane
      const Vec3<Lane> from = near_gate(start);
      const Vec3<Lane> to = near_gate<Lane>(start + path);
      const LaneMask many = hits_frame(turned_gate<Lane>(), radius, from, to, mask_from<Lane>(~0U));
      for (int lane = 0; lane < kLaneWidth; ++lane) {
        const Eigen::Vector3d first = pick(start, lane);
        const Eigen::Vector3d step = pick(path, lane) / kSamples;
        double least = 1e9;
        for (int i = 0; i <= kSamples; ++i) {
          least = std::min(least, distance_to_ring(first + i * step));
        }
        if (std::abs(least - radius) < step.norm()) continue;  // too close for samples to tell
        const bool hit = least < radius;
        ASSERT_EQ(is_set(many, lane), hit) << "clearance " << least - radius;
        ASSERT_EQ(hits_frame(turned_gate<double>(), radius, pick(from, lane), pick(to, lane), true),
                  hit);
        ++outcomes[hit ? 1 : 0];
      }
    }
    EXPECT_GT(std::min(outcomes[0], outcomes[1]), 50);
  }
}

TEST(GateCollision, APointHitsABarAtAnySpeed) {
  const auto hits = [](double beside, double waypoint_radius) {
    return hits_frame(turned_gate<double>(waypoint_radius), 0, near_gate<double>({beside, -7, 0.1}),
                      near_gate<double>({beside, 9, 0.1}), true);
  };
  EXPECT_FALSE(hits(0.599, 0));
  EXPECT_TRUE(hits(0.601, 0));
  EXPECT_TRUE(hits(0.699, 0));
  EXPECT_FALSE(hits(0.701, 0));
  EXPECT_FALSE(hits(0.65, 0.3)) << "a waypoint has no frame";
}

TEST(GateCrossing, RecallsAStateToItsResolution) {
  const State<Lane> state = Sampler().state();
  Crossing<Lane> crossing(state);
  const State<Lane> recalled = crossing.recall();
  for (int lane = 0; lane < kLaneWidth; ++lane) {
    const State<double> a = pick(state, lane);
    const State<double> b = pick(recalled, lane);
    const double rounding = std::sqrt(3) / 1024;
    EXPECT_LT((a.position - b.position).norm(), rounding);                 // measured 0.0013
    EXPECT_LT((a.velocity - b.velocity).norm(), rounding);                 // measured 0.0014
    EXPECT_LT((a.body_rates - b.body_rates).norm(), rounding);             // measured 0.0014
    EXPECT_LT(a.attitude.angularDistance(b.attitude), 4.0 / (1024 * 32));  // measured 9.1e-5
  }
  crossing.forget(mask_from<Lane>(0b0110));
  EXPECT_EQ(bits(!crossing.exists()), 0b0110U);
}

}  // namespace
}  // namespace flybots::fixtures
