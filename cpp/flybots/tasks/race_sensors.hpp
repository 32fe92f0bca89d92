#pragma once

#include <vector>

#include "flybots/sensors/lens.hpp"
#include "flybots/tasks/task.hpp"

namespace flybots {

/// What a racing drone observes when it has only a camera and an IMU.
class RaceSensors {
 public:
  explicit RaceSensors(Options& options);

  /// False if the drone observes its state instead.
  explicit operator bool() const { return sensing_ != kState; }
  [[nodiscard]] const Lens& lens() const { return lens_; }

  [[nodiscard]] std::vector<Slice> slices(const Vehicle& vehicle) const;
  void sense(const Scenery& scenery, const Gate<Real>& next, const Sensed& drone,
             Real* frame) const;

 private:
  enum Sensing : std::uint8_t { kState, kDetections, kPixels };

  [[nodiscard]] int image_size() const;
  void detect(const Scenery& scenery, const Gate<Real>& next, const Sensed& drone,
              Real* frame) const;

  Sensing sensing_;
  Lens lens_;
  double pixel_noise_;
  double dropout_;
  bool fills_;
  int pooling_;
};

}  // namespace flybots
