// Runs stages and remembers them, to take slopes back through them. Each entry is a whole stage,
// whose derivative is generated straight-line code, so the tape itself costs little.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <span>
#include <stdexcept>
#include <vector>

#include "derivatives.hpp"

namespace flybots {

class Tape {
 public:
  /// Forgets all, and keeps the memory.
  void clear() {
    watched_.clear();
    slopes_.clear();
    entries_.clear();
    used_ = 0;
    watch_each(sum_);
  }

  /// A watched variable of zeros, for stages to add to. Leave it so.
  Vec4<Real>& sum() { return sum_; }

  /// Gives these variables slopes, of zero. Every variable of a stage must be watched, before the
  /// first stage runs. A change to one that does not go through the tape is not differentiated.
  template <class T>
  void watch(std::span<T> variables) {
    const std::span<const Real> numbers(as_reals(variables.data()),
                                        variables.size_bytes() / sizeof(Real));
    watched_.push_back({numbers, slopes_.size()});
    slopes_.resize(slopes_.size() + numbers.size(), Real(0.0));
  }

  template <class... Variables>
  void watch_each(Variables&... variables) {
    (watch(std::span(&variables, 1)), ...);
  }

  /// The loss's slope in the value that the variable has at the point that the tape is wound to.
  template <class T>
  T& slope(const T& variable) {
    return *reinterpret_cast<T*>(find(as_reals(&variable)));
  }

  [[nodiscard]] std::span<Real> slopes() { return slopes_; }

  template <auto Function, class... Arguments>
  void operator()(Stage<Function> stage, Arguments&&... arguments) {
    record(stage, arguments...);
    Function(arguments...);
  }

  /// Call it before the stage runs. For one that returns a row, the last argument is its place.
  template <auto Function, class... Arguments>
  void record(Stage<Function> /*stage*/, const Arguments&... arguments) {
    using Own = Derivative<Function>;
    static_assert(Own::kSizes == std::array{count_in<Arguments, Real>()...},
                  "a stage's arguments must be made of its scalar alone");
    const std::array<const Real*, sizeof...(Arguments)> values{as_reals(&arguments)...};
    Entry& entry = add_entry(Own::pull_back);
#pragma GCC unroll 8
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (Own::kRoles[i] == Role::kVariable) entry.places[i] = find(values[i]);
      if (Own::kRoles[i] == Role::kLasting) entry.places[i] = const_cast<Real*>(values[i]);
    }
    Own::keep(values.data(), extend(Own::kKept));
  }

  template <class T>
  void copy(const T& from, T& to) {
    copy(!Mask{}, as_reals(&from), reinterpret_cast<Real*>(&to), count_in<T, Real>());
  }

  void copy(Mask who, const Real* from, Real* to, int count) {
    add_entry(pull_back_copy).places = {find(from), find(to), find(to) + count};
    *extend(1) = select(who, Real(1.0), Real(0.0));
    Direct().copy(who, from, to, count);
  }

  void mean(const Real* from, int runs, int stride, Real* to, int count) {
    Real* first = find(from);
    Real* result = find(to);
    add_entry(pull_back_mean).places = {first, first + stride, result, result + count};
    *extend(1) = runs;
    Direct().mean(from, runs, stride, to, count);
  }

  [[nodiscard]] std::size_t mark() const { return entries_.size(); }

  /// Takes the slopes back to how things stood at `mark`, and forgets what came after.
  void rewind(std::size_t mark) {
    for (; entries_.size() > mark; entries_.pop_back()) {
      const Entry& entry = entries_.back();
      entry.pull_back(entry.places.data(), kept_.data() + entry.kept);
      used_ = entry.kept;
    }
  }

 private:
  static constexpr int kMostArguments = 8;

  struct Watched {
    std::span<const Real> numbers;
    std::size_t first_slope;
  };

  struct Entry {
    void (*pull_back)(Real* const* places, const Real* kept);
    std::size_t kept;
    std::array<Real*, kMostArguments> places;  // a variable's slopes, or a lasting constant
  };

  template <class T>
  static const Real* as_reals(const T* object) {
    return reinterpret_cast<const Real*>(object);
  }

  static void pull_back_copy(Real* const* places, const Real* kept) {
    const Mask who = *kept > 0.0;
    Real* from = places[0];
    for (Real* to = places[1]; to < places[2]; ++to, ++from) {
      *from += select(who, *to, Real(0.0));
      *to = select(who, Real(0.0), *to);
    }
  }

  static void pull_back_mean(Real* const* places, const Real* kept) {
    const int runs = static_cast<int>(get_lane(*kept, 0));
    const Real share = 1.0 / runs;
    Real* from = places[0];
    for (Real* to = places[2]; to < places[3]; ++to, ++from) {
      for (int run = 0; run < runs; ++run) from[run * (places[1] - places[0])] += *to * share;
      *to = 0.0;
    }
  }

  [[gnu::noinline]] Entry& add_entry(void (*pull_back)(Real* const*, const Real*)) {
    Entry& entry = entries_.emplace_back();
    entry.pull_back = pull_back;
    entry.kept = used_;
    return entry;
  }

  [[gnu::noinline]] Real* find(const Real* variable) {
    for (const auto& [numbers, first_slope] : watched_) {
      const std::less<> before;
      if (!before(variable, numbers.data()) && before(variable, numbers.data() + numbers.size())) {
        return &slopes_[first_slope + (variable - numbers.data())];
      }
    }
    throw std::logic_error("a stage's variable is not watched by the tape");
  }

  [[gnu::noinline]] void grow(std::size_t count) { kept_.resize(used_ + count + kept_.size() / 2); }

  Real* extend(std::size_t count) {
    if (used_ + count > kept_.size()) grow(count);
    used_ += count;
    return kept_.data() + used_ - count;
  }

  Vec4<Real> sum_ = Vec4<Real>::Zero();
  std::vector<Watched> watched_;
  std::vector<Real> slopes_;
  std::vector<Entry> entries_;
  std::vector<Real> kept_;  // what the derivatives need of each stage's arguments
  std::size_t used_ = 0;
};

}  // namespace flybots
