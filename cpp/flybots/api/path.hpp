#pragma once

#include <array>
#include <vector>

namespace flybots {

/// A cubic spline of x, y, z (m) and heading (rad) over time, from 0 s.
struct Path {
  /// For each of the four, its coefficients on the powers of the time since the piece's knot.
  using Piece = std::array<std::array<double, 4>, 4>;

  std::vector<double> knots;  // one more than the pieces
  std::vector<Piece> pieces;
  bool is_closed = false;  // a closed path repeats, and an open one holds its end
};

}  // namespace flybots
