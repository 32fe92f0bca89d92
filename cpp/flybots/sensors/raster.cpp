#include "flybots/sensors/raster.hpp"

#include "flybots/geometry/placement.hpp"
#include "flybots/simd/rows.hpp"

namespace flybots {
namespace {

/// From the middle ray of a tile to its furthest, along the image's two axes, at some depth.
struct Spread {
  [[nodiscard]] Real along(const Vec3<Real>& axis) const {
    return abs(across.dot(axis)) + abs(down.dot(axis));
  }
  [[nodiscard]] Real diagonal() const { return (across + down).norm(); }

  Vec3<Real> across;
  Vec3<Real> down;
};

/// A tile is wider than it is high, so each axis of an oblong frame grows only as it must.
Gate<Real> grown_by(Gate<Real> gate, const Spread& spread) {
  const auto bar_of = [&](Real& half, const Vec3<Real>& axis) {
    const Real margin = select(gate.is_round > 0.0, spread.diagonal(), spread.along(axis));
    const Real inwards = min(half, margin);
    half -= inwards;
    return gate.frame_width + margin + inwards + 1e-6;
  };
  const Real side = bar_of(gate.half_width, gate.right);
  // All bars have one width, so a stretch of the upward axis gives the level ones theirs.
  const Real stretch = side / bar_of(gate.half_height, gate.up);
  gate.up *= stretch;
  gate.half_height *= stretch;
  gate.frame_width = side;
  gate.frame_depth += 2.0 * spread.along(gate.normal);
  return gate;
}

Obstacle<Real> grown_by(Obstacle<Real> obstacle, const Spread& spread) {
  const Real margin = spread.diagonal();
  obstacle.half_core += Vec3<Real>::Constant(margin);
  for (Real* round : {&obstacle.girth, &obstacle.swell})
    *round += select(*round > 0.0, margin, Real(0.0));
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

/// Lane j of `to[i]` becomes lane i of `from[j * stride]`, for the first `count` of those.
template <class S>
void transpose_lanes(const S* from, std::size_t stride, int count, S* to) {
  if constexpr (kIsLane<S>) {
    for (int first = 0; first < kWidth; first += 4) {
      const float* numbers = reinterpret_cast<const float*>(from) + first;
      std::ranges::copy(load_rows4<S>(numbers, {0, count}, stride * kWidth), to + first);
    }
  } else {
    *to = *from;
  }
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
  const double half = std::min(deepest, camera.far) / 2;  // and a little to spare for rounding
  const Spread spread{across_ * Real((kWidth - 0.9) * half),
                      down_ * Real((kBandRows - 0.9) * half)};
  list.push_back({own, grown_by(own, spread), label, tiles, bands});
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
  may_meet_.resize((gates_.size() + obstacles_.size()) * tiles_.size());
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
[[gnu::flatten, gnu::noinline]] void Raster::cover(int band, const Shown<Thing>& shown,
                                                   std::uint32_t* may_meet) {
  const Real far = lens_.camera.far;
  const int lane = (band - shown.bands[0]) % kWidth;
  if (lane == 0) {  // here lanes run over the bands from this one down
    const Real rows = (lanes_ + static_cast<double>(band)) * kBandRows + (kBandRows - 1) / 2.0;
    const Vec3<Real> left = corner_ + down_ * rows;
    for (int index = shown.tiles[0]; index <= shown.tiles[1]; ++index) {
      const Vec3<Real> way = left + across_ * Real(index * kWidth + (kWidth - 1) / 2.0);
      may_meet[index] = bits(ray_to(shown.grown, origin_, way, far) < far);
    }
  }
  for (int index = shown.tiles[0]; index <= shown.tiles[1]; ++index) {
    if ((may_meet[index] >> lane & 1U) == 0) continue;
    Tile& tile = begun(band, index);
    const auto ways = rays(band, index);
    std::array<Real, kBandRows> depth;
#pragma GCC unroll 4
    for (int row = 0; row < kBandRows; ++row)
      depth[row] = ray_to(shown.thing, origin_, ways[row], tile.depth[row]);
    for (int row = 0; row < kBandRows; ++row) {
      tile.label[row] = select(depth[row] < tile.depth[row], Real(shown.label), tile.label[row]);
      tile.depth[row] = depth[row];
    }
  }
}

void Raster::cover(int band) {
  for (Tile& tile : tiles_) tile.is_begun = false;
  std::uint32_t* may_meet = may_meet_.data();
  const auto cover_each = [&](const auto& list) {
    for (const auto& shown : list) {
      if (band >= shown.bands[0] && band <= shown.bands[1]) cover(band, shown, may_meet);
      may_meet += tiles_.size();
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

/// It shrinks the height in lanes of pixels, and then the width in lanes of drones.
[[gnu::flatten]] void Raster::draw_masks(int drones, int pooling, Real* shares) {
  const Camera& camera = lens_.camera;
  const int width = camera.width / pooling;
  const int height = camera.height / pooling;
  const std::size_t each = height * tiles_.size();
  const std::vector<Split> rows = splits(camera.height, pooling);
  thread_local std::vector<Real> lines;  // drone x shrunk row x tile
  lines.assign(drones * each, Real(0.0));
  for (int lane = 0; lane < drones; ++lane) {
    aim(lane);
    for (int band = 0; band < bands_ && !gates_.empty(); ++band) {
      cover(band);
      const int count = std::min(kBandRows, camera.height - band * kBandRows);
      for (std::size_t index = 0; index < tiles_.size(); ++index) {
        if (!tiles_[index].is_begun) continue;
        for (int row = 0; row < count; ++row) {
          const Mask is_gate = tiles_[index].label[row] >= Real(kNextGateSeen);
          const Split down = rows[band * kBandRows + row];
          for (int i = 0; i < 2; ++i) {
            lines[lane * each + down.cells[i] * tiles_.size() + index] +=
                select(is_gate, Real(down.weights[i]), Real(0.0));
          }
        }
      }
    }
  }
  const std::vector<Split> columns = splits(camera.width, pooling);
  std::vector<Real> line(tiles_.size() * kWidth);
  for (int row = 0; row < height; ++row, shares += width) {
    for (std::size_t index = 0; index < tiles_.size(); ++index)
      transpose_lanes(&lines[row * tiles_.size() + index], each, drones, &line[index * kWidth]);
    std::fill_n(shares, width, Real(0.0));
    for (int column = 0; column < camera.width; ++column) {
      for (int i = 0; i < 2; ++i)
        shares[columns[column].cells[i]] += line[column] * Real(columns[column].weights[i]);
    }
    // Rounding may pass 1.
    for (Real& share : std::span(shares, width)) share = min(share, Real(1.0));
  }
}

}  // namespace flybots
