#include "flybots/gradients/practice.hpp"

#include <list>
#include <numeric>

#include "flybots/gradients/taped_block.hpp"
#include "flybots/networks/block_pilot.hpp"
#include "flybots/networks/lane_learner.hpp"
#include "flybots/support/parallel.hpp"

namespace flybots {
namespace {

/// One window of one block. Other drones are held constant in its slopes, so each seat learns its
/// best answer to the rest.
class Window {
 public:
  Window(Fleet& fleet, std::size_t block, Tape& tape, LaneLearner& policy, const Lesson& lesson)
      : all_(fleet.occupied(block)),
        tape_(tape),
        drones_(fleet, block, tape),
        policy_(policy),
        lesson_(lesson),
        steps_(lesson.steps) {}

  /// A step is `choose`, `move` and `finish`, each for all of a group's blocks before the next.
  void choose(int t) {
    steps_[t].observing = tape_.mark();
    observation_ = drones_.observe();
    if (any(!all_)) {  // lanes to spare hold anything, which must not reach the gradient
      for (Real& value : observation_) value = select(all_, value, Real(0.0));
    }
    drones_.raw_action() = policy_.act(t, observation_.data());
    steps_[t].moving = tape_.mark();
  }

  /// Returns whose practice is over.
  Mask move() {
    drones_.loss() = 0.0;
    return drones_.practise();
  }

  void finish(int t, Mask ended) {
    steps_[t].ended = ended;
    drones_.keep_clear(lesson_);
    total_ += select(all_ && is_finite(drones_.loss()), drones_.loss(), Real(0.0));
    drones_.sense();
  }

  void follow_restart() { drones_.take_from_fleet(); }

  /// Summed over the drones and steps.
  [[nodiscard]] double loss() const { return sum_lanes(std::array<Real, 4>{total_})[0]; }

  void backward(float* gradient) {
    Vec4<Real>& in_action = tape_.slope(drones_.raw_action());
    Real* in_observation = &tape_.slope(observation_[0]);
    for (int t = lesson_.steps; t-- > 0;) {
      limit_slopes(steps_[t].ended);
      tape_.slope(drones_.loss()) = 1.0;
      tape_.rewind(steps_[t].moving);
      const Mask counts = all_ && is_finite(in_action.squaredNorm());
      policy_.pull_back(t, select<Real, 4>(counts, in_action, Vec4<Real>::Zero()), in_observation);
      in_action.setZero();
      tape_.rewind(steps_[t].observing);
    }
    policy_.write_gradient(gradient);
  }

 private:
  struct Step {
    std::size_t observing;  // marks on the tape
    std::size_t moving;
    Mask ended;
  };

  /// Slopes stop at a restart. Elsewhere they are cut to a length, since a few drones' would
  /// otherwise grow without bound and drown the rest.
  void limit_slopes(Mask ended) {
    const State<Real>& in = tape_.slope(drones_.state());
    const Real length2 = in.position.squaredNorm() + in.velocity.squaredNorm() +
                         in.attitude.squaredNorm() + in.body_rates.squaredNorm();
    const Mask stops = ended || !is_finite(length2);
    if (!any(stops || length2 > square(lesson_.slope_limit))) return;
    const Real share = min(lesson_.slope_limit / sqrt(length2), 1.0);
    for (Real& slope : tape_.slopes()) slope = select(stops, Real(0.0), slope * share);
  }

