#include "flybots/engine/rollouts.hpp"

#include <optional>
#include <stdexcept>

#include "flybots/lanes/rows.hpp"
#include "flybots/networks/block_pilot.hpp"
#include "flybots/support/parallel.hpp"
#include "flybots/support/text.hpp"

namespace flybots {
namespace {

void prepare(Fleet& fleet, const Policies& policies) {
  if (policies.shape == nullptr) return fleet.prepare_to_pursue();
  check_split(policies, fleet.size(), fleet.observation_size());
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
  void flush(int drones, double* rows) {
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      if (columns_[i].kind != Column::Kind::kReward) continue;
      for (int lane = 0; lane < drones; ++lane) {
        rows[lane * columns_.size() + i] += get_lane(sums_[i], lane);
      }
    }
    std::ranges::fill(sums_, Real(0.0));
  }

 private:
  const std::vector<Column>& columns_;
  std::vector<Real> sums_;
};

/// One block's part of `fly_episodes`. It lasts between polls, so that where they fall, which
/// depends on the batch's size, changes no sum.
class BlockEpisodes {
 public:
  BlockEpisodes(Fleet& fleet, std::size_t block)
      : fleet_(fleet), block_(block), sums_(fleet.layout()) {}

  [[nodiscard]] bool is_over() const { return !any(fleet_[block_].flying()); }
  [[nodiscard]] const std::vector<Event>& events() const { return events_; }

  void go_on(const Policies& policies, int steps, Episodes& result) {
    std::optional<BlockPilot> pilot;
    if (policies.shape != nullptr) pilot.emplace(policies, fleet_.size(), block_);
    const std::size_t width = fleet_.layout().columns.size();
    double* rows = result.columns.data() + block_ * kWidth * width;
    Scratch scratch(fleet_.layout());
    Real* observation = scratch.observation.data();
    Score& score = scratch.score;
    for (int step = 0; step < steps && !is_over(); ++step) {
      const Mask flying = fleet_[block_].flying();
      fleet_.observe(block_, observation);
      fleet_.step(block_, pilot ? pilot->act(observation) : fleet_.cascaded_action(block_), score);
      sums_.add(score);
      note_events(score, flying);
      for_each_lane(flying && !fleet_[block_].flying(),
                    [&](int lane) { note_ending(score, lane, result); });
      if (++steps_ % kStepsPerFlush == 0 || is_over()) sums_.flush(fleet_.drones_in(block_), rows);
    }
  }

 private:
  static constexpr int kStepsPerFlush = 256;

  void note_events(const Score& score, Mask flying) {
    const std::vector<Column>& columns = fleet_.layout().columns;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (columns[i].kind != Column::Kind::kEvent) continue;
      for_each_lane(flying && !(score.columns[i] == 0.0), [&](int lane) {
        events_.push_back(
            {block_ * kWidth + lane, static_cast<int>(i), get_lane(score.columns[i], lane)});
      });
    }
  }

  void note_ending(const Score& score, int lane, Episodes& result) const {
    const std::size_t drone = block_ * kWidth + lane;
    const std::vector<Column>& columns = fleet_.layout().columns;
    result.lengths[drone] = static_cast<std::int32_t>(get_lane(fleet_[block_].steps, lane));
    result.reasons[drone] = static_cast<std::uint8_t>(get_lane(score.reason, lane));
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (columns[i].kind == Column::Kind::kReward) continue;
      result.columns[drone * columns.size() + i] = get_lane(score.columns[i], lane);
    }
  }

  Fleet& fleet_;
  std::size_t block_;
  RewardSums sums_;
  int steps_ = 0;
  std::vector<Event> events_;
};

/// Writes what a block observes, for `who`, to the rows from `row` on. It stays in the scratch.
void record_sight(const Fleet& fleet, std::size_t block, Mask who, Scratch& scratch,
                  std::size_t row, float* observations, float* hidden) {
  Real* columns = scratch.observation.data();
  const auto store = [&](int size, float* rows) {
    if (bits(who) == bits(fleet.occupied(block)))
      return store_rows(columns, size, fleet.drones_in(block), rows + row * size);
    for_each_lane(who,
                  [&](int lane) { store_row(columns, size, lane, rows + (row + lane) * size); });
  };
  if (hidden != nullptr) {
    fleet.observe_hidden(block, columns);
    store(size_of(fleet.layout().hidden), hidden);
  }
  fleet.observe(block, columns);
  store(fleet.observation_size(), observations);
}

