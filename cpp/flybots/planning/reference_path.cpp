#include "flybots/planning/reference_path.hpp"

#include <algorithm>

namespace flybots {
namespace {

constexpr double kOpenAir = 10;  // m of clearance, beyond which more allows no more speed

Port port_of(const FreeSpace& space, std::size_t index, const Point& start) {
  const std::span<const Gate<double>> gates = space.things.gates;
  const Gate<double>& gate = gates[index];
  if (gate.radius == 0) {
    return {gate.centre, gate.normal, 2 * gate.half_size(),
            std::max(gate.half_size() - space.radius, 0.02)};
  }
  // A waypoint is passed halfway through the turn from one leg to the next.
  const Point before =
      gates.size() > 1 ? gates[(index + gates.size() - 1) % gates.size()].centre : start;
  const Point in = (gate.centre - before).normalized();
  const Point out = (gates[(index + 1) % gates.size()].centre - gate.centre).normalized();
  const Point way = (in + out).norm() > 0.1 ? Point(in + out) : gate.right;
  return {gate.centre, way.normalized(), 2 * gate.radius, gate.radius};
}

}  // namespace

ReferencePath::ReferencePath(const FreeSpace& space, const Point& start) {
  const std::size_t gates = space.things.gates.size();
  Port from = port_of(space, 0, start);
  from = {start, std::nullopt, from.size / 2, from.clearance};
  // The leg after the last is there for the last one's speeds.
  for (std::size_t leg = 0; leg < gates + 2; ++leg) {
    const Port to = port_of(space, leg % gates, start);
    firsts_.push_back(static_cast<int>(stations_.size()));
    Points points = plan_leg(space, from, to);
    if (leg <= gates) points.pop_back();
    for (const Point& point : points) {
      // Near a waypoint there is as little clearance as near a frame.
      const double clearance =
          std::min({space.gap(point), kOpenAir, to.clearance + (point - to.position).norm()});
      const Point zero = Point::Zero();
      stations_.push_back({point, zero, zero, zero, std::max(clearance, 0.02)});
    }
    from = to;
  }
  firsts_.push_back(static_cast<int>(stations_.size()) - 1);
  plan_speeds();
}

/// As fast as the bends and the clearance allow, and as can be reached and braked from.
void ReferencePath::plan_speeds() {
  constexpr double kBraking = 0.7;  // m/s^2
  constexpr double kCrawl =
      0.35;  // m/s; any slower, and a drift of the estimate could halt a drone
  const std::size_t last = stations_.size() - 1;
  const auto piece = [&](std::size_t i) {
    i = std::min(i, last - 1);
    return Point(stations_[i + 1].position - stations_[i].position);
  };
  std::vector<double> speeds2(last + 1);
  for (std::size_t i = 0; i <= last; ++i) {
    const Point in = piece(std::max<std::size_t>(i, 1) - 1);
    const double bend = (piece(i).normalized() - in.normalized()).norm();
    const double radius = (in.norm() + piece(i).norm()) / 2 / std::max(bend, 1e-6);
    stations_[i].way = (piece(i).normalized() + 0.99 * in.normalized()).normalized();
    speeds2[i] = std::max(std::min(radius, 4 * stations_[i].clearance), kCrawl * kCrawl);
  }
  speeds2[0] = kCrawl * kCrawl;
  for (std::size_t i = 0; i < last; ++i)
    speeds2[i + 1] = std::min(speeds2[i + 1], speeds2[i] + 2 * kBraking * piece(i).norm());
  for (std::size_t i = last; i-- > 0;)
    speeds2[i] = std::min(speeds2[i], speeds2[i + 1] + 2 * kBraking * piece(i).norm());
  for (std::size_t i = 0; i <= last; ++i)
    stations_[i].velocity = stations_[i].way * std::sqrt(speeds2[i]);
  for (std::size_t i = 1; i < last; ++i) {
    const double time = (piece(i - 1).norm() + piece(i).norm()) / std::sqrt(speeds2[i] + 1e-9);
    stations_[i].acceleration =
        (stations_[i + 1].velocity - stations_[i - 1].velocity) / (time + 1e-9);
  }
}

double ReferencePath::advance(int leg, double place, const Point& position) const {
  const int end = segments_in(leg);
  for (int i = static_cast<int>(std::clamp<double>(place, 0, end)); i < end; ++i) {
    const Point& from = stations_[firsts_[leg] + i].position;
    const Point piece = stations_[firsts_[leg] + i + 1].position - from;
    const double share = (position - from).dot(piece) / (piece.squaredNorm() + 1e-12);
    if (!(share >= 1)) return i + (share > 0 ? share : 0);
  }
  return end;
}

ReferencePath::Station ReferencePath::at(int leg, double place) const {
  const double along = std::min<double>(firsts_[leg] + place, firsts_.back() - 1);
  const Station& from = stations_[static_cast<std::size_t>(along)];
  const Station& to = stations_[static_cast<std::size_t>(along) + 1];
  const double share = along - std::floor(along);
  const auto blend = [share](const Point& a, const Point& b) { return Point(a + (b - a) * share); };
  // Where the path turns back on itself, a blended way would not lead along the segment, and would
  // leave a drone standing.
  const Point smooth = blend(from.way, to.way);
  const Point straight = (to.position - from.position).normalized();
  const Point way = smooth.dot(straight) > 0.7 ? smooth.normalized() : straight;
  return {blend(from.position, to.position), way,
          way * std::lerp(from.velocity.norm(), to.velocity.norm(), share),
          blend(from.acceleration, to.acceleration),
          std::lerp(from.clearance, to.clearance, share)};
}

}  // namespace flybots
