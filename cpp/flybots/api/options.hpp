// Named settings. To read an option is to declare it: its name, default, range and help stand in
// one place, from which Python's keywords and the command line's flags are made.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "flybots/api/camera.hpp"
#include "flybots/api/path.hpp"
#include "flybots/api/residuals.hpp"
#include "flybots/api/track.hpp"
#include "flybots/api/vehicle.hpp"

namespace flybots {

using SharedResiduals = std::shared_ptr<const FittedResiduals>;
using SharedPath = std::shared_ptr<const Path>;
using OptionValue = std::variant<bool, double, std::string, std::vector<double>, Vehicle, Track,
                                 SharedResiduals, SharedPath>;
using OptionValues = std::map<std::string, OptionValue>;

enum class Scope : std::uint8_t {
  kRun,
  kPolicy,  // part of what a policy was made for: it cannot fly with another value
  kReward,  // changes the reward, and nothing else
};

struct Range {
  double low;
  double high;
};
inline constexpr Range kAnyValue{-1e6, 1e6};
inline constexpr Range kNotNegative{0, 1e6};
inline constexpr Range kPositive{1e-6, 1e6};
inline constexpr Range kShare{0, 1};

struct Option {
  std::string name;
  std::string kind;   // flag, integer, number, numbers, choice, or the name of an object's option
  OptionValue value;  // in force; for a vehicle or track, the name of the default
  std::string help;
  Scope scope = Scope::kRun;
  std::vector<std::string> choices;
};

/// Every reader throws std::invalid_argument for a value of the wrong kind or out of range.
class Options {
 public:
  Options() = default;
  explicit Options(OptionValues given) : given_(std::move(given)) {}

  bool flag(const char* name, bool fallback, const char* help, Scope scope = Scope::kRun);
  int integer(const char* name, int fallback, Range range, const char* help,
              Scope scope = Scope::kRun);
  double number(const char* name, double fallback, Range range, const char* help,
                Scope scope = Scope::kRun);
  /// Returns the index of the choice.
  int choice(const char* name, std::string_view fallback, std::span<const std::string_view> choices,
             const char* help, Scope scope = Scope::kRun);

  template <std::size_t N>
  std::array<double, N> numbers(const char* name, const std::array<double, N>& fallback,
                                Range range, const char* help) {
    std::array<double, N> result{};
    std::copy_n(list(name, {fallback.begin(), fallback.end()}, range, help).begin(), N,
                result.begin());
    return result;
  }

  /// Two numbers, the lower first.
  Range interval(const char* name, Range fallback, Range range, const char* help);

  /// Presets live with the caller, who looks `preset` up. Until one is given these are empty.
  Vehicle vehicle(const char* preset, const char* help);
  Track track(const char* preset, const char* help);

  /// Given as its five numbers.
  Camera camera(const char* help);

  /// A weight or other number of the reward.
  double reward(const char* name, double fallback, const char* help, Range range = kAnyValue) {
    return number(name, fallback, range, help, Scope::kReward);
  }

  /// Null unless given.
  SharedResiduals residuals(const char* help);
  SharedPath path(const char* help);

  [[nodiscard]] const std::vector<Option>& declared() const { return declared_; }

  /// Throws if a value was given that nothing read, or a vehicle or track is missing.
  void check_complete() const;

 private:
  std::vector<double> list(const char* name, std::vector<double> fallback, Range range,
                           const char* help);

  template <class T, class Valid>
  T read(Option option, const std::string& expected, Valid valid);

  template <class T>
  T read_object(const char* name, const char* preset, const char* help);

  OptionValues given_;
  std::vector<Option> declared_;
};

}  // namespace flybots
