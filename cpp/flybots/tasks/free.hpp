#pragma once

#include "flybots/tasks/task.hpp"

namespace flybots {

class Free final : public Task {
 public:
  static constexpr TaskKind kKind{"free",
                                  "Physics alone: no reward, ground or ending.",
                                  {"racer", "rates", 1, 100, 4, 0, false},
                                  create_task<Free>};

  explicit Free(Options& /*options*/) {}

  TaskLayout prepare(const Context& context, Storage& storage) override {
    if (context.grid.seats > 1) places_ = storage.allocate<Vec3<Real>>();
    return {.frame = {{"position", 3, "world frame, m", {5}},
                      {"velocity", 3, "world frame, m/s", {5}},
                      {"rotation", 9, kRotationMeaning},
                      {"body_rates", 3, kRatesMeaning, {5}}},
            .columns = {},
            .reasons = {},
            .has_success = false};
  }

  State<Real> spawn(std::size_t block, Spawn& spawn) override {
    if (places_) places_[block] = spawn.offset;
    return {spawn.offset};
  }

  [[gnu::flatten]] void observe(std::size_t /*block*/, const View& view,
                                FrameWriter out) const override {
    out.add(stage<see_pose<Real>>, view.estimate);
    out.add(stage<see_body_rates<Real>>, view.estimate);
  }

  void score(std::size_t /*block*/, const Transition& /*step*/, Score& /*score*/) override {}

  [[nodiscard]] std::optional<Goal<Real>> goal(std::size_t block, Real /*time*/) const override {
    return places_ ? Goal<Real>{places_[block]} : Goal<Real>{};
  }

 private:
  PerBlock<Vec3<Real>> places_;  // on the grid, with several drones
};

}  // namespace flybots
