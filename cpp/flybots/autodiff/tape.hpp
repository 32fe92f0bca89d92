// Reverse-mode differentiation. The tape runs stages and records them, and `backward` takes the
// gradients back through them. Each entry is a whole stage, whose derivative is generated
// straight-line code, so the tape itself costs little.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include "flybots/autodiff/stage.hpp"
#include "flybots/simd/real.hpp"

namespace flybots {

/// The generated "derivatives.hpp" has one for each stage.
template <auto Function>
struct Derivative;

class Tape {
 public:
  static constexpr bool kIsTaped = true;

  /// While it lasts, some local variables are watched. A null tape watches nothing.
  class Scope {
   public:
    explicit Scope(Tape* tape, const auto&... variables)
        : tape_(tape), count_(sizeof...(variables)) {
      if (tape != nullptr) tape->push_locals({numbers_of(std::span(&variables, 1))...});
    }
    ~Scope() {
      if (tape_ != nullptr) tape_->pop_locals(count_);
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Tape* tape_;
    std::size_t count_;
  };

  /// Forgets all, and keeps the memory.
  void clear() {
    bytes_.fill(0);
    count_ = locals_ = 0;
    gradients_.assign(kMostLocals, Real(0.0));
    callbacks_.clear();
    recorded_ = used_ = 0;
  }

  /// Gives these variables gradients, of zero. Call it before the first stage runs. A stage throws
  /// for a variable that is not watched, but a change that bypasses the tape is not differentiated.
  template <class T>
  void watch(std::span<T> variables) {
    const std::span<const Real> numbers = numbers_of(variables);
    set_range(count_++, numbers);
    gradients_.resize(gradients_.size() + numbers.size(), Real(0.0));
    Real* next = &gradients_[kMostLocals];  // they may have moved
    for (std::size_t i = 0; i < count_; next += size_of(i++)) places_[i] = next;
  }

  /// Their present values count as constants.
  [[nodiscard]] Scope watch_locals(const auto&... variables) { return Scope(this, variables...); }

  /// In the backward pass, the gradient with respect to the value that the variable had there.
  template <class T>
  T& gradient(const T& variable) {
    return *reinterpret_cast<T*>(find(as_reals(&variable)));
  }

  /// Calls `visit` with the gradients of each `watch`.
  template <class Visit>
  void for_each_gradient(const Visit& visit) {
    for (std::size_t i = 0; i < count_; ++i) visit(std::span(places_[i], size_of(i)));
  }

  template <auto Function, class... Arguments>
  void operator()(Stage<Function> stage, Arguments&&... arguments) {
    record(stage, arguments...);
    Function(arguments...);
  }

  /// Call it before the stage runs. For one that returns a row, the last argument is its place.
  template <auto Function, class... Arguments>
  void record(Stage<Function> /*stage*/, const Arguments&... arguments) {
    static_assert(Derivative<Function>::kSizes.size() == sizeof...(Arguments));
    add_stage<Derivative<Function>>(Derivative<Function>::pull_back, arguments...);
  }

  /// For a stage that returns one number: `weight` times that is a term of what is differentiated.
  template <auto Function, class... Arguments>
  void record_term(Real weight, Stage<Function> /*stage*/, const Arguments&... arguments) {
    static_assert(Derivative<Function>::kSizes.size() == sizeof...(Arguments) + 1);
    add_stage<Derivative<Function>>(pull_back_term<Derivative<Function>>, arguments...);
    *extend(1) = weight;
  }

  /// For outputs that were computed off the tape. The caller fills what this returns with their
  /// Jacobian, input by input.
  [[nodiscard]] Real* record_jacobian(std::span<const Real> inputs, std::span<const Real> outputs) {
    Real* from = find(inputs.data());
    Real* to = find(outputs.data());
    add_entry(pull_back_jacobian).places = {from, from + inputs.size(), to, to + outputs.size()};
    return extend(inputs.size() * outputs.size());
  }

