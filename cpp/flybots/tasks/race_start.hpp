#pragma once

#include "flybots/geometry/course.hpp"
#include "flybots/geometry/crossing.hpp"
#include "flybots/tasks/task.hpp"

namespace flybots {

/// Where a race episode begins: at the start line or just past a gate. Starting from a drone's own
/// earlier crossings trains it on the states that it really meets. Several drones all start
/// at the line.
class RaceStart {
 public:
  struct Place {
    State<Real> state;
    Real next_gate = 0.0;
    Mask is_mid_course{};
  };

  explicit RaceStart(Options& options);

  void state_needs(Options& options, const Grid& grid, bool is_random) const;
  void prepare(const Course& course, double drone_radius, int laps, const Grid& grid,
               Storage& storage);
  Place draw(std::size_t block, Spawn& spawn);
  void record(std::size_t block, Mask who, Real gate_index, State<Real> state);

 private:
  [[nodiscard]] State<Real> at_line(std::size_t block, const Vec3<Real>& offset) const;
  void check_grid(const Grid& grid) const;
  [[nodiscard]] State<Real> past_gate(std::size_t block, const Spawn& spawn, Real index,
                                      const Gate<Real>& gate) const;
  [[nodiscard]] Vec3<Real> clear_of_frame(const Gate<Real>& gate, const Vec3<Real>& position) const;
  [[nodiscard]] Mask is_hemmed_in(std::size_t block, Mask who, const Vec3<Real>& position) const;

  double mid_course_chance_;
  double replay_chance_;
  double jitter_;
  const Course* course_ = nullptr;
  double drone_radius_ = 0;
  bool has_second_lap_ = true;
  PerBlock<Crossing<Real>> crossings_;  // one for each gate
};

}  // namespace flybots
