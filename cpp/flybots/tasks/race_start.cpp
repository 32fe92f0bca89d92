#include "flybots/tasks/race_start.hpp"

namespace flybots {
namespace {

// These are less in proportion for a gate under the usual size.
constexpr double kStepPastGate = 0.5;   // m
constexpr double kSpeedPastGate = 1.5;  // m/s
constexpr double kUsualHalfSize = 0.6;  // m

constexpr double kClearance = 0.02;  // that a start leaves to anything, m

// The bounds of the noise, at a `spawn_jitter` of 1. The line gets only position and yaw.
constexpr double kPositionNoise = 0.1;  // m
constexpr double kAngleNoise = 0.1;     // rad
constexpr double kVelocityNoise = 0.5;  // m/s
constexpr double kRateNoise = 0.5;      // rad/s

}  // namespace

RaceStart::RaceStart(Options& options)
    : mid_course_chance_(options.number(
          "spawn_mid_course_prob", 0.8, kShare,
          "probability that an episode starts just past a random gate, and not at the start line")),
      replay_chance_(options.number("spawn_replay_prob", 1, kShare,
                                    "probability that a mid-course start reuses the drone's state "
                                    "from its last pass of that gate")),
      jitter_(options.number("spawn_jitter", 1, {0, 20},
                             "factor on the random perturbation of the starting state")) {}

void RaceStart::state_needs(Options& options, const Grid& grid, bool is_random) const {
  options.need({"spawn_mid_course_prob"}, grid.seats == 1 || mid_course_chance_ == 0,
               "a single drone, as several all start at the line");
  options.need({"spawn_replay_prob"}, grid.seats == 1 && mid_course_chance_ > 0 && !is_random,
               "a single drone, a spawn_mid_course_prob and a track that is not random");
}

void RaceStart::prepare(const Course& course, double drone_radius, int laps, const Grid& grid,
                        Storage& storage) {
  has_second_lap_ = laps != 1;
  course_ = &course;
  drone_radius_ = drone_radius;
  if (grid.seats > 1) {
    mid_course_chance_ = 0;
    if (!course.is_random()) check_grid(grid);
  }
  if (mid_course_chance_ > 0 && !course.is_random()) {
    crossings_ = storage.allocate<Crossing<Real>>(course.gates().planned(0).size(), Use::kSparse);
    storage.name_row<Word>("gate_crossings", crossings_, crossings_.count());
  }
}

[[gnu::flatten, gnu::noinline]] RaceStart::Place RaceStart::draw(std::size_t block, Spawn& spawn) {
  if (crossings_ && any(spawn.reseeded)) {
    for (std::size_t i = 0; i < crossings_.count(); ++i) {
      crossings_.row(block)[i].forget(spawn.reseeded);
    }
  }
  const Course::Outline& outline = course_->outline(block);
  // Nothing lies past a finish.
  const Real choices = outline.gates - 1.0 + (has_second_lap_ ? outline.closed : Real(0.0));
  const auto [chance, which] = spawn.random.uniform_pair();
  const Mask mid_course = chance < mid_course_chance_ && choices > 0.0;
  const Real index = floor(which * choices);
  if (crossings_) {  // steps do not touch them, so they have left the cache
    for_each_index(spawn.who, index, crossings_.count(),
                   [&](std::size_t i, Mask /*here*/) { crossings_.row(block)[i].prefetch(); });
  }
  const Vec3<Real> shift = spawn.random.within(jitter_ * kPositionNoise);
  const Vec3<Real> turn = spawn.random.within(jitter_ * kAngleNoise);

  // A restart is of one drone as a rule, so one of the two is skipped.
  Place place;
  if (any(spawn.who && !mid_course)) {
    State<Real>& line = place.state = at_line(block, spawn.offset);
    Vec3<Real> moved = line.position + shift;
    moved.z() = abs(moved.z());
    line.position = select(is_hemmed_in(block, spawn.who, moved), line.position, moved);
    line.position.z() = max(line.position.z(), kClearance);
    line.attitude = unit(line.attitude * small_rotation<Real>({Real(0.0), Real(0.0), turn.z()}));
  }
  if (!any(spawn.who && mid_course)) return place;

  const Gate<Real> gate = course_->gates().pick(block, Pose::kActual, spawn.who, index);
  State<Real> flying = past_gate(block, spawn, index, gate);
  flying.position = clear_of_frame(gate, flying.position + shift);
  flying.position = select<Real, 3>(is_hemmed_in(block, spawn.who, flying.position),
                                    gate.centre + gate.normal * Real(kClearance), flying.position);
  flying.attitude = unit(flying.attitude * small_rotation(turn));
  flying.velocity += spawn.random.within(jitter_ * kVelocityNoise);
  flying.body_rates += spawn.random.within(jitter_ * kRateNoise);

  return {select(mid_course, flying, place.state),
          select(mid_course, course_->following(block, index), Real(0.0)), mid_course};
}

void RaceStart::record(std::size_t block, Mask who, Real gate_index, State<Real> state) {
  if (!crossings_) return;
  state.position -= course_->gates().pick(block, Pose::kActual, who, gate_index).centre;
  const Crossing<Real> crossing(state);
  for_each_index(who, gate_index, crossings_.count(),
                 [&](std::size_t i, Mask here) { crossings_.row(block)[i].copy(here, crossing); });
}

State<Real> RaceStart::at_line(std::size_t block, const Vec3<Real>& offset) const {
  State<Real> state;
  state.position = course_->outline(block).start;
  state.attitude = level_towards<Real>(course_->gates().planned(block)[0].centre - state.position);
  state.position += state.attitude * offset;
  if (const auto yaw = course_->settings().track.start_yaw)
    state.attitude = from_euler<Real>(0.0, 0.0, *yaw);
  return state;
}

void RaceStart::check_grid(const Grid& grid) const {
  const Scenery things{.gates = course_->gates().planned(0),
                       .obstacles = course_->obstacles().planned(0)};
  for (int place = 0; place < grid.seats; ++place) {
    const Vec3<Real> position = at_line(0, grid.offset(place)).position;
    const bool is_out = any(course_->outline(0).depth_of(position) < 0.0);
    if (!is_out && !any(things.distance(position) < drone_radius_)) continue;
    const Eigen::Vector3d at = (point_of(position, 0) * 100).array().round() / 100;
    throw std::invalid_argument(
        text("a grid of ", grid.seats, " drones, ", grid.spacing, " m apart, puts one ",
             is_out ? "out of bounds" : "in a frame or an obstacle", " at (", at.x(), ", ", at.y(),
             ", ", at.z(), "). Change grid_spacing or the track's start, or race fewer drones"));
  }
}

State<Real> RaceStart::past_gate(std::size_t block, const Spawn& spawn, Real index,
                                 const Gate<Real>& gate) const {
  State<Real> state;
  const Real scale = min(gate.half_size() / kUsualHalfSize, 1.0);
  state.position = gate.normal * (kStepPastGate * scale);
  state.velocity = gate.normal * (kSpeedPastGate * scale);
  state.attitude = level_towards<Real>(gate.yaw.to_world(Vec3<Real>::UnitY()));
  if (crossings_) {
    Crossing<Real> crossing;
    Mask who = spawn.who;
    if (replay_chance_ < 1)
      who = who && Random<Real>(spawn.key, Stream::kReplay).uniform(0.0, 1.0) < replay_chance_;
    for_each_index(who, index, crossings_.count(), [&](std::size_t i, Mask here) {
      crossing.copy(here, crossings_.row(block)[i]);
    });
    if (any(crossing.exists())) state = select(crossing.exists(), crossing.recall(), state);
  }
  state.position += gate.centre;
  return state;
}

/// Noise must not put a drone into a bar or the ground, nor back in front of the gate.
Vec3<Real> RaceStart::clear_of_frame(const Gate<Real>& gate, const Vec3<Real>& position) const {
  const Vec3<Real> local = gate.from_world(position - gate.centre);
  const auto within = [&](Real offset, Real half) {
    const Real clearance = max(half - (drone_radius_ + kClearance), 0.0) *
                           select(gate.is_round > 0.0, Real(std::sqrt(0.5)), Real(1.0));
    return clamp(offset, -clearance, clearance);
  };
  const Vec3<Real> inside(within(local.x(), gate.half_width), max(local.y(), kClearance),
                          within(local.z(), gate.half_height));
  Vec3<Real> result =
      select<Real, 3>(gate.radius > 0.0, position, gate.centre + gate.to_world(inside));
  result.z() = max(result.z(), kClearance);
  return result;
}

/// Nor into another frame or an obstacle, or out of a track's own bounds.
Mask RaceStart::is_hemmed_in(std::size_t block, Mask who, const Vec3<Real>& position) const {
  const Real clearance = drone_radius_ + kClearance / 2;
  Mask result =
      course_->settings().track.bounds ? course_->outline(block).depth_of(position) < 0.0 : Mask{};
  const Scenery things = course_->near(block, Pose::kActual, {position, position, clearance, who});
  things.for_each_thing([&](const auto& thing) {
    const Mask is_near = who && thing.is_solid() && may_be_within(thing, position, clearance);
    if (any(is_near)) result = result || (is_near && distance_to(thing, position) < clearance);
  });
  return result;
}

}  // namespace flybots
