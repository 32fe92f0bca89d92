#include "flybots/rollout/bptt.hpp"

#include <numeric>

#include "flybots/networks/block_pilot.hpp"
#include "flybots/networks/lane_learner.hpp"
#include "flybots/support/parallel.hpp"

namespace flybots {
namespace {

/// One horizon of one group, on a tape.
class ClosedLoop {
 public:
  ClosedLoop(Fleet& fleet, std::size_t group, std::span<LaneLearner> policies,
             const Horizon& horizon, Tape& tape)
      : all_(fleet.occupied(group * fleet.seats())),
        fleet_(fleet),
        group_(group),
        policies_(policies),
        horizon_(horizon),
        tape_(tape),
        moves_(fleet.seats(), Move(0)),
        observations_(moves_.size() * fleet.observation_size(), Real(0.0)),
        ended_(horizon.steps) {
    fleet.watch(group, moves_, tape);
    tape.watch(std::span(observations_));
  }

  /// Returns the cost, summed over the steps and the drones that learn. A world restarts as soon as
  /// any of its drones is done.
  double fly() {
    Mask ended{};
    fleet_.for_each_seat(
        group_, [&](std::size_t block, int /*seat*/) { ended = ended || fleet_.ended(block); });
    // What the tape left, such as a residual, can differ in its last bit from a restored run's.
    if (!any(ended)) fleet_.refresh(group_);
    Real length = restart(ended);
    Real total = 0.0;
    for (int t = 0; t < horizon_.steps; ++t) {
      act(t);
      fleet_.step(group_, moves_, {Scoring::kCost, horizon_.is_exact}, tape_);
      ended = to_real(first().steps) >= length;
      for (const Move& move : moves_)
        ended = ended || !move.score.live || !(move.score.reason == Real(kFlying));
      ended_[t].lanes = ended = ended && all_;
      for (const Move& move : std::span(moves_).first(learners()))
        total += select(all_ && is_finite(move.cost), move.cost, Real(0.0));
      if (any(ended)) length = restart(ended);
    }
    double sum = 0;
    for_each_lane(all_, [&](int lane) { sum += get_lane(total, lane); });
    return sum;
  }

 private:
  struct Ended {
    Mask lanes;
  };

  [[nodiscard]] const Block& first() const { return fleet_[group_ * fleet_.seats()]; }
  [[nodiscard]] int learners() const { return fleet_.seats() - horizon_.past_seats; }
  [[nodiscard]] std::span<Real> observation(int seat) {
    const std::size_t size = fleet_.observation_size();
    return std::span(observations_).subspan(seat * size, size);
  }

  /// Returns how many steps each world's episode is to last: from half of the time limit to all of
  /// it, so that restarts fall anywhere in a horizon. A script's task may need an episode's end,
  /// which half of its episodes reach.
  Real restart(Mask who) {
    if (any(who)) fleet_.restart(group_, who);
    const double limit = fleet_.settings().max_episode_steps;
    const double most = fleet_.layout().task.columns.empty() ? 1.5 * limit : limit;
    return min(Random<Real>(first().key, Stream::kTrainingLength).uniform(limit / 2, most), limit);
  }

  void act(int t) {
    if (t > 0) tape_.on_backward([this, t] { limit_gradients(ended_[t - 1].lanes); });
    fleet_.for_each_seat(group_, [&](std::size_t block, int seat) {
      const std::span<Real> seen = observation(seat);
      fleet_.observe(block, seen.data(), tape_);
      if (any(!all_)) {  // lanes to spare hold anything, which must not reach the gradient
        for (Real& value : seen) value = select(all_, value, Real(0.0));
      }
      moves_[seat].action = policies_[seat].act(t, seen.data());
    });
    tape_.on_backward([this, t] {
      for (int seat = 0; seat < fleet_.seats(); ++seat) {
        Vec4<Real>& in_action = tape_.gradient(moves_[seat].action);
        const Mask counts = all_ && is_finite(in_action.squaredNorm());
        if (seat < learners()) {
          policies_[seat].pull_back(t, select<Real, 4>(counts, in_action, Vec4<Real>::Zero()),
                                    &tape_.gradient(observation(seat)[0]));
        }
        in_action.setZero();
      }
    });
  }

