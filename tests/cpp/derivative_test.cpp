// Every stage's generated derivative, and so every cost term's, against central differences. An
// argument with a stop-gradient is frozen in both.
#include <gtest/gtest.h>

#include <cstring>
#include <limits>
#include <numeric>
#include <optional>
#include <random>

#include "derivatives.hpp"
#include "flybots/autodiff/tape.hpp"

namespace flybots {
namespace {

using Numbers = std::vector<std::vector<double>>;  // each argument's, and last those of any result

/// The arguments as the stage leaves them.
template <class Result, class... Parameters>
Numbers call(Result (*function)(Parameters...), Numbers numbers) {
  [&]<std::size_t... I>(std::index_sequence<I...>) {
    const auto run = [&] {
      return function(*reinterpret_cast<std::remove_cvref_t<Parameters>*>(numbers[I].data())...);
    };
    if constexpr (std::is_void_v<Result>) {
      run();
    } else {
      const Result result = run();
      std::memcpy(numbers.back().data(), &result, sizeof(result));
    }
  }(std::index_sequence_for<Parameters...>{});
  return numbers;
}

/// What the test needs of a stage, whatever its type.
struct AnyStage {
  std::span<const Role> roles;
  std::span<const int> sizes;
  int kept;
  void (*keep)(const double* const*, double*);
  void (*pull_back)(double* const*, const double*);
  Numbers (*run)(Numbers);
};

/// From those with respect to what the stage leaves, to those with respect to what it took.
Numbers pulled_back(const AnyStage& stage, Numbers at, Numbers gradients) {
  std::vector<const double*> values;
  std::vector<double*> places;
  for (std::size_t a = 0; a < at.size(); ++a) {
    values.push_back(at[a].data());
    places.push_back(stage.roles[a] == Role::kConstant ? at[a].data() : gradients[a].data());
  }
  std::vector<double> kept(stage.kept);
  stage.keep(values.data(), kept.data());
  stage.pull_back(places.data(), kept.data());
  return gradients;
}

/// Along a random direction at a random point: the derivative, the central difference, and what
/// rounding may have done to that. Some numbers with a stop-gradient are 0, as flags and absent
/// parts are. It gives nothing at a kink or a pole.
std::optional<std::array<double, 3>> compare(const AnyStage& stage, std::mt19937& random) {
  std::uniform_real_distribution<double> uniform(-1, 1);
  Numbers at, direction, seeds;
  for (std::size_t a = 0; a < stage.sizes.size(); ++a) {
    const bool varies = stage.roles[a] == Role::kVariable;
    for (Numbers* numbers : {&at, &direction, &seeds}) numbers->emplace_back(stage.sizes[a]);
    for (int i = 0; i < stage.sizes[a]; ++i) {
      const double least = stage.roles[a] == Role::kConstant ? 0.1 : 0;
      at[a][i] = varies ? 0.3 + uniform(random) : std::max(0.8 + uniform(random), least);
      direction[a][i] = varies ? uniform(random) : 0;
      seeds[a][i] = varies ? uniform(random) : 0;
    }
  }
  // Only what the stage changes is seeded, so a trial counts only where a term is active.
  const Numbers after = stage.run(at);
  for (std::size_t a = 0; a < at.size(); ++a) {
    if (after[a] == at[a]) std::ranges::fill(seeds[a], 0);
  }
  const auto dot = [](const Numbers& x, const Numbers& y) {
    double sum = 0;
    for (std::size_t a = 0; a < x.size(); ++a)
      sum = std::inner_product(x[a].begin(), x[a].end(), y[a].begin(), sum);
    return sum;
  };
  const auto moved = [&](double step) {
    Numbers there = at;
    for (std::size_t a = 0; a < at.size(); ++a) {
      for (std::size_t i = 0; i < at[a].size(); ++i) there[a][i] += step * direction[a][i];
    }
    return dot(stage.run(there), seeds);
  };
  constexpr double kStep = 1e-6;
  const double ahead = (moved(kStep) - moved(0)) / kStep;
  const double behind = (moved(0) - moved(-kStep)) / kStep;
  if (!(std::abs(ahead - behind) < 1e-4 * std::abs(ahead)) || std::abs(moved(0)) > 1e3) return {};
  double largest = 0;
  for (const std::vector<double>& numbers : after) {
    for (const double number : numbers) largest = std::max(largest, std::abs(number));
  }
  const double rounding = 4 * std::numeric_limits<double>::epsilon() * largest / kStep;
  return {{dot(pulled_back(stage, at, seeds), direction), (ahead + behind) / 2, rounding}};
}

void check(const char* name, const AnyStage& stage) {
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp)
  int compared = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    const auto found = compare(stage, random);
    if (!found) continue;
    ++compared;
    const auto [derivative, difference, rounding] = *found;
    EXPECT_NEAR(derivative, difference, 1e-6 * (std::abs(difference) + 0.01) + rounding) << name;
  }
  EXPECT_GT(compared, 20) << name;
}

TEST(Derivatives, EveryStageAgreesWithCentralDifferences) {
  for_each_stage([]<auto Function>(const char* name, Stage<Function> /*stage*/) {
    using Own = Derivative<Function>;
    check(name, {Own::kRoles, Own::kSizes, Own::kKept, Own::keep, Own::pull_back,
                 [](Numbers numbers) { return call(Function, std::move(numbers)); }});
  });
}

}  // namespace
}  // namespace flybots
