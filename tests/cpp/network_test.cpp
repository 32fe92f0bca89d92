#include "flybots/api/network.hpp"

#include <gtest/gtest.h>

#include "fixtures.hpp"

namespace flybots::fixtures {
namespace {

/// One row, by plain loops in doubles.
std::vector<double> plain_forward(const Mlp& shape, const std::vector<double>& parameters,
                                  const float* row) {
  std::vector<double> values;
  for (int i = 0; i < shape.sizes[0]; ++i) {
    values.push_back(std::clamp((row[i] - shape.input_centre[i]) * shape.input_gain[i],
                                -shape.input_limit, shape.input_limit));
  }
  auto weight = parameters.begin();
  for (std::size_t layer = 1; layer < shape.sizes.size(); ++layer) {
    std::vector<double> next(shape.sizes[layer]);
    values.push_back(1);  // the bias follows the matrix
    for (const double value : values) {
      for (double& sum : next) sum += value * *weight++;
    }
    values = next;
    if (layer == shape.layers()) break;
    for (double& x : values) {
      x = shape.activation == Activation::kTanh ? std::tanh(x) : std::max(x, shape.leak * x);
    }
  }
  return values;
}

template <class T>
double relative_error(const std::vector<T>& got, const std::vector<double>& exact) {
  double error = 0;
  double size = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    error += std::pow(got[i] - exact[i], 2);
    size += std::pow(exact[i], 2);
  }
  return std::sqrt(error / size);
}

/// A linear loss over a shuffled selection of rows.
struct Problem {
  Problem(const std::vector<int>& sizes, Activation activation, std::size_t count)
      : shape(unscaled_mlp(sizes, activation)),
        parameters(uniform_floats(shape.parameter_count(), 0.4F, 1)),
        inputs(uniform_floats((count + 5) * sizes[0], 2, 2)),
        slopes(uniform_floats(count * sizes.back(), 1, 3)),
        rows(count + 5) {
    shape.input_centre = uniform_floats(sizes[0], 0.5F, 4);
    shape.input_gain = uniform_floats(sizes[0], 1.5F, 5);
    shape.input_limit = 1.5F;
    std::iota(rows.begin(), rows.end(), 0);
    std::shuffle(rows.begin(), rows.end(), std::mt19937(6));
    rows.resize(count);
  }

  /// Outputs and gradient.
  std::pair<std::vector<float>, std::vector<float>> run(Network& network) const {
    std::vector<float> outputs(slopes.size());
    std::vector<float> gradient(parameters.size(), NAN);
    network.forward(parameters.data(), inputs.data(), rows.data(), rows.size(), true,
                    outputs.data());
    network.backward(slopes.data(), gradient.data());
    return {outputs, gradient};
  }

  [[nodiscard]] std::vector<double> plain_outputs(const std::vector<double>& at) const {
    std::vector<double> all;
    for (const std::int64_t row : rows) {
      for (const double y : plain_forward(shape, at, &inputs[row * shape.sizes[0]])) {
        all.push_back(y);
      }
    }
    return all;
  }

  Mlp shape;
  std::vector<float> parameters;
  std::vector<float> inputs;
  std::vector<float> slopes;
  std::vector<std::int64_t> rows;
};

/// The worst relative errors of the outputs and of the gradient, over odd shapes and batches.
std::pair<double, double> network_errors(Activation activation, bool bfloat16, float leak = 0.2F) {
  const std::vector<std::pair<std::vector<int>, std::size_t>> cases{
      {{18, 4}, 1}, {{5, 7, 3}, 333}, {{31, 33, 17, 1}, 67}, {{3, 70, 2}, 130}};
  Worst in_outputs;
  Worst in_gradient;
  for (const auto& [sizes, count] : cases) {
    Problem problem(sizes, activation, count);
    problem.shape.leak = leak;
    const auto [outputs, gradient] = problem.run(*make_network(problem.shape, 3, bfloat16));
    std::vector<double> at(problem.parameters.begin(), problem.parameters.end());
    const std::vector<double> exact = problem.plain_outputs(at);

    constexpr double kStep = 1e-7;
    std::vector<double> differences;
    std::vector<float> sampled;
    const std::size_t stride = 1 + at.size() / 100;
    for (std::size_t back = 0; back < at.size(); back += stride) {
      const std::size_t i = at.size() - 1 - back;
      at[i] += kStep;
      const std::vector<double> moved = problem.plain_outputs(at);
      at[i] = problem.parameters[i];
      double change = 0;
      for (std::size_t j = 0; j < moved.size(); ++j) {
        change += problem.slopes[j] * (moved[j] - exact[j]);
      }
      differences.push_back(change / kStep);
      sampled.push_back(gradient[i]);
    }
    EXPECT_TRUE(
        std::all_of(gradient.begin(), gradient.end(), [](float g) { return std::isfinite(g); }));
    in_outputs.add(relative_error(outputs, exact));
    in_gradient.add(relative_error(sampled, differences));
  }
  return {in_outputs.value, in_gradient.value};
}

TEST(NetworkPasses, FloatMatchesPlainLoopsAndFiniteDifferences) {
  for (const Activation activation : {Activation::kTanh, Activation::kRectifier}) {
    const auto [outputs, gradient] = network_errors(activation, false);
    EXPECT_LT(outputs, 2e-6);   // measured 1.6e-7
    EXPECT_LT(gradient, 3e-6);  // measured 2.5e-7
  }
}

TEST(NetworkPasses, Bfloat16MatchesThemToItsPrecision) {
  if (!has_bfloat16()) GTEST_SKIP() << "this backend or CPU has no bfloat16";
  const auto [outputs, gradient] = network_errors(Activation::kRectifier, true);
  EXPECT_LT(outputs, 0.01);  // measured 0.0033
  // Rounding moves some units across the rectifier's kink, which a leak of 1 takes away.
  EXPECT_LT(gradient, 0.1);                                                 // measured 0.049
  EXPECT_LT(network_errors(Activation::kRectifier, true, 1).second, 0.01);  // measured 0.0038
}

TEST(NetworkPasses, ThreadsAndEarlierBatchesChangeNoBit) {
  const std::vector<int> sizes{31, 37, 19, 4};
  const Problem large(sizes, Activation::kRectifier, 1100);
  const Problem small(sizes, Activation::kRectifier, 131);
  for (const bool bfloat16 : {false, true}) {
    const auto used = make_network(large.shape, 4, bfloat16);
    for (const Problem* problem : {&large, &small, &large}) {
      EXPECT_TRUE(problem->run(*used) == problem->run(*make_network(large.shape, 1, bfloat16)));
      EXPECT_EQ(used->remembered(), problem->rows.size());
    }
  }
}

}  // namespace
}  // namespace flybots::fixtures
