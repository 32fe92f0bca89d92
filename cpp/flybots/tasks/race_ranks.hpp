#pragma once

#include "flybots/tasks/task.hpp"

namespace flybots {

/// The order of a world's racers: by gates passed, and then by the way to the next gate or, for
/// those that have finished, by when. Those that have crashed come after all others.
class RaceRanks {
 public:
  explicit operator bool() const { return static_cast<bool>(merits_); }

  void prepare(int seats, Storage& storage) {
    if (seats == 1) return;
    seats_ = seats;
    merits_ = storage.allocate<Merit>();
    ranks_ = storage.allocate<Real>();
    storage.name("merit", merits_, merits_[0]);
    storage.name("rank", ranks_, ranks_[0]);
  }

  void restart(std::size_t block, Mask who) {
    note(block, who, 0.0, 0.0);
    ranks_[block] = select(who, Real(static_cast<double>(block % seats_)), ranks_[block]);
  }

  /// `lag` is that way, or that time.
  void note(std::size_t block, Mask who, Real gates, Real lag) {
    Merit& merit = merits_[block];
    merit = {select(who, gates, merit.gates), select(who, lag, merit.lag)};
  }

  void retire(std::size_t block, Mask who) {
    constexpr double kDemotion = 0x1p23;  // more gates than any race has, and exact in a float
    merits_[block].gates -= select(who, Real(kDemotion), Real(0.0));
  }

  /// 0 for the leader. A tie goes to the earlier seat.
  Real update(std::size_t first, std::size_t block) {
    const Merit& own = merits_[block];
    Real rank = 0.0;
    for (std::size_t other = first; other < first + seats_; ++other) {
      const Merit& rival = merits_[other];
      const Mask is_sooner = other < block ? rival.lag <= own.lag : rival.lag < own.lag;
      const Mask leads = rival.gates > own.gates || (rival.gates == own.gates && is_sooner);
      rank += select(leads, Real(1.0), Real(0.0));
    }
    return ranks_[block] = rank;
  }

 private:
  struct Merit {
    Real gates;
    Real lag;
  };

  std::size_t seats_ = 1;
  PerBlock<Merit> merits_;
  PerBlock<Real> ranks_;
};

}  // namespace flybots
