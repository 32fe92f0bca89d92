#pragma once

#include <functional>
#include <span>
#include <vector>

#include "flybots/autodiff/stage.hpp"
#include "flybots/geometry/broad_phase.hpp"
#include "flybots/simd/random.hpp"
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

/// Calls `visit(i, those of who that have it)` for each index i under `count` that any of them has.
template <class Visit>
void for_each_index(Mask who, Real index, std::size_t count, const Visit& visit) {
  who = who && index >= 0.0 && index < static_cast<double>(count);
  while (any(who)) {
    const double first = get_lane(index, std::countr_zero(bits(who)));
    const Mask here = who && index == first;
    visit(static_cast<std::size_t>(first), here);
    who = who && !here;
  }
}

/// The height of a thing that a drone does not have, m.
inline constexpr double kOutOfReach = -1e9;

/// Where a thing is taken to be: as the track plans it, in this episode, or as the drone knows it.
enum class Pose : std::uint8_t { kPlanned, kActual, kKnown };

/// Things of one kind, in each of those poses. Those that cannot differ are kept once.
///
/// A few things are listed for each block, and every query goes through the list. Many would not
/// fit in the cache that way. They get a broad phase, and their jitter is worked out from the
/// episode's key whenever a drone is near.
template <class T>
class Placement {
 public:
  struct Differences {
    bool is_random;
    bool is_jittered;
    bool has_sensor_range;
  };

  /// Moves each lane's thing, which has that index, from its planned place.
  using Jitter =
      std::function<void(std::size_t block, const EpisodeKey<Real>& key, Real index, T&)>;

  /// `seen_name` is that of a stored array. Fill in `planned`, and then call `bound`.
  Placement(std::size_t count, const Differences& differs, const char* seen_name, Jitter jitter,
            Storage& storage)
      : count_(count),
        is_many_(count > kMostListed && !differs.is_random),
        jitter_(std::move(jitter)),
        shared_(differs.is_random ? 0 : count) {
    planned_ = actual_ = known_ = PerBlock<T>::shared(shared_.data());
    if (count == 0) return;
    if (differs.is_random) planned_ = actual_ = known_ = storage.allocate<T>(count);
    if (!differs.is_jittered) return;
    episodes_ = storage.allocate<Episode>(1, is_many_ ? Use::kEveryStep : Use::kSparse);
    actual_ = known_ = storage.allocate<T>(count, is_many_ ? Use::kSparse : Use::kEveryStep);
    if (!differs.has_sensor_range) return;
    if (!is_many_) known_ = storage.allocate<T>(count);
    seen_ = storage.allocate<Real>(count, is_many_ ? Use::kSparse : Use::kEveryStep);
    storage.name_row(seen_name, seen_, count);
    if (is_many_) seen_bits_ = storage.allocate<Word>((count + 31) / 32);
  }

  /// `slack(index)` is how far jitter can take any part of a thing beyond its planned `spread`.
  template <class Slack>
  void bound(const Slack& slack) {
    if (!is_many_) return;
    std::vector<BroadPhase::Circle> circles;
    for (std::size_t i = 0; i < count_; ++i) {
      T& thing = shared_[i];
      circles.push_back(
          {point_of(thing.centre, 0).template head<2>(), get_lane(thing.spread(), 0) + slack(i)});
      for (const Real& number : numbers_of(thing))
        rows_.push_back(static_cast<NumberOf<Real>>(get_lane(number, 0)));
    }
    broad_phase_ = BroadPhase(circles);
  }

  [[nodiscard]] bool hides() const { return static_cast<bool>(seen_); }
  [[nodiscard]] Mask is_seen(std::size_t block, std::size_t index) const {
    return seen_.row(block)[index] > 0.0;
  }

  [[nodiscard]] std::span<T> planned(std::size_t block) const { return row(planned_, block); }

  /// All of them. With many, the first call after a restart is slow: prefer `near` and `pick`.
  [[nodiscard]] std::span<const T> actual(std::size_t block) const {
    if (episodes_ && any(episodes_[block].is_listed == 0.0)) list(block);
    return row(actual_, block);
  }

  /// At least those that reach into the vicinity, in their order. A lane with fewer than others has
  /// the rest out of reach. They last until this thread's next call for a `T`.
  [[nodiscard]] std::span<const T> near(std::size_t block, Pose pose,
                                        const Vicinity& vicinity) const {
    if (is_many_) [[unlikely]]
      return search(block, pose, vicinity);
    return listed(block, pose);
  }

  /// Gives each of `who` the thing of its own index.
  void pick(std::size_t block, Pose pose, Mask who, Real index, T& result) const {
    if (is_many_) [[unlikely]] {
      who = who && index >= 0.0 && index < static_cast<double>(count_);
      return copy_lanes(who, work_out(block, pose, select(who, index, Real(0.0))), result);
    }
    const std::span<const T> all = listed(block, pose);
    for_each_index(who, index, count_,
                   [&](std::size_t i, Mask here) { copy_lanes(here, all[i], result); });
  }

  /// The others get the first, as planned.
  [[nodiscard]] T pick(std::size_t block, Pose pose, Mask who, Real index) const {
    T result = planned_[block];
    pick(block, pose, who, index, result);
    return result;
  }

