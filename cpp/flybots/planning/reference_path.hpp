#pragma once

#include <span>
#include <vector>

#include "flybots/planning/route.hpp"

namespace flybots {

/// A smooth path through a course, and how to fly it at an acceleration of 1 m/s^2. With `a` times
/// that, speeds are sqrt(a) times as high.
class ReferencePath {
 public:
  struct Station {
    Point position;
    Point way;       // of unit length
    Point velocity;  // m/s
    Point acceleration;
    double clearance;  // m
  };

  ReferencePath() = default;
  /// The gates are those of `space`, and the first follows the last.
  ReferencePath(const FreeSpace& space, const Point& start);

  [[nodiscard]] bool is_planned() const { return !stations_.empty(); }

  /// Leg 0 is from the start to the first gate, and each later one to the gate after. Of n gates,
  /// leg n leads back to the first.
  [[nodiscard]] int segments_in(int leg) const { return firsts_[leg + 1] - firsts_[leg]; }

  /// How many segments along its leg a drone has come, if it had come `place`. It never goes back,
  /// so a path may cross or retrace itself.
  [[nodiscard]] double advance(int leg, double place, const Point& position) const;

  /// `place` may reach into the next leg.
  [[nodiscard]] Station at(int leg, double place) const;

  /// Of a leg's segments, m.
  [[nodiscard]] double spacing(int leg) const {
    return (stations_[firsts_[leg] + 1].position - stations_[firsts_[leg]].position).norm();
  }

 private:
  void plan_speeds();

  std::vector<Station> stations_;
  std::vector<int> firsts_;  // of each leg, and then the last station
};

}  // namespace flybots
