// History and observation delay: one ring of past frames, pushed once a step.
#pragma once

#include <cmath>
#include <span>

#include "flybots/api/layout.hpp"
#include "flybots/engine/settings.hpp"
#include "flybots/simd/storage.hpp"

namespace flybots {

class History {
 public:
  /// With `is_given`, frames come from outside, and so the present one is kept in any case.
  History(const Settings& settings, const Layout& layout, bool is_given, Storage& storage)
      : layout_(layout),
        size_(size_of(layout.frame)),
        ages_(settings.ages()),
        delay_(settings.observation_delay_steps()),
        depth_(ages_.back() + 1 + delay_) {
    if (depth_ > 1 || is_given) {
      frames_ = storage.allocate_variable<Real>(static_cast<std::size_t>(depth_) * size_);
      storage.name_row("past_frames", frames_, depth_);
    }
    if (ages_.back() > 0) {
      actions_ = storage.allocate_variable<Vec4<Real>>(ages_.back());
      storage.name_row("past_actions", actions_, ages_.back());
    }
  }

  /// False if the observation is just the present frame, which is then not kept.
  explicit operator bool() const { return static_cast<bool>(frames_); }

  [[nodiscard]] Real* present(std::size_t block) const { return frame(block, 0); }
  [[nodiscard]] std::span<Vec4<Real>> actions(std::size_t block) const {
    return {actions_.row(block), actions_.count()};
  }

  /// Makes space for the frame that follows `action`.
  template <class Run>
  void push(std::size_t block, Mask who, const Vec4<Real>& action, Run& run) {
    for (int age = depth_ - 1; age > 0; --age)
      run.copy(who, frame(block, age - 1), frame(block, age), size_);
    if (!actions_) return;
    Vec4<Real>* actions = actions_.row(block);
    for (int age = ages_.back() - 1; age > 0; --age)
      run.copy(who, actions[age - 1].data(), actions[age].data(), kActionSize);
    run.copy(who, action.data(), actions[0].data(), kActionSize);
  }

  /// As if the present frame had always held.
  void forget(std::size_t block, Mask who) {
    if (!any(who)) return;
    for (int age = 1; age < depth_; ++age)
      kDirect.copy(who, present(block), frame(block, age), size_);
  }

  void restart(std::size_t block, Mask who) {
    for (Vec4<Real>& action : actions(block))
      action = select<Real, 4>(who, Vec4<Real>::Zero(), action);
  }

  /// Where the history has gaps, each entry is the mean of the steps since the one before.
  template <class Run>
  void read(std::size_t block, Real* observation, Run& run) const {
    int first = 0;
    for (const int age : ages_) {
      const int steps = age + 1 - first;
      if (age > 0) {
        run.mean(actions_.row(block)[first - 1].data(), steps, kActionSize, observation,
                 kActionSize);
        observation += kActionSize;
      }
      int start = 0;
      for (const Slice& slice : layout_.frame) {
        run.mean(frame(block, slice.is_delayed ? first + delay_ : first) + start, steps, size_,
                 observation + start, slice.size);
        start += slice.size;
      }
      first = age + 1;
      observation += size_;
    }
  }

 private:
  [[nodiscard]] Real* frame(std::size_t block, int age) const {
    return frames_.row(block) + static_cast<std::ptrdiff_t>(age) * size_;
  }

  const Layout& layout_;
  int size_;  // of a frame
  std::vector<int> ages_;
  int delay_;  // steps
  int depth_;
  PerBlock<Real> frames_;         // the present one first
  PerBlock<Vec4<Real>> actions_;  // the last one first
};

}  // namespace flybots
