// Casts a camera's rays at the scenery that collides. Here lanes run over pixels, not drones.
#pragma once

#include <vector>

#include "flybots/geometry/crowd.hpp"
#include "flybots/geometry/scenery.hpp"
#include "flybots/sensors/lens.hpp"

namespace flybots {

/// Draws the views of one block's drones, one at a time. An image is cut into bands of rows, and
/// those into tiles. One ray at a thing that is grown by a tile's size tells whether any of the
/// tile's own rays can meet it, so the work goes with the pixels that things cover.
class Raster {
 public:
  Raster(const Lens& lens, const Scenery& scenery, const Crowd& crowd, const State<Real>& state);

  /// `images` are this drone's.
  void draw(int lane, const Images& images);
  /// Writes the first `drones`' masks of the gates, shrunk `pooling` times.
  void draw_masks(int drones, int pooling, Real* shares);

 private:
  static constexpr int kBandRows = 4;

  struct Tile {
    std::array<Real, kBandRows> depth;
    std::array<Real, kBandRows> label;
    bool is_begun;
  };

  /// A thing that may be in view, the same in every lane.
  template <class Thing>
  struct Shown {
    Thing thing;
    Thing grown;
    Label label;
    std::array<int, 2> tiles;  // the first and the last
    std::array<int, 2> bands;
  };

  void aim(int lane);
  template <class Thing>
  void show(const Thing& thing, int lane, Label label, std::vector<Shown<Thing>>& list) const;

  /// Leaves the band in `tiles_`, but for those in which there is only ground or nothing.
  void cover(int band);
  template <class Thing>
  void cover(int band, const Shown<Thing>& shown, std::uint32_t* may_meet);
  [[nodiscard]] std::array<Vec3<Real>, kBandRows> rays(int band, int tile) const;
  Tile& begun(int band, int tile);
  /// Writes a band that has been covered, with the ground or nothing in the other tiles.
  void store(int band, Images images) const;

  const Lens& lens_;
  const Scenery& scenery_;
  const Crowd& crowd_;
  const Vec3<Real>& positions_;
  Mat3<Real> axes_;  // each drone's camera, as rows in the world frame
  Real lanes_;       // 0, 1, 2, ...
  int bands_;
  std::vector<Tile> tiles_;

  // Of the drone that is being drawn.
  Eigen::Matrix3d to_camera_;
  Vec3<Real> origin_;
  Vec3<Real> corner_;  // the ray through the first pixel, which reaches 1 m ahead
  Vec3<Real> across_;  // and what a column and a row add to it
  Vec3<Real> down_;
  std::vector<Shown<Gate<Real>>> gates_;
  std::vector<Shown<Obstacle<Real>>> obstacles_;
  std::vector<std::uint32_t> may_meet_;  // for each of those and each tile, a bit for each band
};

}  // namespace flybots
