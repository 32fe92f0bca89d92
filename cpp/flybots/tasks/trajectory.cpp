#include "flybots/tasks/trajectory.hpp"

#include <algorithm>

namespace flybots {
namespace {

/// `tracking_error` is the RMS distance after 2 s, and the plain distance until then.
constexpr double kSettlingTime = 2.0001;

/// The position and heading and, with `Moving`, the derivatives of the position.
template <bool Moving>
[[gnu::noinline]] Goal<Real> on_path(const Path& path, Real time) {
  Goal<Real> goal;
  const double end = path.knots.back();
  for (int lane = 0; lane < kWidth; ++lane) {
    const double asked = get_lane(time, lane);
    const double t = path.is_closed ? asked - end * std::floor(asked / end) : std::min(asked, end);
    const auto knot = std::upper_bound(path.knots.begin() + 1, path.knots.end() - 1, t) - 1;
    const Path::Piece& piece = path.pieces[knot - path.knots.begin()];
    const double s = t - *knot;
    const auto value = [s](const std::array<double, 4>& c) {
      return c[0] + s * (c[1] + s * (c[2] + s * c[3]));
    };
    set_lane(goal.heading, lane, value(piece[3]));
    for (int axis = 0; axis < 3; ++axis) {
      const std::array<double, 4>& c = piece[axis];
      set_lane(goal.position[axis], lane, value(c));
      if (!Moving || (!path.is_closed && asked >= end)) continue;
      set_lane(goal.velocity[axis], lane, c[1] + s * (2 * c[2] + 3 * s * c[3]));
      set_lane(goal.acceleration[axis], lane, 2 * c[2] + 6 * s * c[3]);
      set_lane(goal.jerk[axis], lane, 6 * c[3]);
    }
  }
  return goal;
}

}  // namespace

Trajectory::Trajectory(Options& options)
    : GoalTask(options, 1.0),
      path_(options.path("a path to follow in place of the Lissajous curve, such as a CSV file of "
                         "t, x, y, z and optionally yaw")),
      centre_(options.numbers<3>("path_centre", {0, 0, 3}, kAnyValue,
                                 "centre of the Lissajous curve, m")),
      amplitude_(options.numbers<3>("path_amplitude", {2.5, 2.5, 0.8}, kNotNegative,
                                    "amplitude of the Lissajous curve on each axis, m")),
      frequency_(options.numbers<3>("path_frequency", {0.15, 0.30, 0.20}, {0, 100},
                                    "frequency of the Lissajous curve on each axis, Hz")),
      variation_(options.number("path_variation", 0, kShare,
                                "probability that an episode has a random curve or, with a path, "
                                "starts at a random point of it")),
      lookahead_(options.number("lookahead", 0.5, {0, 100},
                                "time ahead at which the goal's future position is observed, s",
                                tag::kPolicy | tag::kView)),
      alive_bonus_(options.reward("alive_bonus", 0.3, "reward for each step flown", kAnyValue,
                                  tag::kNoCost)),
      spawn_distance_(options.number(
          "spawn_distance", 0.3, kNotNegative,
          "standard deviation of the starting position about the goal, on each axis, m")),
      success_radius_(read_success_radius(
          options, "the largest RMS tracking error of a successful episode, m")) {
  options.need({"path_centre", "path_amplitude", "path_frequency"}, !path_,
               "the built-in curve, and a path is given");
  check_extremes(
      [&](const Triple& point) { check_inside(path_ ? "the path" : "the curve", point); });
}

template <class Check>
void Trajectory::check_extremes(const Check& check) const {
  if (path_) {
    for (const Path::Piece& piece : path_->pieces) check({piece[0][0], piece[1][0], piece[2][0]});
    const Eigen::Vector3d end = point_of(on_path<false>(*path_, duration()).position, 0);
    check({end.x(), end.y(), end.z()});
    return;
  }
  for (const double side : {-1.0, 1.0}) {
    Triple extreme = centre_;
    for (int axis = 0; axis < 3; ++axis) extreme[axis] += side * amplitude_[axis];
    check(extreme);
  }
}

TaskLayout Trajectory::prepare(const Context& context, Storage& storage) {
  if (context.grid.seats > 1)
    check_extremes([&](const Triple& point) { check_grid(context.grid, point); });
  curves_ = storage.allocate<Curve>();
  pursuits_ = storage.allocate<Pursuit>();
  storage.name("squared_error_sum", pursuits_, pursuits_[0].error2_sum);
  storage.name("steps_tracked", pursuits_, pursuits_[0].steps_counted);
  return goal_layout(
      context, "ground_contact",
      {{"goal_ahead",
        3,
        text("where the goal will be in ", lookahead_, " s minus the position, body frame, m"),
        {1}}},
      {{"reward_alive"}, {"tracking_error", Column::Kind::kMeasure}});
}

Trajectory::Curve Trajectory::draw_curve(Spawn& spawn) const {
  Curve curve{broadcast<Real>(amplitude_), broadcast<Real>(frequency_), spawn.random.within(0.5),
              0.0, spawn.offset};
  if (variation_ == 0) return curve;
  Random<Real> random(spawn.key, Stream::kPath);
  const auto [chance, start] = random.uniform_pair();
  const Mask varies = chance < variation_;
  curve.head_start = select(varies, start * duration(), Real(0.0));
  // Each axis may swing up to twice as often as the fastest does, but never accelerates harder.
  const double fastest = std::ranges::max(frequency_);
  for (int axis = 0; axis < 3; ++axis) {
    const auto [pace, size] = random.uniform_pair();
    const Real amplitude = amplitude_[axis] * size / max(square(2.0 * pace), 1.0);
    curve.frequency[axis] = select(varies, 2.0 * pace * fastest, curve.frequency[axis]);
    curve.amplitude[axis] = select(varies, amplitude, curve.amplitude[axis]);
  }
  return curve;
}

State<Real> Trajectory::spawn(std::size_t block, Spawn& spawn) {
  curves_[block] = draw_curve(spawn);  // a drone whose key is as before gets the same again
  Pursuit& pursuit = pursuits_[block];
  pursuit = {select(spawn.who, Real(0.0), pursuit.error2_sum),
             select(spawn.who, Real(0.0), pursuit.steps_counted)};
  const Goal<Real> start = goal(block, 0.0).value_or(Goal<Real>{});
  State<Real> state = unsettled(spawn.random, 0, 0);
  state.position = start.position + spawn.random.normal3() * Real(spawn_distance_);
  state.position =
      kept_inside(state.position - spawn.offset, start.position - spawn.offset) + spawn.offset;
  state.velocity = start.velocity;
  return state;
}

[[gnu::flatten]] void Trajectory::observe(std::size_t block, const View& view,
                                          FrameWriter out) const {
  const Aim<Real> now = aim(block, view.time);
  out.add(stage<see_goal<Real>>, now, view.estimate);
  out.add(stage<see_point<Real>>, aim(block, view.time + lookahead_), view.estimate);
  observe_heading(now, view, out);
}

[[gnu::flatten]] void Trajectory::score(std::size_t block, const Transition& step, Score& score) {
  const Aim<Real> now = aim(block, step.time);
  score_goal(step, now, score);
  score.columns[kFirstOwnColumn] = alive_bonus_;

  Pursuit& pursuit = pursuits_[block];
  const Mask counts = step.live && step.time > kSettlingTime;
  pursuit.error2_sum += select(counts, square(score.columns[kDistance]), Real(0.0));
  pursuit.steps_counted += select(counts, Real(1.0), Real(0.0));
  const Real error = score.columns[kFirstOwnColumn + 1] =
      select(pursuit.steps_counted > 0.0, sqrt(pursuit.error2_sum / pursuit.steps_counted),
             score.columns[kDistance]);
  score.doing_well = error < success_radius_ && is_on_heading(step, now);
}

std::optional<Goal<Real>> Trajectory::goal(std::size_t block, Real time) const {
  Goal<Real> moving =
      path_ ? on_path<true>(*path_, time + curves_[block].head_start) : on_curve(block, time);
  moving.position += curves_[block].offset;
  return with_heading(moving, moving.heading + heading());
}

Aim<Real> Trajectory::aim(std::size_t block, Real time) const {
  const Vec3<Real>& offset = curves_[block].offset;
  if (!path_) return aim_at(on_curve(block, time).position + offset, heading());
  const Goal<Real> moving = on_path<false>(*path_, time + curves_[block].head_start);
  return aim_at(moving.position + offset, moving.heading + heading());
}

Goal<Real> Trajectory::on_curve(std::size_t block, Real time) const {
  const Curve& curve = curves_[block];
  Goal<Real> result;
  for (int axis = 0; axis < 3; ++axis) {
    const Real turns = curve.frequency[axis] * time + curve.phase[axis];
    const Real swing = curve.amplitude[axis] * sin_turns(turns);
    const Real rate = kTurn * curve.frequency[axis];
    result.position[axis] = centre_[axis] + swing;
    result.velocity[axis] = curve.amplitude[axis] * rate * cos_turns(turns);
    result.acceleration[axis] = -square(rate) * swing;
    result.jerk[axis] = -square(rate) * result.velocity[axis];
  }
  return result;
}

}  // namespace flybots
