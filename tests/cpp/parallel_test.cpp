#include "flybots/support/parallel.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

namespace flybots {
namespace {

/// The counts are plain integers, so that ThreadSanitizer checks the pool's ordering.
bool visits_each_once(std::size_t count, std::size_t grain, int threads) {
  std::vector<int> visits(count);
  std::atomic<bool> too_long = false;
  parallel_for(count, grain, threads, [&](std::size_t begin, std::size_t end) {
    if (end - begin > grain) too_long = true;
    for (std::size_t i = begin; i < end; ++i) ++visits[i];
  });
  return !too_long && visits == std::vector<int>(count, 1);
}

TEST(Parallel, VisitsEachIndexOnce) {
  for (const std::size_t count : {0, 1, 7, 64, 1001}) {
    for (const std::size_t grain : {1, 3, 64, 2000}) {
      for (const int threads : {1, 5, 2, 3}) {
        EXPECT_TRUE(visits_each_once(count, grain, threads))
            << count << " in pieces of " << grain << " on " << threads << " threads";
      }
    }
  }
}

TEST(Parallel, WakesItsThreadsToWorkAtOnce) {
  ASSERT_TRUE(visits_each_once(8, 1, 3));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));  // they stop polling and sleep

  // Each piece waits for the other two, which one thread alone could never do.
  const auto give_up = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  std::atomic<int> arrived = 0;
  std::atomic<int> met = 0;
  parallel_for(3, 1, 3, [&](std::size_t /*begin*/, std::size_t /*end*/) {
    ++arrived;
    while (arrived < 3 && std::chrono::steady_clock::now() < give_up) std::this_thread::yield();
    if (arrived == 3) ++met;
  });
  EXPECT_EQ(met, 3);
}

TEST(Parallel, ServesTwoCallersAtOnce) {
  std::atomic<int> failures = 0;
  const auto call = [&](int threads) {
    for (std::size_t i = 0; i < 500; ++i) {
      if (!visits_each_once(2000 + i, 16, threads)) ++failures;
    }
  };
  std::thread other(call, 2);
  call(4);
  other.join();
  EXPECT_EQ(failures, 0);
}

TEST(Parallel, AnErrorOnAnyThreadReachesTheCaller) {
  const auto fail = [](std::size_t /*begin*/, std::size_t /*end*/) { throw std::bad_alloc(); };
  for (int round = 0; round < 50; ++round)
    EXPECT_THROW(parallel_for(64, 1, 3, fail), std::bad_alloc);
  EXPECT_NO_THROW(parallel_for(64, 1, 3, [](std::size_t /*begin*/, std::size_t /*end*/) {}));
}

}  // namespace
}  // namespace flybots
