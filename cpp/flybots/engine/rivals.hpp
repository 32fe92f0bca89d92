// What the drones of a world do to each other. A lane is a world, and a group of blocks its drones,
// so each pair is plain lane arithmetic. It keeps no memory while drones fly alone.
#pragma once

#include "flybots/engine/block.hpp"
#include "flybots/engine/effects.hpp"
#include "flybots/physics/downwash.hpp"
#include "flybots/tasks/task.hpp"

namespace flybots {

class Rivals {
 public:
  Rivals(const Settings& settings, Storage& storage);

  explicit operator bool() const { return static_cast<bool>(seats_); }

  [[nodiscard]] Crowd crowd(std::size_t block) const {
    const std::size_t count = seats_ ? settings_.grid.seats : 0;
    const std::size_t seat = seats_ ? block % count : 0;
    return {{seats_.row(block - seat), count}, seat, settings_.vehicle.radius};
  }

  /// Those that are not present are neither seen nor felt.
  void set_present(std::size_t block, Mask who, Mask is_present) {
    Real& own = seats_[block].is_present;
    own = select(who, select(is_present, Real(1.0), Real(0.0)), own);
  }

  /// These take a group's blocks, from its first. This one sets the gap of each move.
  void find_gaps(const Block* drones, std::span<Move> moves) const;
  /// Call it whenever a state has changed: it shows the drones to each other, and blows.
  template <class Run>
  void meet(std::size_t first, const Block* drones, const Airframes& airframes, Wind& wind,
            Run& run);

  void read_cost(Options& options);
  void add_cost(std::size_t block, const State<Real>& state, CostWriter cost) const;

  /// What it adds to a task's frame.
  [[nodiscard]] std::vector<Slice> slices() const;
  void observe(std::size_t block, const State<Real>& truth, FrameWriter out) const;

 private:
  void observe_nearest(const Crowd& crowd, const State<Real>& truth, FrameWriter& out) const;
  void observe_traffic(const Crowd& crowd, const State<Real>& truth, FrameWriter& out) const;

  const Settings& settings_;
  JetShape<Real> jet_;
  double cost_weight_ = 0;
  double cost_margin_ = 0;
  PerBlock<Rival<Real>> seats_;
};

}  // namespace flybots
