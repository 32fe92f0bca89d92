#include "flybots/rollout/episodes.hpp"

#include <stdexcept>

#include "flybots/networks/block_pilot.hpp"
#include "flybots/simd/rows.hpp"
#include "flybots/support/parallel.hpp"
#include "flybots/support/text.hpp"

namespace flybots {
namespace {

void prepare(Fleet& fleet, const Policies& policies) {
  if (policies.shape == nullptr) return fleet.prepare_to_pursue();
  check_split(policies, fleet.size(), fleet.observation_size());
  if (policies.by_seat && policies.count != static_cast<std::size_t>(fleet.seats())) {
    throw std::invalid_argument(text(fleet.seats(), " seats need as many policies"));
  }
}

/// One for each seat; none for the cascaded controller.
std::vector<BlockPilot> make_pilots(const Fleet& fleet, std::size_t group,
                                    const Policies& policies) {
  std::vector<BlockPilot> pilots;
  if (policies.shape == nullptr) return pilots;
  pilots.reserve(fleet.seats());
  fleet.for_each_seat(group, [&](std::size_t block, int /*seat*/) {
    pilots.emplace_back(policies, fleet.size(), fleet.rows(block));
  });
  return pilots;
}

/// How many steps make about a tenth of a second's work, after which to poll.
int steps_per_poll(const Fleet& fleet, const Policies& policies) {
  const double cost = 200.0 * fleet.settings().physics_steps + 1000 +
                      static_cast<double>(policies.shape ? policies.shape->parameter_count() : 0);
  return static_cast<int>(std::clamp(1e9 / (cost * static_cast<double>(fleet.blocks())), 1.0, 2e3));
}

/// Sums the reward terms of some steps in lanes. Sums over more steps are kept in doubles.
class RewardSums {
 public:
  explicit RewardSums(const Layout& layout)
      : columns_(layout.columns), sums_(columns_.size(), Real(0.0)) {}

  void add(const Score& score) {
    for (std::size_t i = 0; i < columns_.size(); ++i) sums_[i] += score.columns[i];
  }

  /// Adds them to a row for each drone, and starts again.
  void flush(Rows at, double* rows) {
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      if (columns_[i].kind != Column::Kind::kReward) continue;
      for (int lane = 0; lane < at.count; ++lane) {
        rows[at.of(lane) * columns_.size() + i] += get_lane(sums_[i], lane);
      }
    }
    std::ranges::fill(sums_, Real(0.0));
  }

 private:
  const std::vector<Column>& columns_;
  std::vector<Real> sums_;
};

/// One group's part of `fly_episodes`. It lasts between polls, so that where they fall, which
/// depends on the batch's size, changes no sum.
class GroupEpisodes {
 public:
  GroupEpisodes(Fleet& fleet, std::size_t group)
      : fleet_(fleet), group_(group), sums_(fleet.seats(), RewardSums(fleet.layout())) {}

  [[nodiscard]] bool is_over() const {
    return bits(fleet_.over(group_)) == bits(fleet_.occupied(group_ * fleet_.seats()));
  }
  [[nodiscard]] const std::vector<Event>& events() const { return events_; }

  /// With the cascaded controller if there are no pilots.
  void act(std::span<BlockPilot> pilots, Real* observation, std::span<Move> moves) {
    fleet_.for_each_seat(group_, [&](std::size_t block, int seat) {
      if (pilots.empty()) {
        moves[seat].action = fleet_.cascaded_action(block);
        return;
      }
      fleet_.observe(block, observation);
      moves[seat].action = pilots[seat].act(observation);
    });
  }

  void note_step(std::span<const Move> moves, Episodes& result) {
    const bool flushes = ++steps_ % kStepsPerFlush == 0 || is_over();
    fleet_.for_each_seat(group_, [&](std::size_t block, int seat) {
      const Move& move = moves[seat];
      sums_[seat].add(move.score);
      note_events(block, move);
      for_each_lane(move.began && !fleet_[block].flying(),
                    [&](int lane) { note_ending(block, lane, move.score, result); });
      if (flushes) sums_[seat].flush(fleet_.rows(block), result.columns.data());
    });
  }