void collect_block(Fleet& fleet, std::size_t block, const Policies& policies,
                   const Vec4<Real>& deviation, int first_step, int last_step,
                   const Experience& out) {
  const int drones = fleet.drones_in(block);
  const Mask all = fleet.occupied(block);
  BlockPilot pilot(policies, fleet.size(), block);
  RewardSums sums(fleet.layout());
  Scratch scratch(fleet.layout());
  Score& score = scratch.score;
  if (any(fleet.ended(block))) fleet.restart(block, fleet.ended(block));

  std::size_t row = first_step * fleet.size() + block * kWidth;
  record_sight(fleet, block, all, scratch, row, out.observations, out.hidden);
  for (int step = first_step; step < last_step; ++step, row += fleet.size()) {
    const Vec4<Real> noise =
        Random<Real>(fleet[block].key, Stream::kExploration, fleet[block].steps * 2U).normal4();
    const Vec4<Real> action = pilot.act(scratch.observation.data()) + noise.cwiseProduct(deviation);
    store_rows(noise.data(), kActionSize, drones, out.noise + row * kActionSize);
    store_rows(action.data(), kActionSize, drones, out.actions + row * kActionSize);
    store_column(fleet.step(block, action, score), drones, out.rewards + row);
    store_column(score.reason, drones, out.reasons + row);
    sums.add(score);

    if (const Mask ended = fleet.ended(block); any(ended)) {
      if (const Mask truncated = ended && fleet.truncates(score.reason); any(truncated)) {
        record_sight(fleet, block, truncated, scratch, row, out.final_observations,
                     out.final_hidden);
      }
      fleet.restart(block, ended);
    }
    record_sight(fleet, block, all, scratch, row + fleet.size(), out.observations, out.hidden);
  }
  sums.flush(drones, out.reward_terms + block * kWidth * fleet.layout().columns.size());
}

}  // namespace

Episodes fly_episodes(Fleet& fleet, int threads, const Policies& policies, const Poll& poll) {
  prepare(fleet, policies);
  Episodes result{std::vector<std::int32_t>(fleet.size()),
                  std::vector<std::uint8_t>(fleet.size()),
                  std::vector<double>(fleet.size() * fleet.layout().columns.size()),
                  {}};
  std::vector<BlockEpisodes> flights;
  flights.reserve(fleet.blocks());
  for (std::size_t block = 0; block < fleet.blocks(); ++block) flights.emplace_back(fleet, block);

  const int steps = steps_per_poll(fleet, policies);
  while (!std::all_of(flights.begin(), flights.end(), std::mem_fn(&BlockEpisodes::is_over))) {
    poll();
    parallel_for(flights.size(), 1, threads, [&](std::size_t block, std::size_t /*end*/) {
      if (!flights[block].is_over()) flights[block].go_on(policies, steps, result);
    });
  }
  for (const BlockEpisodes& flight : flights) {
    result.events.insert(result.events.end(), flight.events().begin(), flight.events().end());
  }
  return result;
}

void collect_experience(Fleet& fleet, int threads, const Policies& policies,
                        const std::array<float, kActionSize>& deviation, int steps,
                        const Experience& experience, const Poll& poll) {
  if (policies.shape == nullptr)
    throw std::invalid_argument("experience is collected by a network");
  prepare(fleet, policies);
  std::fill_n(experience.reward_terms, fleet.size() * fleet.layout().columns.size(), 0.0);
  const Vec4<Real> spread = Eigen::Vector4f(deviation.data()).cast<double>().cast<Real>();
  const int stride = steps_per_poll(fleet, policies);
  for (int first = 0; first < steps; first += stride) {
    if (first > 0) poll();
    parallel_for(fleet.blocks(), 1, threads, [&](std::size_t block, std::size_t /*end*/) {
      collect_block(fleet, block, policies, spread, first, std::min(first + stride, steps),
                    experience);
    });
  }
}

}  // namespace flybots