  template <class T>
  void reset(T& variable, const T& constant) {
    Real* first = find(as_reals(&variable));
    add_entry(pull_back_reset).places = {first, first + count_in<T, Real>()};
    variable = constant;
  }

  template <class T>
  void copy(const T& from, T& to) {
    copy(!Mask{}, as_reals(&from), reinterpret_cast<Real*>(&to), count_in<T, Real>());
  }

  void copy(Mask who, const Real* from, Real* to, int count) {
    Real* result = find(to);
    add_entry(pull_back_copy).places = {find(from), result, result + count};
    *extend(1) = select(who, Real(1.0), Real(0.0));
    kDirect.copy(who, from, to, count);
  }

  /// Of `runs` runs of `count` numbers, which begin `stride` apart.
  void mean(const Real* from, int runs, int stride, Real* to, int count) {
    Real* first = find(from);
    Real* result = find(to);
    add_entry(pull_back_mean).places = {first, first + stride, result, result + count};
    *extend(1) = runs;
    kDirect.mean(from, runs, stride, to, count);
  }

  /// Saves numbers for a callback, which finds them by the result.
  std::size_t keep(std::span<const Real> numbers) {
    std::ranges::copy(numbers, extend(numbers.size()));
    return used_ - numbers.size();
  }
  [[nodiscard]] const Real* kept(std::size_t place) const { return kept_.data() + place; }

  /// Has `backward` call this when it comes back to here, to read or change the gradients.
  void on_backward(std::function<void()> callback) {
    add_entry(nullptr);
    callbacks_.push_back(std::move(callback));
  }

  /// Takes the gradients back through all that was recorded.
  void backward() {
    auto callback = callbacks_.rbegin();
    for (auto entry = entries_.rend() - static_cast<std::ptrdiff_t>(recorded_);
         entry != entries_.rend(); ++entry) {
      if (entry->pull_back == nullptr) {
        (*callback++)();
      } else {
        entry->pull_back(entry->places.data(), kept_.data() + entry->kept);
      }
    }
  }

 private:
  static constexpr int kMostArguments = 8;
  static constexpr std::size_t kMostRanges = 32;
  static constexpr std::size_t kMostLocals = 192;  // numbers at once

  using Places = std::array<Real*, kMostArguments>;  // a variable's gradients, or a constant
  using PullBack = void (*)(Real* const* places, const Real* kept);

  struct Entry {
    PullBack pull_back;  // null for a callback
    std::size_t kept;
    Places places;
  };

  template <class T>
  static const Real* as_reals(const T* object) {
    return reinterpret_cast<const Real*>(object);
  }

  template <class T, std::size_t Extent>
  static std::span<const Real> numbers_of(std::span<T, Extent> variables) {
    return {as_reals(variables.data()), variables.size_bytes() / sizeof(Real)};
  }

  template <class Own, class... Arguments>
  void add_stage(PullBack pull_back, const Arguments&... arguments) {
    constexpr std::array kSizes{count_in<Arguments, Real>()...};
    static_assert(std::equal(kSizes.begin(), kSizes.end(), Own::kSizes.begin()),
                  "a stage's arguments must be made of its scalar alone");
    const std::array<const Real*, sizeof...(Arguments)> values{as_reals(&arguments)...};
    Entry& entry = add_entry(pull_back);
#pragma GCC unroll 8
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (Own::kRoles[i] == Role::kVariable) entry.places[i] = find(values[i]);
      if (Own::kRoles[i] == Role::kConstant) entry.places[i] = const_cast<Real*>(values[i]);
    }
    Own::keep(values.data(), extend(Own::kKept));
  }

  template <class Own>
  static void pull_back_term(Real* const* places, const Real* kept) {
    Real weight = kept[Own::kKept];
    Places all{};
    std::copy_n(places, Own::kSizes.size() - 1, all.begin());
    all[Own::kSizes.size() - 1] = &weight;
    Own::pull_back(all.data(), kept);
  }

  static void pull_back_reset(Real* const* places, const Real* /*kept*/) {
    std::fill(places[0], places[1], Real(0.0));
  }