 private:
  static constexpr int kStepsPerFlush = 256;

  void note_events(std::size_t block, const Move& move) {
    const std::vector<Column>& columns = fleet_.layout().columns;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (columns[i].kind != Column::Kind::kEvent) continue;
      const Real& values = move.score.columns[i];
      for_each_lane(move.began && !(values == 0.0), [&](int lane) {
        events_.push_back(
            {fleet_.rows(block).of(lane), static_cast<int>(i), get_lane(values, lane)});
      });
    }
  }

  void note_ending(std::size_t block, int lane, const Score& score, Episodes& result) const {
    const std::size_t drone = fleet_.rows(block).of(lane);
    const std::vector<Column>& columns = fleet_.layout().columns;
    result.lengths[drone] = static_cast<std::int32_t>(get_lane(fleet_[block].steps, lane));
    result.reasons[drone] = static_cast<std::uint8_t>(get_lane(score.reason, lane));
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (columns[i].kind == Column::Kind::kReward) continue;
      result.columns[drone * columns.size() + i] = get_lane(score.columns[i], lane);
    }
  }

  Fleet& fleet_;
  std::size_t group_;
  std::vector<RewardSums> sums_;
  int steps_ = 0;
  std::vector<Event> events_;
};

/// Flies groups `begin` to `end`, which have the same policies. Neighbours step at once.
void go_on(Fleet& fleet, std::span<GroupEpisodes> flights, std::size_t begin, std::size_t end,
           const Policies& policies, int steps, Episodes& result) {
  const auto is_over = std::mem_fn(&GroupEpisodes::is_over);
  if (std::ranges::all_of(flights.subspan(begin, end - begin), is_over)) return;
  std::vector<BlockPilot> pilots = make_pilots(fleet, begin, policies);
  Scratch scratch(fleet.layout(), fleet.seats());
  const auto moves_of = [&](std::size_t group, std::size_t count = 1) {
    return std::span(scratch.run_of_moves)
        .subspan((group - begin) * fleet.seats(), count * fleet.seats());
  };
  for (bool has_flown = true; has_flown && steps > 0; --steps) {
    has_flown = false;
    for (std::size_t first = begin, last = begin; first < end; first = ++last) {
      for (; last < end && !flights[last].is_over(); ++last)
        flights[last].act(pilots, scratch.observation(), moves_of(last));
      if (last == first) continue;
      has_flown = true;
      fleet.step(first, moves_of(first, last - first));
      for (std::size_t group = first; group < last; ++group)
        flights[group].note_step(moves_of(group), result);
    }
  }
}

/// Writes what a block observes, for `who`, to that step's rows. It stays in `columns`.
void record_sight(const Fleet& fleet, std::size_t block, Mask who, Real* columns, int step,
                  float* observations, float* privileged) {
  const Rows at = fleet.rows(block).after(step * fleet.size());
  const auto store = [&](int size, float* rows) { store_some_rows(who, columns, size, at, rows); };
  if (privileged != nullptr) {
    fleet.observe_privileged(block, columns);
    store(size_of(fleet.layout().privileged), privileged);
  }
  fleet.observe(block, columns);
  store(fleet.observation_size(), observations);
}

