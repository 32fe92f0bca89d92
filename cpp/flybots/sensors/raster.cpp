#include "flybots/sensors/raster.hpp"

#include "flybots/geometry/placement.hpp"
#include "flybots/simd/rows.hpp"

namespace flybots {
namespace {

Gate<Real> grown_by(Gate<Real> gate, double margin) {
  gate.frame_width += 2 * margin;
  gate.frame_depth += 2 * margin;
  const Real opening = min(gate.half_size(), Real(margin));
  gate.half_width -= opening;
  gate.half_height -= opening;
  return gate;
}

Obstacle<Real> grown_by(Obstacle<Real> obstacle, double margin) {
  obstacle.half_core += Vec3<Real>::Constant(margin);
  for (Real* round : {&obstacle.girth, &obstacle.swell})
    *round += select(*round > 0.0, Real(margin), Real(0.0));
  return obstacle;
}

/// How much deeper than its centre a thing reaches, along a camera's axis.
double depth_beyond(const Gate<Real>& gate, const Vec3<Real>& axis) {
  const Vec3<Real> half(gate.half_width + gate.frame_width, 0.5 * gate.frame_depth,
                        gate.half_height + gate.frame_width);
  const Vec3<Real> local = gate.from_world(axis);
  return get_lane(half.dot(local.unaryExpr([](const Real& x) { return abs(x); })), 0);
}

double depth_beyond(const Obstacle<Real>& obstacle, const Vec3<Real>& /*axis*/) {
  return get_lane(obstacle.reach, 0);
}

Real bare_label(Real depth, Real far) {
  return select(depth < far, Real(kGroundSeen), Real(kNothingSeen));
}

/// The first and last run of `run` pixels, along one axis of the image, that a ball can cover.
std::array<int, 2> runs_covered(double side, double depth, double radius, double pixel, int pixels,
                                int run) {
  const auto edge = [&](double sign) {
    const double out = side * sign + radius;
    const double slope = out / std::max(out > 0 ? depth - radius : depth + radius, 1e-9);
    return std::clamp(sign * slope / pixel + pixels / 2.0, -1.0, static_cast<double>(pixels));
  };
  const int first = static_cast<int>(std::max(edge(-1), 0.0));
  const int last = std::min(static_cast<int>(edge(1) + 1) - 1, pixels - 1);
  return first <= last ? std::array{first / run, last / run} : std::array{0, -1};
}

/// Along one axis, a pixel is shared between the two nearest numbers of a shrunk image, so that
/// these still tell where it was.
struct Split {
  std::array<int, 2> cells;
  std::array<float, 2> weights;
};

std::vector<Split> splits(int pixels, int pooling) {
  std::vector<Split> result(pixels);
  const float whole = 1.0F / static_cast<float>(pooling);
  for (int i = 0; i < pixels; ++i) {
    const float at = (static_cast<float>(i) + 0.5F) * whole + 0.5F;
    const int upper = static_cast<int>(at);
    const float part = at - static_cast<float>(upper);
    result[i] = {{std::max(upper - 1, 0), std::min(upper, pixels / pooling - 1)},
                 {whole * (1 - part), whole * part}};
  }
  return result;
}

void add_to_lane(Real& sum, int lane, float value) {
#if defined(FLYBOTS_REFERENCE)
  set_lane(sum, lane, sum + value);
#else
  sum.values[lane] += value;
#endif
}

}  // namespace

Raster::Raster(const Lens& lens, const Scenery& scenery, const Crowd& crowd,
               const State<Real>& state)
    : lens_(lens),
      scenery_(scenery),
      crowd_(crowd),
      positions_(state.position),
      lanes_(0.0),
      bands_((lens.camera.height + kBandRows - 1) / kBandRows),
      tiles_((lens.camera.width + kWidth - 1) / kWidth) {
  const Mat3<Real> rotation = state.attitude.toRotationMatrix();
  for (int axis = 0; axis < 3; ++axis)
    axes_.col(axis) = lens.from_body(rotation.row(axis).transpose());
  for (int lane = 0; lane < kWidth; ++lane) set_lane(lanes_, lane, lane);
  gates_.reserve(scenery.gates.size());
}

template <class Thing>
[[gnu::flatten]] void Raster::show(const Thing& thing, int lane, Label label,
                                   std::vector<Shown<Thing>>& list) const {
  const Camera& camera = lens_.camera;
  const double reach = get_lane(thing.reach, lane);
  const Eigen::Vector3d centre =
      to_camera_ * (point_of(thing.centre, lane) - point_of(positions_, lane));
  const bool is_ahead = centre.z() > -reach && centre.z() < camera.far + reach;
  if (reach == 0 || !is_ahead || !centre.allFinite()) return;
  const auto tiles = runs_covered(centre.x(), centre.z(), reach, lens_.pixel, camera.width, kWidth);
  const auto bands =
      runs_covered(centre.y(), centre.z(), reach, lens_.pixel, camera.height, kBandRows);
  if (tiles[1] < 0 || bands[1] < 0) return;
  const Thing own = in_every_lane(thing, lane);
  const double deepest = centre.z() + depth_beyond(own, to_camera_.row(2).transpose().cast<Real>());
  if (deepest <= 0) return;
  // From a tile's middle to its furthest ray, with some to spare for rounding.
  const double half_diagonal = sqrt(square(kWidth - 0.9) + square(kBandRows - 0.9)) / 2;
  const double margin = half_diagonal * lens_.pixel * std::min(deepest, camera.far);
  list.push_back({own, grown_by(own, margin), label, tiles, bands});
}

void Raster::aim(int lane) {
  to_camera_ = axes_.unaryExpr([lane](const Real& x) { return get_lane(x, lane); });
  const auto in_world = [&](double right, double down, double forward) -> Vec3<Real> {
    return (to_camera_.transpose() * Eigen::Vector3d(right, down, forward)).cast<Real>();
  };
  origin_ = in_every_lane(positions_, lane);
  corner_ = in_world(lens_.pixel / 2 - lens_.half_width, lens_.pixel / 2 - lens_.half_height, 1);
  across_ = in_world(lens_.pixel, 0, 0);
  down_ = in_world(0, lens_.pixel, 0);

  gates_.clear();
  obstacles_.clear();
  for (const Gate<Real>& gate : scenery_.gates) {
    const bool is_next = get_lane(gate.frame_index, lane) == get_lane(scenery_.next_frame, lane);
    show(gate, lane, is_next ? kNextGateSeen : kOtherGateSeen, gates_);
  }
  for (const Obstacle<Real>& obstacle : scenery_.obstacles)
    show(obstacle, lane, kObstacleSeen, obstacles_);
  crowd_.for_each_rival(
      [&](const Rival<Real>& rival) { show(crowd_.body_of(rival), lane, kDroneSeen, obstacles_); });
}

std::array<Vec3<Real>, Raster::kBandRows> Raster::rays(int band, int tile) const {
  const Vec3<Real> top = corner_ + across_ * (lanes_ + static_cast<double>(tile * kWidth));
  std::array<Vec3<Real>, kBandRows> result;
#pragma GCC unroll 4
  for (int row = 0; row < kBandRows; ++row)
    result[row] = top + down_ * Real(static_cast<double>(band * kBandRows + row));
  return result;
}

[[gnu::flatten, gnu::noinline]] Raster::Tile& Raster::begun(int band, int tile) {
  Tile& own = tiles_[tile];
  if (std::exchange(own.is_begun, true)) return own;
  const Real far = lens_.camera.far;
  const auto ways = rays(band, tile);
  const Vec3<Real> origin = origin_;
  const Scenery bare{scenery_.ground};
#pragma GCC unroll 4
  for (int row = 0; row < kBandRows; ++row) {
    own.depth[row] = bare.raycast(origin, ways[row], far);
    own.label[row] = bare_label(own.depth[row], far);
  }
  return own;
}

template <class Thing>
[[gnu::flatten, gnu::noinline]] void Raster::cover(int band, const Shown<Thing>& shown) {
  const Real far = lens_.camera.far;
  const Vec3<Real> middle = corner_ + down_ * Real(band * kBandRows + (kBandRows - 1) / 2.0);
  for (int first = shown.tiles[0]; first <= shown.tiles[1]; first += kWidth) {
    const Real tiles = lanes_ + static_cast<double>(first);
    const Vec3<Real> way = middle + across_ * (tiles * kWidth + (kWidth - 1) / 2.0);
    const Mask may_meet = tiles <= static_cast<double>(shown.tiles[1]) &&
                          ray_to(shown.grown, origin_, way, far) < far;
    for_each_lane(may_meet, [&](int lane) {
      Tile& tile = begun(band, first + lane);
      const auto ways = rays(band, first + lane);
      std::array<Real, kBandRows> depth;
#pragma GCC unroll 4
      for (int row = 0; row < kBandRows; ++row)
        depth[row] = ray_to(shown.thing, origin_, ways[row], tile.depth[row]);
      for (int row = 0; row < kBandRows; ++row) {
        tile.label[row] = select(depth[row] < tile.depth[row], Real(shown.label), tile.label[row]);
        tile.depth[row] = depth[row];
      }
    });
  }
}

void Raster::cover(int band) {
  for (Tile& tile : tiles_) tile.is_begun = false;
  const auto cover_each = [&](const auto& list) {
    for (const auto& shown : list) {
      if (band >= shown.bands[0] && band <= shown.bands[1]) cover(band, shown);
    }
  };
  cover_each(gates_);
  cover_each(obstacles_);
}

[[gnu::flatten, gnu::noinline]] void Raster::store(int band, Images images) const {
  // Copies, since a store of bytes could change any member for all that the compiler knows.
  const int width = lens_.camera.width;
  const int rows = std::min(kBandRows, lens_.camera.height - band * kBandRows);
  const Real far = lens_.camera.far;
  const Scenery bare{scenery_.ground};
  const Vec3<Real> origin = origin_;
  const Vec3<Real> across = across_;
  const Tile* const tiles = tiles_.data();
  for (int row = 0; row < rows; ++row) {
    const int line = band * kBandRows + row;
    const Vec3<Real> left = corner_ + down_ * Real(static_cast<double>(line));
    const Tile* tile = tiles;
    Real columns = lanes_;
    for (int column = 0; column < width; column += kWidth, ++tile) {
      const Real depth = tile->is_begun
                             ? tile->depth[row]
                             : bare.raycast(origin, Vec3<Real>(left + across * columns), far);
      const Real label = tile->is_begun ? tile->label[row] : bare_label(depth, far);
      const Rows pixels{static_cast<std::size_t>(line) * width + column,
                        std::min(kWidth, width - column)};
      if (images.depth != nullptr) store_column(depth, pixels, images.depth);
      if (images.labels != nullptr) store_column(label, pixels, images.labels);
      columns += static_cast<double>(kWidth);
    }
  }
}

void Raster::draw(int lane, const Images& images) {
  aim(lane);
  for (int band = 0; band < bands_; ++band) {
    cover(band);
    store(band, images);
  }
}

template <class Visit>
void Raster::for_each_gate_pixel(const Visit& visit) {
  const Camera& camera = lens_.camera;
  for (int band = 0; band < bands_ && !gates_.empty(); ++band) {
    cover(band);
    const int rows = std::min(kBandRows, camera.height - band * kBandRows);
    for (int index = 0; index < std::ssize(tiles_); ++index) {
      const Tile& tile = tiles_[index];
      if (!tile.is_begun) continue;
      const Mask inside = lanes_ < static_cast<double>(camera.width - index * kWidth);
      for (int row = 0; row < rows; ++row) {
        for_each_lane(inside && tile.label[row] >= Real(kNextGateSeen),
                      [&](int lane) { visit(band * kBandRows + row, index * kWidth + lane); });
      }
    }
  }
}

void Raster::draw_masks(int drones, int pooling, Real* shares) {
  const Camera& camera = lens_.camera;
  const int width = camera.width / pooling;
  const std::span<Real> all(shares, static_cast<std::size_t>(width) * (camera.height / pooling));
  std::ranges::fill(all, Real(0.0));
  const std::vector<Split> rows = splits(camera.height, pooling);
  const std::vector<Split> columns = splits(camera.width, pooling);
  for (int lane = 0; lane < drones; ++lane) {
    aim(lane);
    for_each_gate_pixel([&](int row, int column) {
      const Split down = rows[row];
      const Split across = columns[column];
      for (int i = 0; i < 2; ++i) {
        for (int j = 0; j < 2; ++j) {
          add_to_lane(all[down.cells[i] * width + across.cells[j]], lane,
                      down.weights[i] * across.weights[j]);
        }
      }
    });
  }
  if (pooling == 1) return;
  for (Real& share : all) share = min(share, Real(1.0));  // which rounding may pass
}

}  // namespace flybots
