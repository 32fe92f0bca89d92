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

  Layout prepare(const Context& /*context*/, Storage& /*storage*/) override {
    return {{{"position", 3, {5}}, {"velocity", 3, {5}}, {"rotation", 9}, {"body_rates", 3, {5}}},
            {},
            {}};
  }

  State<Real> spawn(std::size_t /*block*/, Spawn& /*spawn*/) override { return {}; }

  [[gnu::flatten]] void observe(std::size_t /*block*/, const View& view,
                                ObservationWriter out) const override {
    const State<Real>& state = view.estimate;
    out << state.position << state.velocity << state.attitude.toRotationMatrix()
        << state.body_rates;
  }

  void score(std::size_t /*block*/, const Transition& /*step*/, Score& /*score*/) override {}

  [[nodiscard]] std::optional<Goal<Real>> goal(std::size_t /*block*/,
                                               Real /*time*/) const override {
    return Goal<Real>{};
  }
};

}  // namespace flybots
