#include "flybots/geometry/random_track.hpp"

#include <algorithm>
#include <cmath>

#include "flybots/geometry/scenery.hpp"

namespace flybots {
namespace {

constexpr int kMinRandomGates = 4;
constexpr double kShortestLeg = 3.5;
constexpr double kLongestLeg = 12;
constexpr double kSharpestTurn = 170 * kDegree;
constexpr double kLargestSkew = 80 * kDegree;
constexpr double kGateSpacing =
    2;  // between any two gates, and from the start: frames cannot touch

Point direction(double heading) { return {std::cos(heading), std::sin(heading), 0}; }

double bearing_of(const Point& leg) { return std::atan2(leg.y(), leg.x()); }

bool is_spaced(const Points& loop, const Point& point) {
  return std::all_of(loop.begin(), loop.end(),
                     [&](const Point& other) { return (other - point).norm() >= kGateSpacing; });
}

bool can_turn(const Point& from, const Point& at, const Point& to) {
  return std::abs(std::remainder(bearing_of(to - at) - bearing_of(at - from), kTurn)) <=
         kSharpestTurn;
}

/// A random walk. False if it crowds itself or cannot be closed by one more leg.
bool try_loop(Random<double>& random, std::size_t count, Points& loop) {
  loop.assign(1, Point(0, 0, random.uniform(1, 4)));
  double heading = random.uniform(-kPi, kPi);
  while (loop.size() < count) {
    const double length = random.uniform(kShortestLeg, kLongestLeg);
    const double climb = random.uniform(1, 4) - loop.back().z();
    const Point next = loop.back() +
                       direction(heading) * std::sqrt(square(length) - square(climb)) +
                       Point(0, 0, climb);
    if (!is_spaced(loop, next)) return false;
    loop.push_back(next);
    heading += random.uniform(-kSharpestTurn, kSharpestTurn);
  }
  const double closing = (loop.front() - loop.back()).norm();
  return closing >= kShortestLeg && closing <= kLongestLeg &&
         can_turn(loop[count - 2], loop.back(), loop.front()) &&
         can_turn(loop.back(), loop.front(), loop[1]);
}

}  // namespace

Track random_track(const EpisodeKey<double>& key) {
  Random<double> random(key, Stream::kTrack);
  const auto count = static_cast<std::size_t>(random.uniform(kMinRandomGates, kMaxRandomGates + 1));
  Points loop;
  Track track;
  while (true) {
    if (!try_loop(random, count, loop)) continue;
    track.gates.clear();
    for (std::size_t i = 0; i < count; ++i) {
      const Point leg = loop[i] - loop[(i + count - 1) % count];
      const double facing = bearing_of(leg) + random.uniform(-kLargestSkew, kLargestSkew);
      track.gates.push_back({{loop[i].x(), loop[i].y(), loop[i].z()}, facing - kPi / 2});
    }
    const double approach =
        track.gates[0].yaw + kPi / 2 + random.uniform(-kLargestSkew, kLargestSkew);
    Point start = loop[0] - direction(approach) * random.uniform(3, 8);
    start.z() = random.uniform(0.4, 1.5);
    track.start = {start.x(), start.y(), start.z()};
    if (is_spaced(loop, start)) return track;
  }
}

}  // namespace flybots
