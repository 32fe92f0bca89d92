// A task from outside, as straight-line programs that the core runs in its lanes. Python makes them
// by tracing a task's NumPy.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace flybots {

/// True is 1, and false is 0.
enum class Operation : std::uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kMultiplyAdd,
  kMin,
  kMax,
  kAbs,
  kSqrt,
  kExp,
  kLog,
  kTanh,
  kCos,
  kSin,
  kAtan2,
  kFloor,
  kLess,
  kLessEqual,
  kEqual,
  kSelect,
};
inline constexpr std::array<std::string_view, 20> kOperationNames{
    "add",   "subtract", "multiply", "divide",     "multiply_add", "min",   "max",
    "abs",   "sqrt",     "exp",      "log",        "tanh",         "cos",   "sin",
    "atan2", "floor",    "less",     "less_equal", "equal",        "select"};

/// Its first registers hold its arguments, and the next its constants.
struct Code {
  std::vector<double> constants;
  std::vector<std::array<int, 5>> steps;  // the operation, its result's register, and its operands'
  std::vector<int> results;
};

/// One number of one drone of a world. The array is a stored one, or one of `Script`'s own.
struct ScriptPort {
  std::string array;
  int seat = 0;
  int index = 0;
};

struct Program {
  std::vector<ScriptPort> inputs;
  std::vector<ScriptPort> outputs;
  Code forward;
  Code backward;  // from the inputs and the outputs' gradients, to those of `differentiated`
  std::vector<int> differentiated;  // indices of inputs
};

/// When a program runs.
enum class Part : std::uint8_t { kSpawn, kScore, kCost, kForce, kObserve };

struct Script {
  std::string name;
  std::array<Program, 5> programs;  // by `Part`; one with no outputs never runs
  int memory = 0;                   // numbers that each drone keeps, in `task_memory`
  std::vector<std::array<double, 4>>
      rays;  // unit vectors in the body frame, and how far they reach
  bool sets_goal = false;
};

}  // namespace flybots
