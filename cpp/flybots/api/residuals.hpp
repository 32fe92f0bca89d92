// Residual models that were fitted to real flights. docs/real-flights.md has the equations.
#pragma once

#include <array>
#include <optional>

#include "flybots/api/vehicle.hpp"

namespace flybots {

inline constexpr int kFrequencyCount = 32;
inline constexpr int kFeatureCount = 2 * kFrequencyCount;  // all cosines, then all sines

/// In radians per length scale. Each serves two features a quarter turn apart, which makes the
/// variance exactly 1 everywhere. They are fitted to the RBF kernel, with unit second moments,
/// and match it to 0.04 within three length scales; 64 random ones would be off by 0.1 to 0.3.
inline constexpr std::array<std::array<float, 3>, kFrequencyCount> kFrequencies{{
    {2.200, -0.589, -0.084},  {-0.189, 2.231, -0.081}, {0.416, -0.200, -0.971},
    {0.646, -0.497, 0.720},   {-1.084, -0.088, 0.016}, {-0.899, -0.761, 1.918},
    {0.918, -0.436, -0.304},  {0.183, -1.020, 0.168},  {1.880, 0.526, -0.903},
    {0.784, 0.735, -0.017},   {-1.390, 1.530, -0.907}, {1.970, 0.949, 0.428},
    {0.295, -1.706, -1.419},  {-0.062, 1.662, -1.385}, {0.237, 0.465, -0.904},
    {-1.114, -0.925, -1.778}, {-0.322, 0.094, -1.026}, {-0.903, -0.247, -0.558},
    {1.497, -0.672, -1.570},  {0.248, 0.968, -0.328},  {1.214, 1.777, -0.724},
    {0.714, -0.510, -0.569},  {0.629, -0.803, 0.232},  {0.682, 0.491, -0.657},
    {-0.185, 0.472, 2.074},   {0.285, 0.721, 0.771},   {0.082, 0.906, 0.585},
    {-1.745, 0.215, -1.201},  {0.930, 1.835, 0.671},   {1.297, -1.624, -0.502},
    {-0.271, -0.144, -0.363}, {0.685, -0.613, 2.051},
}};

/// A prior's standard deviation is `amplitude` times (1, speed, angular rate, tilt).
struct Prior {
  const char* name;
  std::array<double, 4> amplitude;
  double limit;  // of each draw
};

inline constexpr Prior kPositionPrior{"position", {0.015, 0.006, 0.002, 0}, 0.15};  // m
inline constexpr Prior kVelocityPrior{"velocity", {0.04, 0.01, 0.003, 0}, 0.5};     // m/s
inline constexpr Prior kAttitudePrior{"attitude", {0.004, 0, 0.002, 0.001}, 0.15};  // rad
inline constexpr Prior kForcePrior{"force", {0.1, 0.06, 0.02, 0}, 3};               // m/s^2
inline constexpr Prior kTorquePrior{"torque", {0.5, 0.3, 0.2, 0}, 10};              // rad/s^2

/// A Gaussian over the weights of a function with three outputs, which share their covariance.
struct Posterior {
  /// Each output's coefficients on 1, speed, angular rate and tilt.
  std::array<std::array<double, 4>, 3> amplitudes{};
  std::array<std::array<double, kFeatureCount>, 3> mean{};
  /// The covariance's lower Cholesky factor, row by row. No weight's variance exceeds 1.
  std::array<double, kFeatureCount*(kFeatureCount + 1) / 2> factor{};
};

/// Functions of the same inputs.
template <int Inputs, int Functions>
struct FittedProcess {
  using Point = std::array<double, Inputs>;

  Point low{};  // with `high`, the box that the flights covered
  Point high{};
  Point length_scales{};
  std::array<Point, kFrequencyCount> frequencies{};  // radians per length scale
  std::array<Posterior, Functions> functions{};
};

/// Errors of position, velocity and attitude, over speed, angular rate and tilt.
using FittedObservation = FittedProcess<3, 3>;

/// What the logs' vehicle left unexplained of the body force.
struct FittedForce {
  static constexpr int kTerms = 7;

  double mass = 0;  // this and the next two are that vehicle's
  double thrust_coefficient = 0;
  Triple drag{};
  double top_speed = 0;                                      // of the flights, m/s
  std::array<std::array<double, kTerms>, 3> aerodynamics{};  // each body axis's coefficients
  FittedProcess<4, 1> process;  // over the body-frame airspeed and the RMS rotor speed
};

struct FittedResiduals {
  std::optional<FittedObservation> observation;
  std::optional<FittedForce> force;
};

}  // namespace flybots
