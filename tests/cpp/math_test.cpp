#include "flybots/simd/math.hpp"

#include <limits>

#include "flybots/simd/packed.hpp"
#include "lanes.hpp"

namespace flybots::fixtures {
namespace {

/// The largest `error(lanes(x), x)` over 65,536 points.
double sweep(double low, double high, Lane (*lanes)(Lane), double (*error)(double, double)) {
  Sampler sampler;
  Worst worst;
  for (int done = 0; done < 65'536; done += kLaneWidth) {
    const Lane x = sampler.uniform(low, high);
    const Lane y = lanes(x);
    for (int i = 0; i < kLaneWidth; ++i) worst.add(error(get_lane(y, i), get_lane(x, i)));
  }
  return worst.value;
}

constexpr double kStatedBound = 3e-7;

TEST(LaneMath, CosineAndSine) {
  const auto cos_error = [](double y, double x) { return y - std::cos(kTurn * x); };
  const auto sin_error = [](double y, double x) { return y - std::sin(kTurn * x); };
  EXPECT_LT(sweep(-20, 20, cos_turns, cos_error), kStatedBound);     // measured 2e-7
  EXPECT_LT(sweep(0, 1, sin_turns<Lane>, sin_error), kStatedBound);  // measured 1.9e-7
  // The sine shifts its argument by a quarter turn, which can cost that argument's last bit.
  EXPECT_LT(sweep(-20, 20, sin_turns<Lane>, sin_error),
            kStatedBound + kTurn * 0x1p-20);  // measured 6e-6
  const auto quick_cos = [](Lane x) { return cos_sin_turns(x)[0]; };
  const auto quick_sin = [](Lane x) { return cos_sin_turns(x)[1]; };
  EXPECT_LT(sweep(-0.5, 0.5, quick_cos, cos_error), 1e-5);  // measured 1.1e-6
  EXPECT_LT(sweep(-0.5, 0.5, quick_sin, sin_error), 1e-5);  // measured 6.2e-6
}

TEST(LaneMath, Exp) {
  const auto error = [](double y, double x) { return y / std::exp(x) - 1; };
  EXPECT_LT(sweep(-87, 88, exp, error), kStatedBound);  // measured 1.1e-7
  EXPECT_EQ(get_lane(exp(Lane(0.0)), 0), 1);
  EXPECT_LT(get_lane(exp(Lane(-1e30)), 0), 1e-37);
  EXPECT_TRUE(std::isfinite(get_lane(exp(Lane(1e30)), 0)));
}

TEST(LaneMath, Log) {
  const auto error = [](double y, double x) { return x == 1 ? y : y / std::log(x) - 1; };
  EXPECT_LT(sweep(1e-9, 1e-6, log, error), kStatedBound);  // measured 1.1e-7
  EXPECT_LT(sweep(0.01, 3, log, error), kStatedBound);     // measured 2.1e-7
  EXPECT_LT(sweep(1, 1e30, log, error), kStatedBound);     // measured 1.1e-7
}

TEST(LaneMath, Tanh) {
  EXPECT_LT(sweep(-12, 12, tanh, [](double y, double x) { return y - std::tanh(x); }),
            kStatedBound);  // measured 1.3e-7
  EXPECT_EQ(get_lane(tanh(Lane(0.0)), 0), 0);
}

TEST(LaneMath, Atan2InEveryQuadrant) {
  Sampler sampler;
  Worst worst;
  for (int done = 0; done < 65'536; done += kLaneWidth) {
    const Lane y = sampler.uniform(-3, 3);
    const Lane x = sampler.uniform(-3, 3);
    const Lane angle = atan2(y, x);
    for (int i = 0; i < kLaneWidth; ++i) {
      worst.add(get_lane(angle, i) - std::atan2(get_lane(y, i), get_lane(x, i)));
    }
  }
  EXPECT_LT(worst.value, kStatedBound);  // measured 2.9e-7
  EXPECT_EQ(get_lane(atan2(Lane(0.0), Lane(0.0)), 0), 0);
  EXPECT_NEAR(get_lane(atan2(Lane(0.0), Lane(-1.0)), 0), kPi, kStatedBound);
}

TEST(LaneMath, RoundingIsExact) {
  EXPECT_EQ(sweep(-1e4, 1e4, floor, [](double y, double x) { return y - std::floor(x); }), 0);
  const auto error = [](double y, double x) { return y - std::nearbyint(x); };
  EXPECT_EQ(sweep(-1e6, 1e6, nearest_integer, error), 0);
  EXPECT_EQ(sweep(-1e6, 1e6, [](Lane x) { return to_real(round_to_word(x)); }, error), 0);
}

TEST(LaneMath, IsFinite) {
  using Limits = std::numeric_limits<double>;
  for (const double bad : {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()}) {
    Lane values = -1e38;
    set_lane(values, 2, bad);
    EXPECT_EQ(bits(!is_finite(values)), 0b100U);
    EXPECT_FALSE(is_finite(bad));
  }
}

TEST(LaneMath, MaskBitsRoundTrip) {
  for (std::uint32_t lanes = 0; lanes < 1U << kLaneWidth; ++lanes) {
    ASSERT_EQ(bits(mask_from<Lane>(lanes)), lanes);
  }
}

TEST(Packed, HalvesAndBytesKeepTheirSigns) {
  const WordLane pair = pack_halves<Lane>(-32767.0, 1234.4);
  EXPECT_EQ(get_lane(low_half(pair), 1), -32767);
  EXPECT_EQ(get_lane(high_half(pair), 1), 1234);
  EXPECT_EQ(get_lane(to_real(dot_halves(pair, pack_halves<Lane>(3.0, -7.0))), 1),
            -32767 * 3 - 1234 * 7);
  if (has_byte_products()) {
    const auto [low, high] =
        split_halves(pack_halves<Lane>(-4096.0, 127.0), pack_halves<Lane>(128.0, -129.0));
    const WordLane weights = WordLane{} + 0xFF030201U;
    const WordLane sum =
        plus_byte_products(plus_byte_products(WordLane{}, weights, high) << 8U, weights, low);
    EXPECT_EQ(get_lane(to_real(sum), 1), -4096 + 2 * 128 + 3 * 127 - 255 * 129);
  }
  EXPECT_EQ(pack_bytes<double>({1.2, -1, 500, -500}), 0x817FFF01U);
  EXPECT_EQ(pack_bytes<Lane>(Vec4<double>(1.2, -1, 500, -500).cast<Lane>())[1], 0x817FFF01U);
}

}  // namespace
}  // namespace flybots::fixtures
