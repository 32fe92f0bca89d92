// Every buffer has its exact size, so that a sanitizer sees any step beyond it.
#include "flybots/simd/rows.hpp"

#include <numeric>
#include <vector>

#include "lanes.hpp"

namespace flybots::fixtures {
namespace {

TEST(Rows, TransposeSwapsRowsAndColumns) {
  std::array<FloatVector, kLaneWidth> tile{};
  for (int i = 0; i < kLaneWidth; ++i) {
    for (int j = 0; j < kLaneWidth; ++j) tile[i][j] = static_cast<float>(100 * i + j);
  }
  transpose<kLaneWidth / 2>(tile);
  for (int i = 0; i < kLaneWidth; ++i) {
    for (int j = 0; j < kLaneWidth; ++j) ASSERT_EQ(get_lane(Lane(tile[i]), j), 100 * j + i);
  }
}

TEST(Rows, StoreWritesEveryWidthAndDroneCountAndNoMore) {
  Sampler sampler;
  for (int count = 1; count <= 43; ++count) {
    std::vector<Lane> columns(count);
    for (Lane& column : columns) column = sampler.uniform(1, 2);
    for (int drones = 1; drones <= kLaneWidth; ++drones) {
      std::vector<float> expected;
      for (int lane = 0; lane < drones; ++lane) {
        for (const Lane& column : columns) expected.push_back(column.values[lane]);
      }
      expected.push_back(-1);
      std::vector<float> rows(expected.size(), -1);
      store_rows(columns.data(), count, {0, drones}, rows.data());
      ASSERT_EQ(rows, expected) << count << " columns, " << drones << " drones";
    }
  }
}

TEST(Rows, EveryThirdRowComesBackAndNoOtherIsTouched) {
  Sampler sampler;
  for (int count = 1; count <= 21; ++count) {
    std::vector<Lane> columns(count);
    for (Lane& column : columns) column = sampler.uniform(1, 2);
    const Rows at{2, kLaneWidth, 3};
    std::vector<float> rows(std::size_t{3} * kLaneWidth * count, 0);
    store_rows(columns.data(), count, at, rows.data());
    ASSERT_EQ(std::ranges::count(rows, 0.0F), 2 * kLaneWidth * count);
    std::vector<Lane> loaded(count, Lane(0.0));
    load_rows(rows.data(), at, loaded.data(), count);
    for (int i = 0; i < count; ++i) ASSERT_FALSE(any(!(loaded[i] == columns[i]))) << count;
  }
}

TEST(Rows, LoadFillsSpareLanesWithZeros) {
  for (int drones = 1; drones <= kLaneWidth; ++drones) {
    std::vector<float> rows(std::size_t{4} * drones);
    std::iota(rows.begin(), rows.end(), 1.0F);
    const Vec4<Lane> loaded = load_rows4<Lane>(rows.data(), {0, drones});
    for (int lane = 0; lane < kLaneWidth; ++lane) {
      for (int i = 0; i < 4; ++i) {
        ASSERT_EQ(get_lane(loaded[i], lane), lane < drones ? 4 * lane + i + 1 : 0);
      }
    }
  }
}

}  // namespace
}  // namespace flybots::fixtures
