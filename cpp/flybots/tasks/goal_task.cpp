#include "flybots/tasks/goal_task.hpp"

#include <stdexcept>

#include "flybots/support/text.hpp"

namespace flybots {

GoalTask::GoalTask(Options& options, double distance_scale)
    : weights_{1 / square(options.reward(
                       "distance_scale", distance_scale,
                       "distance from the goal at which the nearness reward falls to 1/e, m",
                       kPositive)),
               options.reward("distance_weight", 0,
                              "cost per m of distance from the goal; part of reward_nearness"),
               options.reward("speed_weight", 0.05, "cost per m/s of speed"),
               options.reward("tilt_weight", 0.05, "cost per rad of tilt"),
               options.reward("rate_weight", 0.02, "cost per rad/s of angular speed"),
               options.reward("yaw_rate_weight", 0, "additional cost per rad/s of yaw rate"),
               options.reward("action_weight", 0.005, "weight of the cost |action|^2"),
               options.reward("smoothness_weight", 0.01,
                              "weight of the cost |action - previous action|^2")},
      observes_heading_(options.flag("observe_heading", false,
                                     "add a target heading, whose error is observed and has a cost",
                                     tag::kPolicy)),
      heading_(options.number(
          "heading", 0, {-kTurn, kTurn},
          "with observe_heading, the target heading, rad from the x axis towards the y axis")),
      heading_weight_(options.reward("heading_weight", 0.2,
                                     "with observe_heading, the cost per rad of heading error")),
      ground_(
          options.number("ground_height", 0.05, kAnyValue,
                         "height at which the drone's centre counts as touching the ground, m")),
      max_tilt_(kDegree * options.number("max_tilt_deg", 75, {0, 180},
                                         "tilt beyond which an episode ends as tumbled, degrees")),
      half_width_(options.number("arena_half_width", 6, kPositive,
                                 "|x| or |y| beyond which an episode ends as out_of_bounds, m")),
      ceiling_(options.number("arena_height", 12, kPositive,
                              "height above which an episode ends as out_of_bounds, m")) {
  options.need({"heading", "heading_weight"}, observes_heading_, "observe_heading");
}

TaskLayout GoalTask::goal_layout(const Context& context, const char* ground_reason,
                                 const std::vector<Slice>& slices,
                                 const std::vector<Column>& columns) {
  grid_reach_ = context.grid.reach();
  // The first two rows tell the heading, which hardly matters when all else is in the body frame.
  const Slice rotation{"rotation",
                       9,
                       kRotationMeaning,
                       {10, 10, 10, 10, 10, 10, 0.3, 0.3, 0.5},
                       {0, 0, 0, 0, 0, 0, 0, 0, 1}};
  TaskLayout layout{{{"goal", 3, "the goal minus the position, body frame, m", {1}},
                     {"velocity", 3, "body frame, m/s", {2}},
                     rotation,
                     {"body_rates", 3, kRatesMeaning, {2}}},
                    {{"distance", Column::Kind::kMeasure},
                     {"reward_nearness"},
                     {"reward_speed"},
                     {"reward_tilt"},
                     {"reward_rates"},
                     {"reward_action"},
                     {"reward_smoothness"}},
                    {{ground_reason}, {"tumbled"}, {"out_of_bounds"}}};
  layout.has_goal = true;
  layout.smooth_columns = kFirstOwnColumn;
  layout.frame.insert(layout.frame.end(), slices.begin(), slices.end());
  layout.columns.insert(layout.columns.end(), columns.begin(), columns.end());
  if (observes_heading_) {
    layout.frame.push_back(
        {"heading_error",
         1,
         "the wanted heading minus that of body x, about world z, within +-pi rad",
         {1}});
    heading_column_ = layout.columns.size();
    layout.columns.push_back({"reward_heading"});
  }
  return layout;
}

State<Real> GoalTask::unsettled(Random<Real>& random, double speed, double lean) {
  State<Real> state;
  state.velocity = random.normal3() * Real(speed);
  const auto [roll, pitch] = random.normal_pair();
  state.attitude = from_euler<Real>(roll * lean, pitch * lean, random.uniform(-kPi, kPi));
  return state;
}

void GoalTask::keep_goals(Storage& storage) {
  targets_ = storage.allocate<Target>();
  storage.name("goal", targets_, targets_[0].position);
  storage.name("heading", targets_, targets_[0].heading);
}

void GoalTask::restart_goal(std::size_t block, Mask who, const Vec3<Real>& position) {
  GoalTask::set_goal(block, who, with_heading({position}, heading_));
}

void GoalTask::set_goal(std::size_t block, Mask who, const Goal<Real>& goal) {
  Target& target = targets_[block];
  target = {select(who, goal.position, target.position), select(who, goal.heading, target.heading)};
}

std::optional<Goal<Real>> GoalTask::goal(std::size_t block, Real /*time*/) const {
  return with_heading({targets_[block].position}, targets_[block].heading);
}

Goal<Real> GoalTask::with_heading(Goal<Real> goal, Real heading) const {
  goal.heading = heading;
  goal.has_heading = observes_heading_ ? 1.0 : 0.0;
  return goal;
}

Aim<Real> GoalTask::aim(std::size_t block, Real /*time*/) const {
  return aim_at(targets_[block].position, targets_[block].heading);
}

Aim<Real> GoalTask::aim_at(const Vec3<Real>& position, Real heading) const {
  if (!observes_heading_) return {position};
  return {position, cos_turns(heading * (1 / kTurn)), sin_turns(heading * (1 / kTurn))};
}

[[gnu::flatten]] void GoalTask::observe(std::size_t block, const View& view,
                                        FrameWriter out) const {
  const Aim<Real> now = GoalTask::aim(block, view.time);
  out.add(stage<see_goal<Real>>, now, view.estimate);
  observe_heading(now, view, out);
}

void GoalTask::observe_heading(const Aim<Real>& aim, const View& view, FrameWriter& out) const {
  if (observes_heading_) out.add(stage<see_heading<Real>>, aim, view.estimate);
}

void GoalTask::score_goal(const Transition& step, const Aim<Real>& aim, Score& score) const {
  const GoalTerms<Real> terms =
      goal_terms(weights_, aim, step.after, step.action, step.previous_action);
  Real* columns = score.columns.data();
  columns[kDistance] = terms.distance;
  columns[kNearness] = terms.nearness;
  columns[kSpeed] = terms.speed;
  columns[kTilt] = terms.tilt;
  columns[kRates] = terms.rates;
  columns[kEffort] = terms.effort;
  columns[kSmoothness] = terms.smoothness;
  if (observes_heading_)
    columns[heading_column_] = -heading_weight_ * heading_cost(aim, step.after);

  score.end(is_outside(step.after.position), kOutside);
  score.end(terms.lean > max_tilt_, kTumbled);
  score.end(step.after.position.z() <= ground_, kGround);
}

Mask GoalTask::add_cost(std::size_t block, const Transition& step, CostWriter cost) {
  constexpr double kBarrier = 50;     // per rad^2
  constexpr double kSafeShare = 0.8;  // of the tilt that ends an episode
  const Aim<Real> now = aim(block, step.time);
  const State<Real>& state = step.after;
  cost.add(stage<goal_cost<Real>>, weights_, now, state, step.action, step.previous_action);
  cost.times(kBarrier).add(stage<tilt_cost<Real>>, Real(kSafeShare * max_tilt_), state);
  if (observes_heading_) cost.times(heading_weight_).add(stage<heading_cost<Real>>, now, state);
  return is_outside(state.position) || state.position.z() <= ground_ ||
         tilt(state.attitude) > max(max_tilt_, kPi / 2);
}

void GoalTask::write_columns(std::size_t block, const Transition& step, FrameWriter out) const {
  out.add(stage<goal_columns<Real>>, weights_, aim(block, step.time), step.after, step.action,
          step.previous_action);
}

Mask GoalTask::is_on_heading(const Transition& step, const Aim<Real>& aim) const {
  constexpr double kHeadingTolerance = 0.3;  // rad
  return observes_heading_ ? abs(see_heading(aim, step.after)[0]) < kHeadingTolerance : !Mask{};
}

Mask GoalTask::is_outside(const Vec3<Real>& position) const {
  return max(abs(position.x()), abs(position.y())) > half_width_ || position.z() > ceiling_;
}

Vec3<Real> GoalTask::kept_inside(const Vec3<Real>& start, const Vec3<Real>& goal) const {
  const double side = half_width_ - grid_reach_ - 0.2;
  const Triple high{side, side, ceiling_ - 1};
  const Triple low{-high[0], -high[1], ground_ + 0.45};
  Vec3<Real> result;
  for (int axis = 0; axis < 3; ++axis) {
    result[axis] =
        clamp(start[axis], min(Real(low[axis]), goal[axis]), max(Real(high[axis]), goal[axis]));
  }
  return result;
}

void GoalTask::check_inside(const std::string& what, const Triple& point) const {
  const auto [x, y, z] = point;
  const auto refuse = [&](const char* option, double limit) {
    throw std::invalid_argument(text(what, " reaches (", joined(point),
                                     "), where an episode ends at once, since ", option, " is ",
                                     limit, " m"));
  };
  if (!(std::max(std::abs(x), std::abs(y)) <= half_width_)) refuse("arena_half_width", half_width_);
  if (!(z <= ceiling_)) refuse("arena_height", ceiling_);
  if (z <= ground_) refuse("ground_height", ground_);
}

void GoalTask::check_grid(const Grid& grid, const Triple& point) const {
  check_inside(text("a grid of ", grid.seats, " drones with a grid_spacing of ", grid.spacing),
               {std::abs(point[0]) + grid.reach(), std::abs(point[1]) + grid.reach(), point[2]});
}

void GoalTask::check_settable(const Triple& position, bool with_heading) const {
  check_inside("the goal", position);
  if (with_heading && !observes_heading_)
    throw std::invalid_argument("a heading has no effect without the option observe_heading");
}

}  // namespace flybots
