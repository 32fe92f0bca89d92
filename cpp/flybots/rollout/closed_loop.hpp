#pragma once

#include <vector>

#include "flybots/rollout/stepper.hpp"

namespace flybots {

/// The part of a simulator whose steps can be differentiated one at a time, for a policy that the
/// caller runs. A step is flown as any other, and its backward pass replays it on a tape.
class ClosedLoopStepper : public Stepper {
 public:
  using Stepper::Stepper;

  void set_cost(const OptionValues& weights) final;
  [[nodiscard]] std::size_t variable_count() const final;
  void step_recorded(std::span<const double> actions, bool restarts, const StepOutput& output,
                     const PreciseOutput& precise, RecordedStep* record) final;
  void step_backward(const RecordedStep& record, const StepGradients& given, double* actions,
                     double* variables) final;

 private:
  std::vector<Tape> step_tapes_;  // one for each thread, kept for their memory
};

}  // namespace flybots
