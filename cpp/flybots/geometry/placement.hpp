#pragma once

#include <span>
#include <vector>

#include "flybots/autodiff/stage.hpp"
#include "flybots/simd/storage.hpp"

namespace flybots {

/// For a struct of Reals alone.
template <class T>
void copy_lanes(Mask who, const T& from, T& to) {
  Direct().copy(who, reinterpret_cast<const Real*>(&from), reinterpret_cast<Real*>(&to),
                count_in<T, Real>());
}

/// One drone's, in doubles.
template <template <class> class T>
T<double> of_lane(const T<Real>& all, int lane) {
  T<double> own;
  for (int i = 0; i < count_in<T<Real>, Real>(); ++i) {
    reinterpret_cast<double*>(&own)[i] = get_lane(reinterpret_cast<const Real*>(&all)[i], lane);
  }
  return own;
}

/// One drone's, in every lane.
template <class T>
T in_every_lane(T all, int lane) {
  for (Real& value : std::span(reinterpret_cast<Real*>(&all), count_in<T, Real>()))
    value = get_lane(value, lane);
  return all;
}

/// Things of one kind: where the track puts them, where they are in each drone's episode, and where
/// that drone takes them to be. Those that cannot differ are kept once.
template <class T>
class Placement {
 public:
  struct Differences {
    bool is_random;
    bool is_jittered;
    bool has_sensor_range;
  };

  /// `seen_name` is that of a stored array.
  Placement(std::size_t count, const Differences& differs, const char* seen_name, Storage& storage)
      : count_(count), shared_(differs.is_random ? 0 : count) {
    planned_ = actual_ = known_ = PerBlock<T>::shared(shared_.data());
    if (count == 0) return;
    if (differs.is_random) planned_ = actual_ = known_ = storage.allocate<T>(count);
    if (!differs.is_jittered) return;
    actual_ = known_ = storage.allocate<T>(count);
    if (!differs.has_sensor_range) return;
    known_ = storage.allocate<T>(count);
    seen_ = storage.allocate<Real>(count);
    storage.name_row(seen_name, seen_, count);
  }

  [[nodiscard]] std::span<T> planned(std::size_t block) const { return row(planned_, block); }
  [[nodiscard]] std::span<T> actual(std::size_t block) const { return row(actual_, block); }
  [[nodiscard]] std::span<T> known(std::size_t block) const { return row(known_, block); }
  [[nodiscard]] bool is_jittered() const { return actual_.row(0) != planned_.row(0); }
  [[nodiscard]] bool hides() const { return static_cast<bool>(seen_); }

  /// `jitter(index, thing)` moves one from its planned place. It follows from the episode's key, so
  /// the other drones get what they had.
  template <class Jitter>
  void restart(std::size_t block, Mask who, const Jitter& jitter) {
    if (!is_jittered()) return;
    for (std::size_t i = 0; i < count_; ++i) {
      jitter(i, actual(block)[i] = planned(block)[i]);
      if (hides()) seen_.row(block)[i] = select(who, Real(0.0), seen_.row(block)[i]);
    }
    recall(block);
  }

  /// `sees(index, thing)` gives the drones that have it in range. They know its place from then on.
  template <class Sees>
  void reveal(std::size_t block, const Sees& sees) {
    for (std::size_t i = 0; hides() && i < count_; ++i) {
      Real& seen = seen_.row(block)[i];
      const Mask fresh = seen == 0.0 && sees(i, actual(block)[i]);
      if (!any(fresh)) continue;
      seen = select(fresh, Real(1.0), seen);
      copy_lanes(fresh, actual(block)[i], known(block)[i]);
    }
  }

  void recall(std::size_t block) {
    for (std::size_t i = 0; hides() && i < count_; ++i) {
      known(block)[i] = planned(block)[i];
      copy_lanes(seen_.row(block)[i] > 0.0, actual(block)[i], known(block)[i]);
    }
  }

 private:
  [[nodiscard]] std::span<T> row(const PerBlock<T>& things, std::size_t block) const {
    return {things.row(block), count_};
  }

  std::size_t count_;
  std::vector<T> shared_;
  PerBlock<T> planned_;
  PerBlock<T> actual_;
  PerBlock<T> known_;
  PerBlock<Real> seen_;  // 1 or 0
};

}  // namespace flybots