  Mask all_;
  Tape& tape_;
  TapedBlock drones_;
  LaneLearner& policy_;
  const Lesson& lesson_;
  std::vector<Step> steps_;
  std::span<Real> observation_;
  Real total_ = 0.0;
};

/// A world restarts as soon as the practice of any of its drones is over.
void fly_forward(Fleet& fleet, std::size_t group, int steps, std::list<Window>& windows) {
  const std::size_t first = group * fleet.seats();
  const auto restart = [&](Mask who) {
    if (any(who)) {
      fleet.restart(group, who);
      for (Window& window : windows) window.follow_restart();
    }
    // From half of the time limit to all of it, so that drones restart anywhere in a window.
    const double limit = fleet.settings().max_episode_steps;
    return Random<Real>(fleet[first].key, Stream::kPractice).uniform(limit / 2, limit);
  };

  Mask ended{};
  fleet.for_each_seat(
      group, [&](std::size_t block, int /*seat*/) { ended = ended || fleet.ended(block); });
  Real length = restart(ended);
  for (int t = 0; t < steps; ++t) {
    for (Window& window : windows) window.choose(t);
    ended = Mask{};
    for (Window& window : windows) ended = window.move() || ended;
    ended = ended || (fleet.occupied(first) && to_real(fleet[first].steps) >= length);
    fleet.meet(group);
    for (Window& window : windows) window.finish(t, ended);
    if (any(ended)) length = restart(ended);
  }
}

}  // namespace

void Practice::check(const Mlp& shape, const Lesson& lesson, std::size_t threads) const {
  check_split({&shape}, fleet_.size(), fleet_.observation_size());
  if (fleet_.has_sensors()) throw std::invalid_argument("a camera gives no slopes to learn from");
  if (!shape.output_low.empty())
    throw std::invalid_argument("a policy with action bounds of its own cannot practise");
  if (lesson.steps < 1 || fleet_.settings().max_episode_steps < 1)
    throw std::invalid_argument("practice needs a step, and a time limit");
  if (lesson.past_seats < 0 || lesson.past_seats >= fleet_.seats())
    throw std::invalid_argument("practice needs a seat that learns");
  const double per_step = tape_bytes_per_step(fleet_) + LaneLearner::bytes_per_step(shape);
  fleet_.storage().check_room(
      static_cast<double>(threads) * fleet_.seats() * lesson.steps * per_step +
          static_cast<double>(fleet_.blocks() * shape.parameter_count() * sizeof(float)),
      "the windows", "lower n_steps or n_envs");
}

double Practice::fly_window(const Mlp& shape, const float* parameters, const Lesson& lesson,
                            float* gradient) {
  const std::size_t threads = std::min<std::size_t>(threads_, fleet_.groups());
  check(shape, lesson, threads);
  const std::size_t count = shape.parameter_count();
  const int learners = fleet_.seats() - lesson.past_seats;
  fleet_.task().set_lesson(lesson);
  memories_.resize(threads * fleet_.seats());
  std::vector<double> losses(fleet_.groups() * learners);
  gradients_.resize(losses.size() * count);

  std::vector<std::optional<LaneLearner>> pilots(memories_.size());
  parallel_for(fleet_.groups(), 1, threads_, [&](std::size_t group, std::size_t /*end*/) {
    const std::size_t first = static_cast<std::size_t>(thread_index()) * fleet_.seats();
    std::list<Window> windows;  // tapes hold their addresses
    fleet_.for_each_seat(group, [&](std::size_t block, int seat) {
      SeatMemory& memory = memories_[first + seat];
      std::optional<LaneLearner>& own = pilots[first + seat];
      const float* flown = seat < learners ? parameters : lesson.past.parameters;
      windows.emplace_back(fleet_, block, memory.tape,
                           own ? *own : own.emplace(shape, flown, lesson.steps, memory.network),
                           lesson);
    });
    fly_forward(fleet_, group, lesson.steps, windows);
    auto window = windows.begin();
    for (int seat = 0; seat < learners; ++seat, ++window) {
      losses[group * learners + seat] = window->loss();
      window->backward(&gradients_[(group * learners + seat) * count]);
    }
  });

  const double samples =
      static_cast<double>(fleet_.size()) * lesson.steps * learners / fleet_.seats();
  Eigen::Map<Eigen::VectorXf> mean(gradient, static_cast<Eigen::Index>(count));
  mean.setZero();
  for (std::size_t i = 0; i < losses.size(); ++i)
    mean += Eigen::Map<Eigen::VectorXf>(&gradients_[i * count], mean.size());
  mean /= static_cast<float>(samples);
  return std::accumulate(losses.begin(), losses.end(), 0.0) / samples;
}

}  // namespace flybots