  /// The jitter follows from the key, so the other drones get what they had.
  void restart(std::size_t block, Mask who, const EpisodeKey<Real>& key) {
    if (!episodes_) return;
    episodes_[block] = {key, 0.0};
    for (Real& seen : std::span(seen_.row(block), seen_.count())) seen = select(who, 0.0, seen);
    for (Word& word : seen_bits(block)) word = select(who, Word{}, word);
    if (is_many_) return;
    list(block);
    recall(block);
  }

  /// `sees(index, thing, who)` gives those of them that have it in range, which it is only in the
  /// vicinity. They know its place from then on.
  template <class Sees>
  void reveal(std::size_t block, const Vicinity& vicinity, const Sees& sees) {
    if (!hides()) return;
    Real* seen = seen_.row(block);
    if (is_many_) {
      return broad_phase_.for_each_round(vicinity, seen_bits(block), [&](Real index, Mask who) {
        const Word places = to_word(index);
        for_each_lane(sees(index, work_out(block, Pose::kActual, index), who), [&](int lane) {
          const std::uint32_t i = get_lane(places, lane);
          set_lane(seen[i], lane, 1);
          Word& word = seen_bits(block)[i / 32];
          set_lane(word, lane, get_lane(word, lane) | 1U << i % 32);
        });
      });
    }
    for (std::size_t i = 0; i < count_; ++i) {
      const T& thing = actual_.row(block)[i];
      const Mask fresh = sees(static_cast<double>(i), thing, vicinity.who && seen[i] == 0.0);
      if (!any(fresh)) continue;
      seen[i] = select(fresh, Real(1.0), seen[i]);
      copy_lanes(fresh, thing, known_.row(block)[i]);
    }
  }

  /// Rebuilds what follows from the stored array.
  void recall(std::size_t block) {
    for (std::size_t i = 0; hides() && i < count_; ++i) {
      if (is_many_) {
        Word& word = seen_bits(block)[i / 32];
        word = select(is_seen(block, i), word | 1U << i % 32, word & ~(1U << i % 32));
        continue;
      }
      known_.row(block)[i] = planned(block)[i];
      copy_lanes(is_seen(block, i), actual_.row(block)[i], known_.row(block)[i]);
    }
  }

 private:
  static constexpr std::size_t kMostListed = 24;

  struct Episode {
    EpisodeKey<Real> key;
    Real is_listed;  // 1 once `actual_` has the things of these keys, in every lane
  };

  static std::span<Real> numbers_of(T& thing) {
    return {reinterpret_cast<Real*>(&thing), count_in<T, Real>()};
  }

  [[nodiscard]] std::span<T> row(const PerBlock<T>& things, std::size_t block) const {
    return {things.row(block), count_};
  }

  [[nodiscard]] std::span<const T> listed(std::size_t block, Pose pose) const {
    if (pose == Pose::kPlanned) return planned(block);
    return row(pose == Pose::kActual ? actual_ : known_, block);
  }

  [[gnu::noinline]] void list(std::size_t block) const {
    for (std::size_t i = 0; i < count_; ++i) {
      T& thing = actual_.row(block)[i] = planned(block)[i];
      jitter_(block, episodes_[block].key, static_cast<double>(i), thing);
    }
    episodes_[block].is_listed = 1.0;
  }

  [[nodiscard]] std::span<Word> seen_bits(std::size_t block) const {
    return {seen_bits_.row(block), seen_bits_.count()};
  }

  [[nodiscard]] Mask are_seen(std::size_t block, Real index) const {
    Word own{};
    Real first = 0.0;
    for (const Word& word : seen_bits(block)) {
      own = select(index >= first, word, own);
      first += 32.0;
    }
    return to_real(own >> (to_word(index) & 31U) & 1U) > 0.0;
  }

  [[nodiscard, gnu::flatten, gnu::noinline]] T work_out(std::size_t block, Pose pose,
                                                        Real index) const {
    T thing;
    gather_rows<count_in<T, Real>()>(rows_.data(), to_word(index), numbers_of(thing).data());
    if (pose == Pose::kPlanned || !episodes_) return thing;
    const Mask hidden = pose == Pose::kKnown && hides() ? !are_seen(block, index) : Mask{};
    if (!any(!hidden)) return thing;
    const T as_planned = thing;
    jitter_(block, episodes_[block].key, index, thing);
    if (any(hidden)) copy_lanes(hidden, as_planned, thing);
    return thing;
  }

  [[nodiscard, gnu::noinline]] std::span<const T> search(std::size_t block, Pose pose,
                                                         const Vicinity& vicinity) const {
    thread_local std::vector<T> found;
    found.clear();
    broad_phase_.for_each_round(vicinity, {}, [&](Real index, Mask who) {
      T& thing = found.emplace_back(work_out(block, pose, index));
      thing.centre.z() = select(who, thing.centre.z(), Real(kOutOfReach));
      thing.reach = select(who, thing.reach, Real(0.0));
    });
    return found;
  }

  std::size_t count_;
  bool is_many_;
  Jitter jitter_;
  std::vector<T> shared_;
  PerBlock<T> planned_;
  PerBlock<T> actual_;
  PerBlock<T> known_;
  PerBlock<Real> seen_;         // 1 or 0
  PerBlock<Word> seen_bits_;    // the same, of many things
  PerBlock<Episode> episodes_;  // if there is jitter
  BroadPhase broad_phase_;
  std::vector<NumberOf<Real>> rows_;  // of the planned things, if they are many
};

}  // namespace flybots
