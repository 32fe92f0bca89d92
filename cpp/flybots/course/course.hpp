#pragma once

#include <optional>
#include <vector>

#include "flybots/api/track.hpp"
#include "flybots/course/gate.hpp"
#include "flybots/lanes/random.hpp"
#include "flybots/support/storage.hpp"

namespace flybots {

inline constexpr int kMaxGates = 64;

/// Throws unless a course can be made of these.
void check_course(const Track& track, int num_gates);

/// One drone's gate, unless its course has none in this place.
std::optional<TrackGate> gate_of_lane(const Gate<Real>& gate, int lane);

/// A track's gates in the form that the step reads: one set for all drones or, for random
/// tracks, one for each.
class Course {
 public:
  struct Outline {
    Vec3<Real> start;
    Vec3<Real> low;  // the box around the gates and the start
    Vec3<Real> high;
    Real gates;
    Real closed;  // 1 if the first gate follows the last, 0 if the race ends there
  };

  /// `num_gates` of 0 keeps all. `offset` moves the gates, and not the start.
  Course(const Track& track, int num_gates, const Triple& offset, Storage& storage);
  Course(const Course&) = delete;
  Course& operator=(const Course&) = delete;
  ~Course() = default;

  [[nodiscard]] bool is_random() const { return shared_gates_.empty(); }

  /// Lays out new tracks for these drones, if tracks are random.
  void redraw(std::size_t block, Mask who, const EpisodeKey<Real>& key);

  [[nodiscard]] const Outline& outline(std::size_t block) const { return outlines_[block]; }

  /// A drone with fewer gates than others has the rest far out of reach.
  [[nodiscard]] std::span<const Gate<Real>> gates(std::size_t block) const {
    return {gates_.row(block), capacity_};
  }

  /// Each drone's gate of its own index.
  [[nodiscard]] Gate<Real> gate(std::size_t block, Real index) const {
    const std::span<const Gate<Real>> all = gates(block);
    Gate<Real> result = all[0];
    for (std::size_t i = 1; i < all.size(); ++i) {
      result = select(index == static_cast<double>(i), all[i], result);
    }
    return result;
  }

  [[nodiscard]] Real following(std::size_t block, Real index) const {
    return select(index + 1.0 < outline(block).gates, index + 1.0, Real(0.0));
  }

 private:
  void lay_out(const Track& track, std::size_t block, Mask who);

  std::size_t num_gates_;
  Triple offset_;
  std::size_t capacity_;
  std::vector<Gate<Real>> shared_gates_;
  Outline shared_outline_;
  PerBlock<Gate<Real>> gates_;
  PerBlock<Outline> outlines_;
};

}  // namespace flybots