void collect_group(Fleet& fleet, std::size_t group, const Policies& policies,
                   const Vec4<Real>& noise_std, int first_step, int last_step,
                   const Experience& out) {
  std::vector<BlockPilot> pilots = make_pilots(fleet, group, policies);
  std::vector<RewardSums> sums(fleet.seats(), RewardSums(fleet.layout()));
  Scratch scratch(fleet.layout(), fleet.seats());
  const auto begin_step = [&](int step) {
    if (const Mask over = fleet.over(group); any(over)) fleet.restart(group, over);
    fleet.for_each_seat(group, [&](std::size_t block, int seat) {
      record_sight(fleet, block, fleet.occupied(block), scratch.observation(seat), step,
                   out.observations, out.privileged);
    });
  };

  begin_step(first_step);
  for (int step = first_step; step < last_step; ++step) {
    fleet.for_each_seat(group, [&](std::size_t block, int seat) {
      const Rows at = fleet.rows(block).after(step * fleet.size());
      const Vec4<Real> noise =
          Random<Real>(fleet[block].key, Stream::kExploration, fleet[block].steps * 2U).normal4();
      Vec4<Real>& action = scratch.moves[seat].action;
      action = pilots[seat].act(scratch.observation(seat)) + noise.cwiseProduct(noise_std);
      store_rows(noise.data(), kActionSize, at, out.noise);
      store_rows(action.data(), kActionSize, at, out.actions);
    });
    fleet.step(group, scratch.moves);
    fleet.for_each_seat(group, [&](std::size_t block, int seat) {
      const Rows at = fleet.rows(block).after(step * fleet.size());
      const Move& move = scratch.moves[seat];
      store_column(move.reward, at, out.rewards);
      store_column(move.score.reason, at, out.reasons);
      sums[seat].add(move.score);
      if (const Mask cut = fleet.ended(block) && fleet.truncates(move.score.reason); any(cut)) {
        record_sight(fleet, block, cut, scratch.observation(seat), step, out.final_observations,
                     out.final_privileged);
      }
    });
    begin_step(step + 1);
  }
  fleet.for_each_seat(group, [&](std::size_t block, int seat) {
    sums[seat].flush(fleet.rows(block), out.reward_terms);
  });
}

}  // namespace

Episodes fly_episodes(Fleet& fleet, int threads, const Policies& policies, const Poll& poll) {
  prepare(fleet, policies);
  Episodes result{std::vector<std::int32_t>(fleet.size()),
                  std::vector<std::uint8_t>(fleet.size()),
                  std::vector<double>(fleet.size() * fleet.layout().columns.size()),
                  {}};
  std::vector<GroupEpisodes> flights;
  flights.reserve(fleet.groups());
  for (std::size_t group = 0; group < fleet.groups(); ++group) flights.emplace_back(fleet, group);

  const int steps = steps_per_poll(fleet, policies);
  const bool are_shared = policies.count <= 1 || policies.by_seat;
  const std::size_t at_once = are_shared ? fleet.groups_at_once(threads) : 1;
  while (!std::all_of(flights.begin(), flights.end(), std::mem_fn(&GroupEpisodes::is_over))) {
    poll();
    parallel_for(flights.size(), at_once, threads, [&](std::size_t begin, std::size_t end) {
      go_on(fleet, flights, begin, end, policies, steps, result);
    });
  }
  for (const GroupEpisodes& flight : flights) {
    result.events.insert(result.events.end(), flight.events().begin(), flight.events().end());
  }
  return result;
}

void collect_experience(Fleet& fleet, int threads, const Policies& policies,
                        const std::array<float, kActionSize>& noise_std, int steps,
                        const Experience& experience, const Poll& poll) {
  if (policies.shape == nullptr)
    throw std::invalid_argument("experience is collected by a network");
  prepare(fleet, policies);
  std::fill_n(experience.reward_terms, fleet.size() * fleet.layout().columns.size(), 0.0);
  const Vec4<Real> spread = Eigen::Vector4f(noise_std.data()).cast<double>().cast<Real>();
  const int stride = steps_per_poll(fleet, policies);
  for (int first = 0; first < steps; first += stride) {
    if (first > 0) poll();
    parallel_for(fleet.groups(), 1, threads, [&](std::size_t group, std::size_t /*end*/) {
      collect_group(fleet, group, policies, spread, first, std::min(first + stride, steps),
                    experience);
    });
  }
}

}  // namespace flybots
