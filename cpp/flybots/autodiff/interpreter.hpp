// Runs a script's code, on a whole block at once.
#pragma once

#include <algorithm>
#include <limits>
#include <span>
#include <stdexcept>
#include <vector>

#include "flybots/api/script.hpp"
#include "flybots/simd/math.hpp"
#include "flybots/simd/real.hpp"

namespace flybots {

class Interpreter {
 public:
  Interpreter() = default;
  Interpreter(const Code& code, std::size_t arguments, std::size_t results)
      : arguments_(arguments),
        constants_(code.constants.begin(), code.constants.end()),
        steps_(code.steps),
        results_(code.results),
        size_(arguments + constants_.size() + 1) {
    for (const auto& step : steps_) size_ = std::max<std::size_t>(size_, step[1] + 1);
    const auto is_register = [&](int i) { return i >= 0 && static_cast<std::size_t>(i) < size_; };
    const auto is_step = [&](const std::array<int, 5>& step) {
      return static_cast<std::size_t>(step[0]) < kOperationNames.size() &&
             std::all_of(step.begin() + 1, step.end(), is_register);
    };
    if (results_.size() != results || !std::ranges::all_of(results_, is_register) ||
        !std::ranges::all_of(steps_, is_step))
      throw std::invalid_argument("a script's code is malformed");
  }

  /// This thread's registers, for the caller to begin with the arguments.
  [[nodiscard]] Real* registers() const {
    thread_local std::vector<Real> own;
    if (own.size() < size_) own.resize(size_, Real(0.0));
    return own.data();
  }

  [[gnu::flatten, gnu::noinline]] void run(Real* registers) const {
    std::ranges::copy(constants_, registers + arguments_);
    for (const auto& [operation, result, a, b, c] : steps_) {
      registers[result] =
          apply(static_cast<Operation>(operation), registers[a], registers[b], registers[c]);
    }
  }

  [[nodiscard]] const Real& result(const Real* registers, std::size_t i) const {
    return registers[results_[i]];
  }

 private:
  static Real apply(Operation operation, const Real& a, const Real& b, const Real& c) {
    const auto number = [](Mask truth) { return select(truth, Real(1.0), Real(0.0)); };
    switch (operation) {
      case Operation::kAdd:
        return a + b;
      case Operation::kSubtract:
        return a - b;
      case Operation::kMultiply:
        return a * b;
      case Operation::kDivide:
        return a / b;
      case Operation::kMultiplyAdd:
        return a * b + c;
      case Operation::kMin:
        return min(a, b);
      case Operation::kMax:
        return max(a, b);
      case Operation::kAbs:
        return abs(a);
      case Operation::kSqrt:
        return sqrt(a);
      case Operation::kExp:
        return exp(a);
      case Operation::kLog:
        return select(a > 0.0, log(a), sqrt(a) - std::numeric_limits<double>::infinity());
      case Operation::kTanh:
        return tanh(a);
      case Operation::kCos:
        return cos_turns(a * (1 / kTurn));
      case Operation::kSin:
        return sin_turns(a * (1 / kTurn));
      case Operation::kAtan2:
        return atan2(a, b);
      case Operation::kFloor:
        return select(abs(a) < 0x1p22, floor(a), a);
      case Operation::kLess:
        return number(a < b);
      case Operation::kLessEqual:
        return number(a <= b);
      case Operation::kEqual:
        return number(a == b);
      case Operation::kSelect:
        return select(a == 0.0, c, b);
    }
    __builtin_unreachable();
  }

  std::size_t arguments_ = 0;
  std::vector<Real> constants_;
  std::vector<std::array<int, 5>> steps_;
  std::vector<int> results_;
  std::size_t size_ = 0;
};

}  // namespace flybots