  /// Gradients stop at a restart. Elsewhere their norm is clipped, since a few drones' would
  /// otherwise grow without bound and drown the rest.
  void limit_gradients(Mask ended) {
    const double limit = horizon_.gradient_limit;
    fleet_.for_each_seat(group_, [&](std::size_t block, int seat) {
      const State<Real>& in = tape_.gradient(fleet_[block].state);
      const Real norm2 = in.position.squaredNorm() + in.velocity.squaredNorm() +
                         in.attitude.squaredNorm() + in.body_rates.squaredNorm();
      const Mask stops = ended || !is_finite(norm2);
      if (!any(stops || norm2 > square(limit))) return;
      const Real share = min(limit / sqrt(norm2), 1.0);
      tape_.for_each_gradient([&](std::span<Real> of_group) {
        const std::size_t size = of_group.size() / moves_.size();
        for (Real& value : of_group.subspan(seat * size, size))
          value = select(stops, Real(0.0), value * share);
      });
    });
  }

  Mask all_;
  Fleet& fleet_;
  std::size_t group_;
  std::span<LaneLearner> policies_;  // one for each seat
  const Horizon& horizon_;
  Tape& tape_;
  std::vector<Move> moves_;
  std::vector<Real> observations_;
  std::vector<Ended> ended_;  // in each step
};

}  // namespace

void Bptt::check(const Mlp& shape, const Horizon& horizon, std::size_t threads) const {
  check_split({&shape}, fleet_.size(), fleet_.observation_size());
  if (fleet_.has_sensors()) throw std::invalid_argument("a camera's image has no gradient");
  if (!shape.output_low.empty())
    throw std::invalid_argument("bptt cannot train a policy with action bounds of its own");
  if (horizon.steps < 1 || fleet_.settings().max_episode_steps < 1)
    throw std::invalid_argument("bptt needs a step, and a time limit");
  if (horizon.past_seats < 0 || horizon.past_seats >= fleet_.seats())
    throw std::invalid_argument("bptt needs a seat that learns");
  const double per_step =
      fleet_.tape_bytes_per_step() + fleet_.seats() * LaneLearner::bytes_per_step(shape);
  fleet_.storage().check_memory(
      static_cast<double>(threads) * horizon.steps * per_step +
          static_cast<double>(fleet_.blocks() * shape.parameter_count() * sizeof(float)),
      "the tapes", "lower n_steps or n_envs");
}

double Bptt::policy_gradient(const Mlp& shape, const float* parameters, const Horizon& horizon,
                             float* gradient) {
  const std::size_t threads = std::min<std::size_t>(threads_, fleet_.groups());
  check(shape, horizon, threads);
  fleet_.set_cost(horizon.cost);
  const std::size_t count = shape.parameter_count();
  const int learners = fleet_.seats() - horizon.past_seats;
  memories_.resize(threads);
  std::vector<double> costs(fleet_.groups());
  gradients_.resize(fleet_.groups() * learners * count);

  std::vector<std::vector<LaneLearner>> policies(threads);
  parallel_for(fleet_.groups(), 1, threads_, [&](std::size_t group, std::size_t /*end*/) {
    Memory& memory = memories_[thread_index()];
    std::vector<LaneLearner>& own = policies[thread_index()];
    for (int seat = static_cast<int>(own.size()); seat < fleet_.seats(); ++seat) {
      own.emplace_back(shape, seat < learners ? parameters : horizon.past, horizon.steps,
                       memory.networks[seat]);
    }
    ClosedLoop flight(fleet_, group, own, horizon, memory.tape);
    costs[group] = flight.fly();
    memory.tape.backward();
    for (int seat = 0; seat < learners; ++seat)
      own[seat].write_gradient(&gradients_[(group * learners + seat) * count]);
  });

  const double samples =
      static_cast<double>(fleet_.size()) * horizon.steps * learners / fleet_.seats();
  Eigen::Map<Eigen::VectorXf> mean(gradient, static_cast<Eigen::Index>(count));
  mean.setZero();
  for (std::size_t first = 0; first < gradients_.size(); first += count)
    mean += Eigen::Map<Eigen::VectorXf>(&gradients_[first], mean.size());
  mean /= static_cast<float>(samples);
  return std::accumulate(costs.begin(), costs.end(), 0.0) / samples;
}

}  // namespace flybots
