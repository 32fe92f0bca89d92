#pragma once

#include <optional>
#include <vector>

#include "flybots/api/options.hpp"
#include "flybots/geometry/placement.hpp"
#include "flybots/geometry/scenery.hpp"
#include "flybots/simd/random.hpp"

namespace flybots {

inline constexpr int kMaxGates = 64;
inline constexpr int kMaxObstacles = 256;

/// Every task has these two options.
std::vector<TrackObstacle> read_obstacles(Options& options);
Triple read_obstacle_jitter(Options& options);

/// The options that lay out a course. Lengths are in m.
struct CourseSettings {
  explicit CourseSettings(Options& options);

  [[nodiscard]] bool moves_gates() const {
    return gate_jitter != Triple{} || gate_yaw_jitter > 0 || gate_tilt_jitter > 0;
  }

  Track track;
  int num_gates;       // 0 keeps all
  Triple gate_offset;  // moves the gates, and nothing else
  double frame_width;
  double frame_depth;
  double bounds_margin;
  Triple gate_jitter;
  double gate_yaw_jitter;  // rad
  double gate_tilt_jitter;
  Triple obstacle_jitter;
  double sensor_range;  // 0 is no limit
  bool is_range_horizontal;
};

/// As a track would give them. A drone's course may have no gate in this place.
std::optional<TrackGate> describe(const Gate<double>& gate);
TrackObstacle describe(const Obstacle<double>& obstacle);

/// Shifts each lane's obstacle. `first` is the index of the first one's random numbers.
void jitter_obstacle(const EpisodeKey<Real>& key, std::uint32_t first, Real index,
                     const Triple& most, Obstacle<Real>& obstacle);

/// A track as each drone meets it. One with fewer gates than others has the rest far out of reach.
class Course {
 public:
  struct Outline {
    Vec3<Real> start;
    Vec3<Real> low;  // the bounds
    Vec3<Real> high;
    Real gates;
    Real closed;  // 1 if the first gate follows the last, 0 if the race ends there

    /// Negative outside the bounds.
    [[nodiscard]] Real depth_of(const Vec3<Real>& point) const {
      const auto along = [&](int i) { return min(point[i] - low[i], high[i] - point[i]); };
      return min(along(0), min(along(1), along(2)));
    }
  };

  /// It keeps a reference to the settings.
  Course(const CourseSettings& settings, Storage& storage);
  Course(const Course&) = delete;
  Course& operator=(const Course&) = delete;
  ~Course() = default;

  [[nodiscard]] const CourseSettings& settings() const { return settings_; }
  [[nodiscard]] bool is_random() const { return settings_.track.gates.empty(); }
  [[nodiscard]] const Outline& outline(std::size_t block) const { return outlines_[block]; }
  [[nodiscard]] const Placement<Gate<Real>>& gates() const { return gates_; }
  [[nodiscard]] const Placement<Obstacle<Real>>& obstacles() const { return obstacles_; }

  [[nodiscard]] Scenery scenery(std::size_t block) const {
    const std::optional<Bounds>& bounds = settings_.track.bounds;
    return {0, gates_.actual(block), obstacles_.actual(block), bounds ? &*bounds : nullptr};
  }

  /// As `Placement::near`.
  [[nodiscard]] Scenery near(std::size_t block, Pose pose, const Vicinity& vicinity) const {
    return {0, gates_.near(block, pose, vicinity), obstacles_.near(block, pose, vicinity)};
  }

  [[nodiscard]] Real following(std::size_t block, Real index) const {
    return select(index + 1.0 < outline(block).gates, index + 1.0, Real(0.0));
  }

  /// Draws these drones' random tracks and jitter.
  void redraw(std::size_t block, Mask who, const EpisodeKey<Real>& key);

  /// Shows these drones what is within their sensors' range.
  void reveal(std::size_t block, Mask who, const Vec3<Real>& position);

  /// Rebuilds what follows from the stored arrays.
  void recall(std::size_t block) {
    gates_.recall(block);
    obstacles_.recall(block);
  }

 private:
  void lay_out(const Track& track, std::size_t block, Mask who);

  void jitter(std::size_t block, const EpisodeKey<Real>& key, Real index, Gate<Real>& gate) const;
  void jitter(std::size_t block, const EpisodeKey<Real>& key, Real index,
              Obstacle<Real>& obstacle) const;

  /// Calls `visit(its gate's index, who)` for the stands among these obstacles. They come after the
  /// track's own.
  template <class Visit>
  void for_each_stand(Mask who, Real index, const Visit& visit) const {
    for_each_index(who, index - static_cast<double>(settings_.track.obstacles.size()),
                   stands_.size(), [&](std::size_t i, Mask here) { visit(stands_[i], here); });
  }

  const CourseSettings& settings_;
  std::vector<std::size_t> stands_;  // the gates that have one
  Placement<Gate<Real>> gates_;
  Placement<Obstacle<Real>> obstacles_;
  Outline shared_outline_;
  PerBlock<Outline> outlines_;
};

}  // namespace flybots