  static void pull_back_jacobian(Real* const* places, const Real* kept) {
    for (Real* input = places[0]; input < places[1]; ++input) {
      Real sum = *input;
      for (const Real* output = places[2]; output < places[3]; ++output) sum += *kept++ * *output;
      *input = sum;
    }
    pull_back_reset(places + 2, kept);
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

  /// Locals take turns with the first gradients, so each scope leaves its own at zero.
  [[gnu::noinline]] void push_locals(std::initializer_list<std::span<const Real>> variables) {
    std::size_t range = count_ + locals_;
    Real* const first = locals_ > 0 ? places_[range - 1] + size_of(range - 1) : gradients_.data();
    Real* next = first;
    for (const std::span<const Real> numbers : variables) {
      set_range(range, numbers);
      places_[range++] = std::exchange(next, next + numbers.size());
    }
    locals_ += variables.size();
    if (next > gradients_.data() + kMostLocals)
      throw std::logic_error("the tape watches too many local variables");
    add_entry(pull_back_reset).places = {first, next};
  }

  void pop_locals(std::size_t count) {
    for (; count > 0; --count) bytes_[count_ + --locals_] = 0;
  }

  void set_range(std::size_t range, std::span<const Real> numbers) {
    starts_.at(range) = reinterpret_cast<std::uintptr_t>(numbers.data());
    bytes_[range] = numbers.size_bytes();
  }

  [[nodiscard]] std::size_t size_of(std::size_t range) const {
    return bytes_[range] / sizeof(Real);
  }

  Entry& add_entry(PullBack pull_back) {
    if (entries_.data() + recorded_ == std::to_address(entries_.end())) [[unlikely]]
      grow_entries();
    Entry& entry = entries_[recorded_++];
    entry.pull_back = pull_back;
    entry.kept = used_;
    return entry;
  }

  [[gnu::noinline]] void grow_entries() { entries_.resize(recorded_ + recorded_ / 2 + 64); }

  /// Every argument of every stage comes here, so it takes as few instructions as it can.
  Real* find(const Real* variable) {
    const auto address = reinterpret_cast<std::uintptr_t>(variable);
    std::uint16_t& hint = hints_[address / sizeof(Real) % hints_.size()];
    if (address - starts_[hint] >= bytes_[hint]) [[unlikely]]
      hint = search(address);
    return reinterpret_cast<Real*>(reinterpret_cast<std::byte*>(places_[hint]) +
                                   (address - starts_[hint]));
  }

  [[nodiscard, gnu::noinline, gnu::cold]] std::uint16_t search(std::uintptr_t address) const {
    for (std::size_t i = 0; i < count_ + locals_; ++i) {
      if (address - starts_[i] < bytes_[i]) return i;
    }
    throw std::logic_error("a stage's variable is not watched by the tape");
  }

  [[gnu::noinline]] void grow(std::size_t count) { kept_.resize(used_ + count + kept_.size() / 2); }

  Real* extend(std::size_t count) {
    if (used_ + count > kept_.size()) grow(count);
    used_ += count;
    return kept_.data() + used_ - count;
  }

  // The ranges of memory that are watched, `count_` and then the locals, and their gradients.
  std::array<std::uintptr_t, kMostRanges> starts_{};
  std::array<std::size_t, kMostRanges> bytes_{};
  std::array<Real*, kMostRanges> places_{};
  std::array<std::uint16_t, 512> hints_{};  // by its address, the range that a variable was last in
  std::size_t count_ = 0;
  std::size_t locals_ = 0;
  std::vector<Real> gradients_;
  std::vector<Entry> entries_;
  std::size_t recorded_ = 0;  // of those
  std::vector<std::function<void()>> callbacks_;
  std::vector<Real> kept_;  // what the derivatives need of each stage's arguments
  std::size_t used_ = 0;
};

/// For code behind a virtual call, which cannot be a template over the run.
inline Tape* tape_of(Tape& run) { return &run; }
inline Tape* tape_of(const Direct& /*run*/) { return nullptr; }

}  // namespace flybots
