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

/// What an option bears on, as a set of these bits.
using Tags = unsigned;
namespace tag {
inline constexpr Tags kPolicy = 1U << 0U;  // a policy is made for one value of it
inline constexpr Tags kView = 1U << 1U;    // it changes the observation, and not the flight
inline constexpr Tags kReward = 1U << 2U;  // it changes the reward, and nothing else
inline constexpr Tags kNoCost = 1U << 3U;  // that reward has no part in the differentiable cost
inline constexpr Tags kCourse = 1U << 4U;  // an episode cannot go on with another value
inline constexpr Tags kResidualSwitch = 1U << 5U;
}  // namespace tag
inline constexpr std::array kTagNames{"policy",  "view",   "reward",
                                      "no_cost", "course", "residual_switch"};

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
  Tags tags = 0;
  std::vector<std::string> choices = {};
  OptionValue usual = value;  // what it would be if it were not given, with the others as they are
  std::string refusal = {};   // why its value has no effect here; empty if it has one, or is usual
};

/// Every reader throws std::invalid_argument for a value of the wrong kind or out of range.
class Options {
 public:
  Options() = default;
  explicit Options(OptionValues given) : given_(std::move(given)) {}

  bool flag(const char* name, bool fallback, const char* help, Tags tags = 0);
  int integer(const char* name, int fallback, Range range, const char* help, Tags tags = 0);
  double number(const char* name, double fallback, Range range, const char* help, Tags tags = 0);
  /// Returns the index of the choice.
  int choice(const char* name, std::string_view fallback, std::span<const std::string_view> choices,
             const char* help, Tags tags = 0);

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

  /// Given as a track, of which only they are read. None unless given.
  std::vector<TrackObstacle> obstacles(const char* help);

  /// Given as its five numbers.
  Camera camera(const char* help);

  /// A weight or other number of the reward.
  double reward(const char* name, double fallback, const char* help, Range range = kAnyValue,
                Tags tags = 0) {
    return number(name, fallback, range, help, tag::kReward | tags);
  }

  /// Null unless given.
  SharedResiduals residuals(const char* help);
  SharedPath path(const char* help);

  /// Says that these options, which have been read, have no effect unless `is_met`. `what` is that
  /// condition in words.
  void need(std::initializer_list<std::string_view> names, bool is_met, const std::string& what);

  [[nodiscard]] bool has_read(std::string_view name) const {
    return std::ranges::count(declared_, name, &Option::name) > 0;
  }
  [[nodiscard]] const std::vector<Option>& declared() const { return declared_; }

  /// Throws if a value was given that nothing read, or a vehicle or track is missing.
  void check_complete() const;

 private:
  std::vector<double> list(const char* name, std::vector<double> fallback, Range range,
                           const char* help);

  /// `expected()` words what `valid` accepts.
  template <class T, class Expected, class Valid>
  T read(Option option, Expected expected, Valid valid);

  template <class T>
  T read_object(const char* name, const char* preset, const char* help, Tags tags);

  OptionValues given_;
  std::vector<Option> declared_;
};

}  // namespace flybots
