#include "flybots/tasks/race.hpp"

#include "flybots/geometry/body.hpp"

namespace flybots {
namespace {

enum RaceColumn : std::uint8_t {
  kProgress,
  kPerception,
  kCommand,
  kCrash,
  kGateBonus,
  kGatesPassed,
  kLaps,
  kNextGate,
  kLapTime,
  kStepsInView,
  kRank
};
enum RaceReason : std::uint8_t {
  kGateHit = kFirstTaskReason,
  kGroundHit,
  kStrayed,
  kLastGate,
  kObstacleHit
};

/// One that has no gradient, or none that the core computes.
double read_reward(Options& options, const char* name, double fallback, const char* help,
                   Range range = kAnyValue) {
  return options.reward(name, fallback, help, range, tag::kNoCost);
}

/// `most_progress` is still a speed, and 0 for none.
RaceWeights<Real> read_weights(Options& options) {
  const RaceWeights<double> usual;
  const double progress = options.reward("progress_weight", usual.progress,
                                         "reward per m of progress towards the next gate");
  const double limit = options.reward(
      "progress_limit", 0,
      "speed towards the next gate above which progress earns no more reward, m/s; 0 is no limit",
      kNotNegative);
  const double approach =
      options.reward("approach_weight", usual.approach,
                     "reward per rad by which the drone's angle off the next gate's axis shrinks");
  const double perception =
      options.reward("perception_weight", usual.perception,
                     "reward per step for pointing the body's x axis at the next gate");
  const RaceWeights<Real> weights{
      progress,
      limit,
      approach,
      perception,
      options.reward("perception_sharpness", usual.sharpness,
                     "k in the perception reward's exp(-k angle^4), 1/rad^4", kNotNegative),
      options.reward("rate_weight", usual.rates, "weight of the cost |commanded body rates|^2"),
      options.reward("smoothness_weight", usual.smoothness,
                     "weight of the cost |command - previous command|^2")};
  options.need({"progress_limit"}, progress != 0, "a progress_weight");
  options.need({"perception_sharpness"}, perception != 0, "a perception_weight");
  return weights;
}

}  // namespace

Race::Race(Options& options)
    : settings_(options),
      laps_(options.integer("laps", 0, {0, 1000},
                            "number of laps after which the race finishes; 0 is no limit")),
      observation_(options, settings_),
      sensors_(options),
      start_(options),
      weights_(read_weights(options)),
      crash_penalty_(read_reward(options, "crash_penalty", 5, "cost of a crash")),
      clearance_weight_(read_reward(
          options, "clearance_weight", 0,
          "cost per step near a frame, an obstacle or another drone; part of reward_crash")),
      gate_bonus_(read_reward(options, "gate_bonus", 0, "reward for passing a gate")),
      rank_weight_(read_reward(
          options, "rank_weight", 0,
          "cost per step in last place, less for better ranks; part of reward_progress")),
      guide_weight_(read_reward(options, "guide_weight", 0,
                                "reward per m along the reference path, reduced by the distance "
                                "from that path; part of reward_progress")),
      guide_acceleration_(
          options.number("guide_acceleration", 0, {0, 100},
                         "acceleration limit that sets the speeds on the reference path, m/s^2; 0 "
                         "takes a limit that the cascaded controller can follow")) {
  const auto gates = static_cast<int>(settings_.track.gates.size());
  options.need({"laps"}, laps_ < 2 || settings_.num_gates == 0 || settings_.num_gates >= gates,
               "all the gates, as a race over the first num_gates ends at the last of them");
}

void Race::state_needs(Options& options, const Grid& grid) const {
  options.need({"rank_weight"}, grid.seats > 1, "2 or more drones");
  options.need({"pose_dropout"}, !sensors_, "a racer that observes its state");
  start_.state_needs(options, grid, settings_.track.gates.empty());
}

TaskLayout Race::prepare(const Context& context, Storage& storage) {
  autopilot_ = &context.autopilot;
  control_step_ = context.control_step;
  weights_.most_progress =
      select(weights_.most_progress > 0.0, weights_.most_progress * control_step_,
             usual_weights_.most_progress);
  weights_.commands_rates = usual_weights_.commands_rates =
      context.action_mode == ActionMode::kRates ? 1.0 : 0.0;
  for (int i = 0; i < count_in<RaceWeights<Real>, Real>(); ++i) {
    has_own_weights_ = has_own_weights_ || !any(reinterpret_cast<Real*>(&weights_)[i] ==
                                                reinterpret_cast<Real*>(&usual_weights_)[i]);
  }
  radius_ = context.vehicle.radius;
  body_ = context.vehicle.body;
  reach_ = reach_of(radius_, body_);
  course_ = std::make_unique<Course>(settings_, storage);
  follower_ = std::make_unique<PathFollower>(*course_, radius_, storage.blocks() * kWidth);
  if (guide_acceleration_ == 0)
    guide_acceleration_ = get_lane(autopilot_->cascade().easy_acceleration(), 0);
  if (guide_weight_ != 0) follower_->switch_on();
  const Gate<Real> usual = make_gate<Real>({}, 0, 0, 0);
  for (const Gate<Real>& gate :
       course_->is_random() ? std::span(&usual, 1) : course_->gates().planned(0))
    least_clearance_ = std::min<double>(least_clearance_, get_lane(gate.clearance(radius_), 0));
  standings_ = storage.allocate<Standing>();
  Standing& first = standings_[0];
  storage.name("next_gate", standings_, first.next_gate);
  storage.name("gates_passed", standings_, first.gates_passed);
  storage.name("laps", standings_, first.laps);
  storage.name("lap_start", standings_, first.lap_start);
  storage.name("steps_in_view", standings_, first.steps_in_view);
  storage.name("place_on_line", standings_, first.place);
  storage.name("trim", standings_, first.trim);
  start_.prepare(*course_, reach_, laps_, context.grid, storage);
  ranks_.prepare(context.grid.seats, storage);

  TaskLayout layout{observation_.slices(),
                    {{"reward_progress"},
                     {"reward_perception"},
                     {"reward_command"},
                     {"reward_crash"},
                     {"reward_gate"},
                     {"gates_passed", Column::Kind::kCount},
                     {"laps", Column::Kind::kCount},
                     {"next_gate", Column::Kind::kCount},
                     {"lap_time", Column::Kind::kEvent},
                     {"steps_in_view", Column::Kind::kCount}},
                    {{"gate_collision"},
                     {"ground_contact"},
                     {"out_of_bounds"},
                     {"finished", Reason::Outcome::kOpen, true},
                     {"obstacle_collision"}},
                    true,
                    false,
                    {"next_gate", "gates_passed", "laps"}};
  layout.smooth_columns = kCrash;
  if (sensors_) layout.truth = std::exchange(layout.frame, sensors_.slices(context.vehicle));
  if (ranks_) {
    layout.columns.push_back({"rank", Column::Kind::kCount});
    layout.shown.emplace_back("rank");
  }
  return layout;
}

[[gnu::flatten]] State<Real> Race::spawn(std::size_t block, Spawn& spawn) {
  course_->redraw(block, spawn.who, spawn.key);
  const RaceStart::Place place = start_.draw(block, spawn);
  spawn.is_under_way = place.is_mid_course;
  Standing& standing = standings_[block];
  const Real at_line = select(place.is_mid_course, Real(0.0), Real(1.0));
  copy_lanes(spawn.who, {place.next_gate, 0.0, 0.0, -1.0, 0.0, {0.0, at_line}, Vec3<Real>::Zero()},
             static_cast<Progress&>(standing));
  find_gate(block, spawn.who);
  follower_->restart(block, spawn.who);
  if (ranks_) ranks_.restart(block, spawn.who);
  course_->reveal(block, spawn.who, place.state.position);
  return place.state;
}

void Race::observe(std::size_t block, const View& view, FrameWriter out) const {
  observation_.observe(*course_, block, standings_[block].next_gate, standings_[block].gate, view,
                       out);
}

[[gnu::flatten]] void Race::score(std::size_t block, const Transition& step, Score& score) {
  const Vec3<Real>& position = step.after.position;
  Standing& standing = standings_[block];
  Real* columns = score.columns.data();
  const Gate<Real>& gate = standing.gate;  // which a pass changes
  const auto [at_frame, at_obstacle, grounded] = hits_of(
      radius_, body_, course_->near(block, Pose::kActual, {step.from, position, reach_, step.live}),
      step.from, step.after, step.live);
  const Mask collided = at_frame || at_obstacle || step.gap <= 0.0;
  Pass<Real> pass = find_pass(gate, step.from, position);
  pass.passed = pass.passed && step.live && !collided;

  columns[kProgress] =
      select(pass.passed, Real(0.0), progress_reward(weights_, gate, step.from, position));
  columns[kLapTime] = 0.0;
  columns[kGateBonus] = 0.0;
  if (any(pass.passed)) count_passes(block, step, pass, score);
  if (settings_.sensor_range > 0) course_->reveal(block, step.live, position);
  if (guide_weight_ != 0) columns[kProgress] += guide_reward(block, step);
  const Vec3<Real> seen = step.after.attitude.conjugate() * (gate.centre - position);
  const Mask is_in_view = sensors_.lens().frames(sensors_.lens().from_body(seen));
  standing.steps_in_view += select(step.live && is_in_view, Real(1.0), Real(0.0));
  if (ranks_) {
    ranks_.note(block, step.live && score.reason == Real(kFlying), standing.gates_passed,
                seen.norm());
  }

  const Mask strayed = course_->outline(block).depth_of(position) < 0.0;
  score.end(strayed, kStrayed);
  score.end(grounded, kGroundHit);
  score.end(at_obstacle, kObstacleHit);
  score.end(at_frame, kGateHit);
  // From a mid-course start, the finish may come before a whole lap.
  score.doing_well = standing.gates_passed >= course_->outline(block).gates;
  if (laps_ > 0) score.doing_well = score.doing_well && score.reason == Real(kLastGate);

  score.pending = seen;
  columns[kCommand] =
      command_reward(weights_, *autopilot_, step.after, step.action, step.previous_action);
  columns[kCrash] = select(collided || grounded || strayed, Real(-crash_penalty_), Real(0.0));
  if (clearance_weight_ != 0) columns[kCrash] -= clearance_weight_ * crowding(block, step);
  columns[kGatesPassed] = standing.gates_passed;
  columns[kLaps] = standing.laps;
  columns[kNextGate] = standing.next_gate;
  columns[kStepsInView] = standing.steps_in_view;
}

[[gnu::flatten]] void Race::complete_scores(std::span<Move> moves) const {
  for (Move& move : moves) move.score.columns[kPerception] = off_axis_angle(move.score.pending);
  for (Move& move : moves) {
    Real& column = move.score.columns[kPerception];
    column = perception_reward(weights_, column);
  }
}

/// Nothing ends a flight at a gate, since a crash has no gradient. Going by it counts as a pass,
/// and the miss has a cost.
Mask Race::add_cost(std::size_t block, const Transition& step, CostWriter cost) {
  constexpr double kWidestMiss = 2.5;  // from its centre, in the cost's lengths
  constexpr double kDeepest = 1;       // under the ground or out of bounds, m
  Standing& standing = standings_[block];
  const Gate<Real> gate = standing.gate;
  const Vec3<Real>& position = step.after.position;
  const Real widest = max(kWidestMiss * cost_.length(), 2.0 * gate.reach);
  const Mask passed = step.live && (goes_by(gate, step.from, position, widest) ||
                                    find_pass(gate, step.from, position).passed);
  course_->reveal(block, step.live, position);
  if (any(passed)) {
    start_.record(block, passed, standing.next_gate, step.after);
    count_pass(block, passed, step.time);
  }
  const auto follow = [&](Mask who) {
    return follower_
        ->advise(block, who, standing.next_gate, position, standing.place, path_acceleration_)
        .wanted;
  };
  const Course::Outline& outline = course_->outline(block);
  cost_.add({step,
             gate,
             standing.gate,
             passed,
             control_step_,
             *course_,
             block,
             {outline.low, outline.high},
             sensors_.lens().axis,
             std::cref(follow)},
            cost);
  if (has_own_weights_) {  // what they change in the reward comes off the cost
    for (const auto& [weights, sign] :
         {std::pair(&weights_, -1.0), std::pair(&usual_weights_, 1.0)}) {
      cost.times(sign).add(stage<race_reward<Real>>, *weights, *autopilot_, gate, step.from,
                           step.after, step.action, step.previous_action);
    }
  }
  return (passed && has_finished(block)) || position.z() < -kDeepest ||
         outline.depth_of(position) < -kDeepest;
}

void Race::rank(std::size_t first, std::span<Move> moves) {
  for (std::size_t seat = 0; seat < moves.size(); ++seat) {
    const Score& score = moves[seat].score;
    const Mask is_whole = score.reason == Real(kFlying) || score.reason == Real(kLastGate);
    ranks_.retire(first + seat, moves[seat].began && !(score.live && is_whole));
  }
  for (std::size_t seat = 0; seat < moves.size(); ++seat) {
    Real* columns = moves[seat].score.columns.data();
    columns[kRank] = ranks_.update(first, first + seat);
    columns[kProgress] -= columns[kRank] * (rank_weight_ / static_cast<double>(moves.size() - 1));
  }
}

[[gnu::noinline]] void Race::count_passes(std::size_t block, const Transition& step,
                                          Pass<Real> pass, Score& score) {
  const Standing& standing = standings_[block];
  const Course::Outline& outline = course_->outline(block);
  const Vec3<Real>& to = step.after.position;
  Real left = 1.0;  // of the step
  for (Real count = 1.0; any(pass.passed); count += 1.0) {
    left *= 1.0 - pass.fraction;
    const Real frame = standing.gate.frame_index;
    start_.record(block, pass.passed, standing.next_gate, step.after);
    const Real time = step.time - left * control_step_;
    score.columns[kLapTime] += count_pass(block, pass.passed, time);
    score.columns[kGateBonus] += select(pass.passed, Real(gate_bonus_), Real(0.0));
    const Mask finished = pass.passed && has_finished(block);
    score.end(finished, kLastGate);
    if (ranks_) ranks_.note(block, finished, standing.gates_passed, time);

    const Mask may_go_on =
        pass.passed && !finished && count < outline.gates && !(standing.gate.frame_index == frame);
    pass = find_pass<Real>(standing.gate, to - (to - step.from) * left, to);
    pass.passed = pass.passed && may_go_on;
  }
}

Real Race::count_pass(std::size_t block, Mask passed, Real time) {
  Standing& standing = standings_[block];
  const Mask at_first = passed && standing.next_gate == 0.0;
  const Real lap_time =
      select(at_first && standing.lap_start >= 0.0, time - standing.lap_start, Real(0.0));
  const Real next = course_->following(block, standing.next_gate);

  standing.lap_start = select(at_first, max(time, 0.0), standing.lap_start);
  standing.gates_passed += select(passed, Real(1.0), Real(0.0));
  standing.laps += select(passed && next == 0.0, course_->outline(block).closed, Real(0.0));
  standing.next_gate = select(passed, next, standing.next_gate);
  copy_lanes(passed, {0.0, 0.0}, standing.place);
  find_gate(block, passed);
  return lap_time;
}

Mask Race::has_finished(std::size_t block) const {
  const Standing& standing = standings_[block];
  const Mask at_open_end = standing.next_gate == 0.0 && course_->outline(block).closed == 0.0;
  return laps_ > 0 ? at_open_end || standing.laps >= Real(laps_) : at_open_end;
}

Goal<Real> Race::pursue(std::size_t block, Mask who, const State<Real>& estimate, Real /*time*/) {
  constexpr double kForesight = 0.65;  // tilting times
  constexpr double kTrimRate = 0.14;   // for each tilting time
  constexpr double kMostTrim = 0.3;    // m
  Standing& standing = standings_[block];
  const Cascade<Real>& cascade = autopilot_->cascade();
  const double response = get_lane(cascade.tilting_time(), 0);
  const PathFollower::Advice advice =
      follower_->advise(block, who, standing.next_gate, estimate.position, standing.place,
                        guide_acceleration_, kForesight * response);
  const Vec3<Real> error = advice.nearest - estimate.position;
  const Vec3<Real> trim = standing.trim + error * Real(kTrimRate * control_step_ / response);
  standing.trim = select<Real, 3>(who, clamp_each(trim, kMostTrim), standing.trim);
  // Braking for a hairpin would hold back for good a drone that is already too slow.
  const Vec3<Real>& way = advice.wanted.passage.way;
  const Real keeps_up = clamp(2.0 * estimate.velocity.dot(way) / max(advice.speed, 1e-3), 0.0, 1.0);
  Goal<Real> goal =
      cascade.tightened({advice.nearest, way * advice.speed, advice.acceleration * keeps_up},
                        estimate, least_clearance_);
  goal.position += standing.trim;
  return goal;
}

[[gnu::noinline]] Real Race::guide_reward(std::size_t block, const Transition& step) {
  constexpr double kHaste = 1.4;  // of the path's speed, beyond which more earns no more
  Standing& standing = standings_[block];
  const State<Real>& state = step.after;
  const PathFollower::Advice advice = follower_->advise(
      block, step.live, standing.next_gate, state.position, standing.place, guide_acceleration_);
  const Real along = min(state.velocity.dot(advice.wanted.passage.way), kHaste * advice.speed);
  const Real leeway = min(advice.clearance, Real(2.5 * std::max(least_clearance_, 0.05)));
  const Real astray = min((advice.nearest - state.position).norm() / leeway, 2.0);
  return guide_weight_ * control_step_ * (along - advice.speed * astray);
}

/// Rises from 0 to 1 on the way to a bar: from the middle of the next gate's opening, and from 1 m
/// off any other frame, an obstacle or a rival.
[[gnu::noinline]] Real Race::crowding(std::size_t block, const Transition& step) const {
  const Vec3<Real>& position = step.after.position;
  const Gate<Real>& next = standings_[block].gate;
  Real sum = square(clamp(1.0 - step.gap, 0.0, 1.0));
  const auto add = [&](const auto& thing, Real reach) {
    const Real depth = clamp(1.0 - distance_to(thing, position) / reach, 0.0, 1.0);
    sum += select(thing.is_solid(), square(depth), Real(0.0));
  };
  const Scenery things = course_->near(block, Pose::kActual,
                                       {position, position, max(next.half_size(), 1.0), !Mask{}});
  for (const Gate<Real>& gate : things.gates)
    add(gate, select(gate.frame_index == next.frame_index, gate.half_size(), Real(1.0)));
  for (const Obstacle<Real>& obstacle : things.obstacles) add(obstacle, 1.0);
  return sum;
}

}  // namespace flybots
