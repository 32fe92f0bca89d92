#include "flybots/planning/route.hpp"

#include <algorithm>
#include <queue>
#include <tuple>

namespace flybots {
namespace {

bool is_clear(const FreeSpace& space, const Point& from, const Point& to, double margin) {
  const auto clearance = [&](const Point& point) { return space.clearance(point); };
  return !touches<double>(clearance, margin, from, to, true);
}

/// A point a little way out of a port, from which to search.
Point doorstep(const FreeSpace& space, const Port& port, double side) {
  Point step = port.way.value_or(Point::UnitZ()) * (side * port.size);
  const double margin = 0.7 * std::min(port.clearance, space.clearance(port.position));
  for (int tries = 0; tries < 4; ++tries, step /= 2) {
    if (is_clear(space, port.position + 0.01 * step, port.position + step, margin)) break;
  }
  return port.position + step;
}

/// The shortest way through `count` points that fill a box evenly: A*, which looks at an edge only
/// when it is about to take it. Empty if there is none.
Points search(const FreeSpace& space, const Point& from, const Point& to, double margin,
              const Eigen::AlignedBox3d& box, int count) {
  const Eigen::Array3d stride(0.8191725134, 0.6710436067, 0.5497004779);  // Roberts's sequence
  Points nodes{from, to};
  for (int i = 1; i <= count; ++i) {
    const Eigen::Array3d share = stride * i - (stride * i).floor();
    const Point node = box.min() + (share * box.sizes().array()).matrix();
    if (space.clearance(node) > margin) nodes.push_back(node);
  }
  using Edge = std::tuple<double, int, int>;  // the least length of a way by it, its end and start
  std::priority_queue<Edge, std::vector<Edge>, std::greater<>> open;
  std::vector<int> parents(nodes.size(), -1);
  open.emplace((to - from).norm(), 0, 0);
  while (!open.empty() && parents[1] < 0) {
    const auto [least, end, start] = open.top();
    open.pop();
    if (parents[end] >= 0 || !is_clear(space, nodes[start], nodes[end], margin)) continue;
    parents[end] = start;
    const double so_far = least - (to - nodes[end]).norm();
    for (int next = 1; next < std::ssize(nodes); ++next) {
      if (parents[next] >= 0) continue;
      open.emplace(so_far + (nodes[next] - nodes[end]).norm() + (to - nodes[next]).norm(), next,
                   end);
    }
  }
  if (parents[1] < 0) return {};
  Points way{to};
  for (int node = 1; node != 0; node = parents[node]) way.push_back(nodes[parents[node]]);
  return {way.rbegin(), way.rend()};
}

/// Each try looks wider and finer, and squeezes through less.
Points find_way(const FreeSpace& space, const Point& from, const Point& to, double size,
                double comfort) {
  double margin = std::min({comfort, 0.9 * space.clearance(from), 0.9 * space.clearance(to)});
  if (margin <= 0 || is_clear(space, from, to, margin)) return {from, to};
  double around = 2 * size;
  for (int count = 100; count < 2000; count *= 4, around *= 2, margin /= 2) {
    const Eigen::AlignedBox3d box(from.cwiseMin(to).array() - around,
                                  from.cwiseMax(to).array() + around);
    Points way = search(space, from, to, margin, box.intersection(space.bounds), count);
    if (!way.empty()) return way;
  }
  return {from, to};
}

double length_of(const Points& points) {
  double length = 0;
  for (std::size_t i = 1; i < points.size(); ++i) length += (points[i] - points[i - 1]).norm();
  return length;
}

Points spaced_evenly(const Points& points, int segments) {
  const double spacing = length_of(points) / segments;
  Points result{points.front()};
  double owed = spacing;
  for (std::size_t i = 1; i < points.size(); ++i) {
    const Point piece = points[i] - points[i - 1];
    while (owed < piece.norm() && std::ssize(result) < segments) {
      result.emplace_back(points[i - 1] + piece * (owed / piece.norm()));
      owed += spacing;
    }
    owed -= piece.norm();
  }
  result.resize(segments + 1, points.back());
  return result;
}

/// The points that make this least: the sum of their squared first differences, `stiffness` times
/// that of their second, and each one's weight times its squared distance from its target.
Points fit_spline(Points targets, const std::vector<double>& weights, double stiffness) {
  const int count = static_cast<int>(targets.size());
  std::vector<std::array<double, 3>> band(count);  // the diagonal, and the two to its right
  const auto add = [&](int first, const std::array<double, 3>& stencil, int size, double weight) {
    for (int row = 0; row < size && first + size <= count; ++row) {
      for (int column = row; column < size; ++column)
        band[first + row][column - row] += weight * stencil[row] * stencil[column];
    }
  };
  for (int i = 0; i < count; ++i) {
    add(i, {1}, 1, weights[i]);
    add(i, {-1, 1}, 2, 1);
    add(i, {1, -2, 1}, 3, stiffness);
    targets[i] *= weights[i];
  }
  for (int i = 0; i < count; ++i) {
    for (int below = 1; below < 3 && i + below < count; ++below) {
      const double factor = band[i][below] / band[i][0];
      for (int k = below; k < 3; ++k) band[i + below][k - below] -= factor * band[i][k];
      targets[i + below] -= factor * targets[i];
    }
  }
  for (int i = count; i-- > 0;) {
    for (int k = 1; k < 3 && i + k < count; ++k) targets[i] -= band[i][k] * targets[i + k];
    targets[i] /= band[i][0];
  }
  return targets;
}

Point towards_more_clearance(const FreeSpace& space, const Point& point, double clearance) {
  Point gradient;
  for (int axis = 0; axis < 3; ++axis)
    gradient[axis] = space.clearance(point + 1e-4 * Point::Unit(axis)) - clearance;
  return gradient.normalized();
}

/// One step of a springy wire, clamped in both ports, that is pushed off whatever is nearer than
/// `comfort`. No point moves as far as it has clearance, so the wire never slips through anything.
void relax(const FreeSpace& space, const Port& from, const Port& to, double comfort, Points& wire) {
  const int last = static_cast<int>(wire.size()) - 1;
  // A wire between ports that face apart would shrink to nothing, so it is given some length.
  const double turn = from.way && to.way ? 1 - from.way->dot(*to.way) : 0;
  const double length = std::max(length_of(wire), 2 * std::max(from.size, to.size) * turn);
  const double spacing = length / last;
  Points targets = wire;
  std::vector<double> weights(wire.size());
  std::vector<double> clearances(wire.size());
  for (int i = 0; i <= last; ++i) {
    const double clearance = clearances[i] = space.clearance(wire[i]);
    weights[i] =
        20 * square(spacing / comfort) * square(square(comfort / std::max(clearance, comfort)));
    if (clearance < comfort)
      targets[i] += (comfort - clearance) * towards_more_clearance(space, wire[i], clearance);
  }
  const auto clamp_at = [&](int index, const Point& point) {
    targets[index] = point;
    weights[index] = 1e9;
    clearances[index] = 1e9;
  };
  clamp_at(0, from.position);
  clamp_at(last, to.position);
  if (from.way) clamp_at(1, from.position + *from.way * spacing);
  if (to.way) clamp_at(last - 1, to.position - *to.way * spacing);
  const Points wanted = fit_spline(targets, weights, square(0.25 * last));
  for (int i = 0; i <= last; ++i) {
    const Point move = wanted[i] - wire[i];
    const double allowed = 0.7 * std::max(clearances[i], 0.1 * comfort);
    wire[i] += move * (allowed / std::max(move.norm(), allowed));
  }
}

}  // namespace

Points plan_leg(const FreeSpace& space, const Port& from, const Port& to) {
  constexpr int kRounds = 40;
  const double comfort =
      std::clamp(0.7 * (from.clearance + to.clearance), 0.2, 1.0);  // m of clearance
  Points wire = find_way(space, doorstep(space, from, 1), doorstep(space, to, -1),
                         std::max(from.size, to.size), comfort);
  wire.insert(wire.begin(), from.position);
  wire.push_back(to.position);
  const int segments = std::clamp(static_cast<int>(2 * length_of(wire) / comfort), 20, 200);
  wire = spaced_evenly(wire, segments);
  for (int round = 0; round < kRounds; ++round) {
    relax(space, from, to, comfort, wire);
    wire = spaced_evenly(wire, segments);
  }
  return wire;
}

}  // namespace flybots
