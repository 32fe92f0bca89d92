#include "flybots/simd/random.hpp"

#include <set>

#include "lanes.hpp"

namespace flybots::fixtures {
namespace {

EpisodeKey<Lane> neighbouring_keys() {
  EpisodeKey<Lane> key{{WordLane{}, WordLane{} + 7U}, WordLane{} + 3U};
  for (int lane = 0; lane < kLaneWidth; ++lane) key.seed[0][lane] = lane;
  return key;
}

TEST(Threefry, GivesTheKnownAnswersOfRandom123) {
  // Counter, key and result.
  constexpr std::array<std::array<std::uint32_t, 6>, 3> kVectors{{
      {0, 0, 0, 0, 0x9d1c5ec6, 0x8bd50731},
      {0xffffffff, 0xffffffff, 0xffffffff, 0xffffffff, 0xfd36d048, 0x2d17272c},
      {0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344, 0xba3e4725, 0xf27d669e},
  }};
  for (const auto& v : kVectors) {
    EXPECT_EQ(threefry<std::uint32_t>({v[2], v[3]}, {v[0], v[1]}), (std::array{v[4], v[5]}));
    const WordLane zero{};
    const auto [a, b] = threefry<WordLane>({zero + v[2], zero + v[3]}, {zero + v[0], zero + v[1]});
    EXPECT_EQ(get_lane(a, kLaneWidth - 1), v[4]);
    EXPECT_EQ(get_lane(b, kLaneWidth - 1), v[5]);
  }
}

TEST(RandomDraws, LanesMatchDoubles) {
  const EpisodeKey<Lane> key = neighbouring_keys();
  Worst normal;
  for (int lane = 0; lane < kLaneWidth; ++lane) {
    Random<Lane> many(key, Stream::kSpawn);
    Random<double> one(key.of_lane<double>(lane), Stream::kSpawn);
    for (int i = 0; i < 200; ++i) {
      ASSERT_EQ(get_lane(many.uniform_pair()[1], lane), one.uniform_pair()[1]);
      normal.add((pick(many.normal4(), lane) - one.normal4()).norm());
    }
  }
  EXPECT_LT(normal.value, 3e-6);  // measured 5.5e-7
}

TEST(RandomDraws, EveryPartOfTheKeyMatters) {
  const auto draw = [](EpisodeKey<double> key, Stream stream, std::uint32_t index) {
    return Random<double>(key, stream, index).uniform(0, 1);
  };
  const std::set<double> draws{
      draw({{0, 0}, 0}, Stream::kSpawn, 0), draw({{1, 0}, 0}, Stream::kSpawn, 0),
      draw({{0, 1}, 0}, Stream::kSpawn, 0), draw({{0, 0}, 1}, Stream::kSpawn, 0),
      draw({{0, 0}, 0}, Stream::kTrack, 0), draw({{0, 0}, 0}, Stream::kSpawn, 1)};
  EXPECT_EQ(draws.size(), 6U);
}

TEST(RandomDraws, NormalsHaveTheRightMoments) {
  constexpr int kDraws = 65'536;
  for (const bool coarse : {false, true}) {
    Random<Lane> random(neighbouring_keys(), Stream::kGusts);
    Eigen::Vector4d mean = Eigen::Vector4d::Zero();
    Eigen::Matrix4d covariance = Eigen::Matrix4d::Zero();
    double fourth = 0;
    for (int done = 0; done < kDraws; done += kLaneWidth) {
      const Vec4<Lane> draws = coarse ? random.coarse_normal4() : random.normal4();
      for (int lane = 0; lane < kLaneWidth; ++lane) {
        const Eigen::Vector4d x = pick(draws, lane);
        mean += x / kDraws;
        covariance += x * x.transpose() / kDraws;
        fourth += x.array().square().square().mean() / kDraws;
      }
    }
    // Four standard errors each.
    EXPECT_LT(mean.cwiseAbs().maxCoeff(), 0.016);  // measured 0.0063
    EXPECT_LT((covariance - Eigen::Matrix4d::Identity()).cwiseAbs().maxCoeff(),
              0.022);  // measured 0.011
    EXPECT_NEAR(fourth, 3, 0.08);
  }
}

}  // namespace
}  // namespace flybots::fixtures
