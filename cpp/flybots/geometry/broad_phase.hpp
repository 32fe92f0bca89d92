// Finds which of many things each drone may be near, before any of them is looked at.
#pragma once

#include <array>
#include <numbers>
#include <span>
#include <vector>

#include "flybots/simd/math.hpp"
#include "flybots/simd/real.hpp"
#include "flybots/simd/rows.hpp"

namespace flybots {

/// All that is within `reach` of a straight line, for the drones of `who`.
struct Vicinity {
  const Vec3<Real>& from;
  const Vec3<Real>& to;
  Real reach;
  Mask who;
};

/// Seen from above, a thing can be in a vicinity only if the two overlap along every axis. Each of
/// four axes is cut into cells, and each cell has the set of things that begin before its end, and
/// the set of those that end after its beginning. So a query intersects eight sets of bits.
class BroadPhase {
 public:
  /// It holds a thing wherever an episode puts it, m.
  struct Circle {
    Eigen::Vector2d centre;
    double radius;
  };

  BroadPhase() = default;
  explicit BroadPhase(std::span<const Circle> circles)
      : words_((circles.size() + 31) / 32),
        quarters_((circles.size() + 127) / 128),
        sets_(kAxes * 2 * kCells * quarters_) {
    for (std::size_t axis = 0; axis < kAxes; ++axis) {
      std::vector<std::array<double, 2>> spans;
      Eigen::AlignedBox1d whole;
      for (const auto& [centre, radius] : circles) {
        const double middle = along(axis, centre.x(), centre.y());
        const double half = radius + 0.01 + 1e-5 * centre.norm();  // with room for rounding
        for (const double end : spans.emplace_back(std::array{middle - half, middle + half}))
          whole.extend(Eigen::Matrix<double, 1, 1>(end));
      }
      scales_[axis] = {whole.min()[0], kCells / whole.sizes()[0]};
      for (std::size_t i = 0; i < spans.size(); ++i) {
        const auto enter = [&](std::size_t side, std::size_t cell) {
          sets_[row(axis, side, cell) + i / 128][i % 128 / 32] |= 1U << i % 32;
        };
        for (std::size_t at = cell(axis, spans[i][0]); at < kCells; ++at) enter(kBegun, at);
        for (std::size_t at = 0; at <= cell(axis, spans[i][1]); ++at) enter(kUnended, at);
      }
    }
  }

  /// Calls `visit(index, who)` with each drone's first thing, then with each one's second, and so
  /// on. So the calls are as many as one drone has things near, wherever the others are. `visit`
  /// may not make a query of its own. Things whose bit is set in `except` are left out.
  template <class Visit>
  void for_each_round(const Vicinity& vicinity, std::span<const Word> except,
                      const Visit& visit) const {
    const std::span<Word> left = find(vicinity);
    for (std::size_t i = 0; i < except.size(); ++i) left[i] &= ~except[i];
    for (;;) {
      Word lowest{};
      Real first = 0.0;
      Real index = 0.0;
      Mask found{};
      for (Word& word : left) {
        const Mask is_empty = to_real(word) == 0.0;
        const Word bit = select(found, Word{}, word & -word);
        word ^= bit;
        lowest |= bit;
        index = select(found, index, first);
        found = found || !is_empty;
        first += 32.0;
      }
      if (!any(found)) return;
      visit(select(found, index + exponent_of(abs(to_real(lowest))), Real(0.0)), found);
    }
  }

 private:
  static constexpr std::size_t kAxes = 4;
  static constexpr std::size_t kCells = 256;
  enum Side : std::uint8_t { kBegun, kUnended };

  struct Scale {
    double start;  // m
    double cells_per_metre;
  };

  template <class S>
  static S along(std::size_t axis, S x, S y) {
    constexpr double kRootHalf = 1 / std::numbers::sqrt2;
    return std::array<S, kAxes>{x, y, (x + y) * kRootHalf, (x - y) * kRootHalf}[axis];
  }

  template <class S>
  [[nodiscard]] WordOf<S> cell(std::size_t axis, S place) const {
    const auto [start, cells_per_metre] = scales_[axis];
    return to_word(clamp<S>((place - start) * cells_per_metre, 0.0, kCells - 1.0));
  }

  [[nodiscard]] std::size_t row(std::size_t axis, std::size_t side, std::size_t cell) const {
    return ((2 * axis + side) * kCells + cell) * quarters_;
  }

  /// A bit for each thing.
  [[nodiscard, gnu::noinline]] std::span<Word> find(const Vicinity& vicinity) const {
    std::array<std::array<Word, 2>, kAxes> cells;
    for (std::size_t axis = 0; axis < kAxes; ++axis) {
      const Real from = along(axis, vicinity.from.x(), vicinity.from.y());
      const Real to = along(axis, vicinity.to.x(), vicinity.to.y());
      cells[axis][kBegun] = cell(axis, max(from, to) + vicinity.reach);
      cells[axis][kUnended] = cell(axis, min(from, to) - vicinity.reach);
    }
    thread_local std::vector<Word> kept;
    kept.assign(4 * quarters_, Word{});
    const std::span<Word> words = kept;
    for_each_lane(vicinity.who, [&](int lane) {
      for (std::size_t part = 0; part < quarters_; ++part) {
        WordQuarter shared = ~WordQuarter{};
        for (std::size_t axis = 0; axis < kAxes; ++axis) {
          for (const Side side : {kBegun, kUnended})
            shared &= sets_[row(axis, side, get_lane(cells[axis][side], lane)) + part];
        }
        for (int i = 0; i < 4; ++i) set_lane(words[4 * part + i], lane, shared[i]);
      }
    });
    return words.first(words_);
  }

  std::size_t words_ = 0;     // in a set
  std::size_t quarters_ = 0;  // of four words each
  std::vector<WordQuarter> sets_;
  std::array<Scale, kAxes> scales_{};
};

}  // namespace flybots
