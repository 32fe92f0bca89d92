// What a task from outside does to the drones: its script, its force and its conditions.
#include "flybots/engine/fleet.hpp"

namespace flybots {
namespace {

/// The direction in which the distance to the scenery grows.
Vec3<Real> normal_at(const Scenery& scenery, const Vec3<Real>& point) {
  Vec3<Real> normal;
  for (int axis = 0; axis < 3; ++axis) {
    const Vec3<Real> step = Vec3<Real>::Unit(axis) * Real(kIsLane<Real> ? 1e-3 : 1e-5);
    normal[axis] = scenery.distance(point + step) - scenery.distance(point - step);
  }
  return normal / max(normal.norm(), 1e-9);
}

}  // namespace

template <class Run>
void Fleet::fill_inputs(Part part, std::size_t block, Run& run) {
  using enum Programs::Section;
  const Programs& own = *programs_;
  const auto put = [&](Programs::Section section, const auto& row, int first = 0) {
    std::ranges::copy(row, own.at(section, block) + first);
  };
  const State<Real>& state = blocks_[block].state;
  if (own.reads_any(part, kEstimate)) {
    const auto take = [&](const State<Real>& believed) {
      run.copy(believed, *reinterpret_cast<State<Real>*>(own.at(kEstimate, block)));
    };
    dropouts_ ? take(dropouts_[block]) : believe(block, run, take);
  }
  if (own.reads_any(part, kTime)) *own.at(kTime, block) = time(block);
  if (own.reads_any(part, kGoal)) {
    const Goal<Real> goal = task_->goal(block, time(block)).value_or(Goal<Real>{});
    put(kGoal, std::array{goal.position.x(), goal.position.y(), goal.position.z(), goal.heading});
  }
  if (own.reads_any(part, kImu)) {
    const Imu reading = imu(block);
    put(kImu, in_a_row(reading.gyro, reading.accelerometer));
  }
  if (own.reads_any(part, kFrame)) observe_task(block, own.at(kFrame, block), run);
  if (!own.reads_any(part, kClearance) && !own.reads_any(part, kRanges)) return;

  const Scenery things = scenery(block);
  if (own.reads(part, kClearance, 0, 1))
    *own.at(kClearance, block) = things.distance(state.position);
  if (own.reads(part, kClearance, 1, 3)) put(kClearance, normal_at(things, state.position), 1);
  for (int first = 0; first < own.size(kRanges); first += 4) {
    if (!own.reads(part, kRanges, first, 4)) continue;
    const auto [x, y, z, far] = own.script().rays.at(first / 4);
    const Vec3<Real> way = state.attitude * Vec3<Real>(x, y, z);
    const Real range = own.at(kRanges, block)[first] = things.raycast(state.position, way, far);
    if (!own.reads(part, kRanges, first + 1, 3)) continue;
    const Real before = range - (kIsLane<Real> ? 1e-2 : 1e-4);
    put(kRanges, normal_at(things, state.position + way * before), first + 1);
  }
}

template <class Run, class Who>
void Fleet::run_program(Part part, std::size_t group, Run& run, const Who& who_of) {
  constexpr std::array kMethods{"spawn", "reward", "reward", "force", "observe"};
  std::array<Mask, kMaxSeats> who{};
  for_each_seat(group, [&](std::size_t block, int seat) {
    fill_inputs(part, block, run);
    who[seat] = who_of(block, seat);
  });
  if (any(programs_->run(part, group, who, tape_of(run))) && !Run::kIsTaped) {
    throw std::invalid_argument(text(programs_->script().name, ".",
                                     kMethods[static_cast<int>(part)],
                                     " returned a value that is not finite"));
  }
}

template <class Run>
[[gnu::noinline]] void Fleet::run_script(Part part, std::size_t group, Run& run) {
  if (!programs_->has(part)) return;
  run_program(part, group, run, [&](std::size_t block, int /*seat*/) {
    return occupied(block) && (Run::kIsTaped ? !Mask{} : blocks_[block].flying());
  });
}

/// A score's results are the reason for an ending or kFlying, who is doing well, and the reward's
/// terms. A cost's are that reason, the barriers before its failures, and the rest of the cost.
template <class Run>
[[gnu::noinline]] void Fleet::score_script(std::size_t group, std::span<Move> moves,
                                           Scoring scoring, Run& run) {
  const Part part = scoring == Scoring::kCost ? Part::kCost : Part::kScore;
  if (scoring == Scoring::kNone || !programs_->has(part)) return;
  for_each_seat(group, [&](std::size_t block, int seat) {
    if (part == Part::kCost) return;  // `score` has written those that have a gradient
    std::copy_n(moves[seat].score.columns.begin(), layout_.task.columns.size(),
                programs_->at(Programs::kColumns, block));
  });
  run_program(part, group, run,
              [&](std::size_t /*block*/, int seat) { return moves[seat].score.live; });
  for_each_seat(group, [&](std::size_t block, int seat) {
    Move& move = moves[seat];
    const Real* results = programs_->at(Programs::kResults, block);
    move.score.reason = select(move.score.reason == Real(kFlying), results[0], move.score.reason);
    if (part == Part::kCost) {
      const CostWriter cost{1.0, move.cost, tape_of(run)};
      const auto* terms = reinterpret_cast<const std::array<Real, 1>*>(results);
      cost.times(endings_weight_).add(stage<given_cost<Real>>, terms[1]);
      return cost.add(stage<given_cost<Real>>, terms[2]);
    }
    if (extension_.judges_success) move.score.doing_well = !(results[1] == 0.0);
    if (!extension_.reward_terms) return;
    std::copy_n(results + 2, extension_.reward_terms->size(), move.score.columns.begin());
    keep_measures(programs_->at(Programs::kColumns, block), move.score);
  });
}

void Fleet::keep_measures(const Real* task_columns, Score& score) const {
  Real* next =
      score.columns.data() + (extension_.reward_terms ? extension_.reward_terms->size() : 0);
  for (const Column& column : layout_.task.columns) {
    if (column.kind != Column::Kind::kReward) *next++ = *task_columns;
    ++task_columns;
  }
}

[[gnu::noinline]] void Fleet::spawn_script(std::size_t group, Mask who) {
  if (!programs_ || !programs_->has(Part::kSpawn)) {
    return for_each_seat(group, [&](std::size_t block, int /*seat*/) { impose(block, Mask{}); });
  }
  const auto start_of = [&](std::size_t block) -> State<Real>& {
    return *reinterpret_cast<State<Real>*>(programs_->at(Programs::kStart, block));
  };
  const bool sets_state = programs_->size(Programs::kStart) > 0;
  for_each_seat(group, [&](std::size_t block, int /*seat*/) {
    Random<Real> random(blocks_[block].key, Stream::kUser);
    std::generate_n(programs_->at(Programs::kDraws, block), programs_->size(Programs::kDraws),
                    [&] { return random.uniform(0.0, 1.0); });
    if (!sets_state) return;
    start_of(block) = blocks_[block].state;
    start_of(block).rotor_speeds = four_of<Real>(-1.0);  // unless it sets them, they suit its mass
  });
  run_program(Part::kSpawn, group, kDirect,
              [&](std::size_t /*block*/, int /*seat*/) { return who; });
  for_each_seat(group, [&](std::size_t block, int /*seat*/) {
    impose(block, who);
    if (programs_->script().sets_goal) {
      const Real* goal = programs_->at(Programs::kGoal, block);
      task_->set_goal(block, who, {.position = Vec3<Real>(goal), .heading = goal[3]});
    }
    if (!sets_state) return;
    State<Real>& start = start_of(block);
    start.rotor_speeds =
        select(start.rotor_speeds[0] < 0.0, blocks_[block].state.rotor_speeds, start.rotor_speeds);
    set_state(block, who, start);
  });
}

Fleet::Drawn Fleet::drawn(std::size_t block) const {
  const EpisodeKey<Real>& key = blocks_[block].key;
  Drawn result{{airframes_.variation(key), extras_.factors(key)},
               controllers_.draw_gain(key),
               extras_.draw_imbalance(key)};
  for (const int i : extension_.conditions) {
    if (i < kFirstWindCondition) reinterpret_cast<Real*>(&result)[i] = imposed_.row(block)[i];
  }
  return result;
}

void Fleet::impose(std::size_t block, Mask starting) {
  static_assert(count_in<Drawn, Real>() == kFirstWindCondition);
  if (!imposed_) return;
  const Drawn own = drawn(block);
  airframes_.set(block, own.factors.usual);
  extras_.set(block, own.factors.usual, own.factors.extra, own.imbalance);
  controllers_.set_gain(block, own.controller_gain);
  const Real* given = imposed_.row(block);
  if (settings_.imposes(kFirstWindCondition, 3))
    wind_.set_steady(block, Vec3<Real>(given + kFirstWindCondition));
  if (settings_.imposes(kDelayCondition, 1)) filter_.set_delay(block, given[kDelayCondition]);
  Vec4<Real>& speeds = blocks_[block].state.rotor_speeds;
  speeds = select(starting && !(speeds[0] == 0.0), hover_speeds(block), speeds);
  extras_.restart_battery(block, starting, speeds);
}

template void Fleet::run_script(Part, std::size_t, const Direct&);
template void Fleet::run_script(Part, std::size_t, Tape&);
template void Fleet::score_script(std::size_t, std::span<Move>, Scoring, const Direct&);
template void Fleet::score_script(std::size_t, std::span<Move>, Scoring, Tape&);

}  // namespace flybots
