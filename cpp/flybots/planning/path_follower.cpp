#include "flybots/planning/path_follower.hpp"

namespace flybots {
namespace {

void set_point(Vec3<Real>& all, int lane, const Point& own) {
  for (int axis = 0; axis < 3; ++axis) set_lane(all[axis], lane, own[axis]);
}

}  // namespace

void PathFollower::switch_on() {
  if (!paths_.empty()) return;
  paths_.resize(course_.is_random() ? drones_ : 1);
  if (!course_.is_random()) paths_[0] = plan(0, 0);
}

ReferencePath PathFollower::plan(std::size_t block, int lane) const {
  const Course::Outline& outline = course_.outline(block);
  std::vector<Gate<double>> gates;
  for (const Gate<Real>& gate : course_.gates().planned(block)) {
    if (static_cast<double>(gates.size()) < get_lane(outline.gates, lane))
      gates.push_back(of_lane(gate, lane));
  }
  std::vector<Obstacle<double>> obstacles;
  const Point jitter = broadcast<double>(course_.settings().obstacle_jitter);
  for (const Obstacle<Real>& obstacle : course_.obstacles().planned(block)) {
    Obstacle<double>& anywhere = obstacles.emplace_back(of_lane(obstacle, lane));
    anywhere.half_core += jitter;
    anywhere.reach += jitter.norm();
  }
  Eigen::AlignedBox3d bounds(point_of(outline.low, lane), point_of(outline.high, lane));
  bounds.min().z() = std::max(bounds.min().z(), 0.0);
  return {{{.gates = gates, .obstacles = obstacles}, bounds, radius_},
          point_of(outline.start, lane)};
}

[[gnu::noinline]] PathFollower::Advice PathFollower::advise(std::size_t block, Mask who,
                                                            Real next_gate,
                                                            const Vec3<Real>& position,
                                                            Place& place, double acceleration,
                                                            double foresight) {
  constexpr double kPull = 0.5;  // so that a drone rejoins the path within about four clearances
  const Vec3<Real> zero = Vec3<Real>::Zero();
  Advice advice{{{position, zero}, zero, 0.0}, position, 0.0, 1.0, zero};
  const double pace = std::sqrt(acceleration);
  for_each_lane(who, [&](int lane) {
    ReferencePath& path = paths_[course_.is_random() ? block * kWidth + lane : 0];
    if (!path.is_planned()) path = plan(block, lane);
    const int gates = static_cast<int>(get_lane(course_.outline(block).gates, lane));
    const int next = std::clamp(static_cast<int>(get_lane(next_gate, lane)), 0, gates - 1);
    const int leg = next == 0 && get_lane(place.is_first_leg, lane) == 0 ? gates : next;
    double along = std::fmin(std::fmax(get_lane(place.along, lane), 0.0), path.segments_in(leg));

    // The path goes with the gates at both ends of the leg, as far as the drone knows their jitter.
    const auto moved = [&](int gate) {
      const Placement<Gate<Real>>& all = course_.gates();
      if (all.hides() && (bits(all.is_seen(block, gate)) >> lane & 1U) == 0) return Point(0, 0, 0);
      return Point(point_of(all.actual(block)[gate].centre, lane) -
                   point_of(all.planned(block)[gate].centre, lane));
    };
    const double share = along / path.segments_in(leg);
    const double weight = share * share * (3 - 2 * share);
    const Point shift =
        moved(next) * weight + moved(std::max(leg - 1, 0)) * (leg > 0 ? 1 - weight : 0);

    const Point own = point_of(position, lane) - shift;
    along = path.advance(leg, along, own);
    const ReferencePath::Station here = path.at(leg, along);
    const double pull = kPull * pace / std::sqrt(here.clearance);
    set_lane(place.along, lane, along);
    set_point(advice.wanted.passage.way, lane, here.way);
    set_point(advice.wanted.velocity, lane, here.velocity * pace + (here.position - own) * pull);
    set_lane(advice.wanted.pull, lane, pull);
    set_point(advice.nearest, lane, here.position + shift);
    set_lane(advice.speed, lane, pace * here.velocity.norm());
    set_lane(advice.clearance, lane, here.clearance);
    if (foresight == 0) return;
    const double ahead = foresight * pace * here.velocity.norm() / (path.spacing(leg) + 1e-9);
    set_point(advice.acceleration, lane, path.at(leg, along + ahead).acceleration * acceleration);
  });
  return advice;
}

}  // namespace flybots
