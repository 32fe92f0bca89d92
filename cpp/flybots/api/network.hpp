#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "flybots/api/mlp.hpp"

namespace flybots {

/// Forward and backward passes over batches, for learners. The output layer is linear. Results
/// do not depend on the number of threads.
class Network {
 public:
  virtual ~Network() = default;

  /// Evaluates `count` rows of `inputs`: those listed in `rows`, or the first if that is null.
  /// With `remember`, it keeps what `backward` needs.
  virtual void forward(const float* parameters, const float* inputs, const std::int64_t* rows,
                       std::size_t count, bool remember, float* outputs) = 0;

  /// From the loss's gradient in the remembered pass's outputs, its gradient in the parameters.
  virtual void backward(const float* output_gradient, float* gradient) = 0;

  /// The number of rows in the remembered pass.
  [[nodiscard]] virtual std::size_t remembered() const = 0;
};

/// Policies for a batch that is stepped from outside. They give the bits that they would inside.
class Pilot {
 public:
  virtual ~Pilot() = default;

  virtual void act(const float* observations, float* actions) = 0;
};

std::unique_ptr<Pilot> make_pilot(const Policies& policies, std::size_t drones, int threads);

/// Whether this backend and CPU multiply bfloat16 in hardware.
bool has_bfloat16();

/// With `bfloat16`, where there is that and the activation is a rectifier, the factors of matrix
/// products are rounded to it. Sums stay in float.
std::unique_ptr<Network> make_network(const Mlp& shape, int threads, bool bfloat16);

}  // namespace flybots
