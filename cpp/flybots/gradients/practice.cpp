#include "flybots/gradients/practice.hpp"

#include <numeric>

#include "flybots/gradients/taped_block.hpp"
#include "flybots/networks/block_pilot.hpp"
#include "flybots/networks/lane_learner.hpp"
#include "flybots/support/parallel.hpp"

namespace flybots {
namespace {

/// One window of one block.
class Window {
 public:
  Window(Fleet& fleet, std::size_t block, Tape& tape, LaneLearner& policy, const Lesson& lesson)
      : fleet_(fleet),
        block_(block),
        tape_(tape),
        drones_(fleet, block, tape),
        policy_(policy),
        lesson_(lesson),
        steps_(lesson.steps) {}

  /// Returns the loss, summed over the drones and steps.
  double forward() {
    const Mask all = fleet_.occupied(block_);
    if (any(fleet_.ended(block_))) drones_.restart(fleet_.ended(block_));
    Real length = draw_length();
    Real total = 0.0;
    for (int t = 0; t < lesson_.steps; ++t) {
      Step& step = steps_[t];
      step.observing = tape_.mark();
      observation_ = drones_.observe();
      if (any(!all)) {  // lanes to spare hold anything, which must not reach the gradient
        for (Real& value : observation_) value = select(all, value, Real(0.0));
      }
      drones_.raw_action() = policy_.act(t, observation_.data());
      step.moving = tape_.mark();
      drones_.loss() = 0.0;
      step.ended = drones_.practise() || (all && to_real(fleet_[block_].steps) >= length);
      total += select(all && is_finite(drones_.loss()), drones_.loss(), Real(0.0));
      drones_.sense();
      if (any(step.ended)) {
        drones_.restart(step.ended);
        length = draw_length();
      }
    }
    return sum_lanes(std::array<Real, 4>{total})[0];
  }

  void backward() {
    Vec4<Real>& in_action = tape_.slope(drones_.raw_action());
    Real* in_observation = &tape_.slope(observation_[0]);
    for (int t = lesson_.steps; t-- > 0;) {
      limit_slopes(steps_[t].ended);
      tape_.slope(drones_.loss()) = 1.0;
      tape_.rewind(steps_[t].moving);
      const Mask counts = fleet_.occupied(block_) && is_finite(in_action.squaredNorm());
      policy_.pull_back(t, select<Real, 4>(counts, in_action, Vec4<Real>::Zero()), in_observation);
      in_action.setZero();
      tape_.rewind(steps_[t].observing);
    }
  }

 private:
  struct Step {
    std::size_t observing;  // marks on the tape
    std::size_t moving;
    Mask ended;
  };

  /// From half of the time limit to all of it, so that drones restart anywhere in a window.
  [[nodiscard]] Real draw_length() const {
    const double limit = fleet_.settings().max_episode_steps;
    return Random<Real>(fleet_[block_].key, Stream::kPractice).uniform(limit / 2, limit);
  }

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

  Fleet& fleet_;
  std::size_t block_;
  Tape& tape_;
  TapedBlock drones_;
  LaneLearner& policy_;
  const Lesson& lesson_;
  std::vector<Step> steps_;
  std::span<Real> observation_;
};

}  // namespace

double Practice::fly_window(const Mlp& shape, const float* parameters, const Lesson& lesson,
                            float* gradient) {
  check_split({&shape, parameters, 1}, fleet_.size(), fleet_.observation_size());
  if (!shape.output_low.empty())
    throw std::invalid_argument("a policy with action bounds of its own cannot practise");
  if (lesson.steps < 1 || fleet_.settings().max_episode_steps < 1)
    throw std::invalid_argument("practice needs a step, and a time limit");
  const std::size_t count = shape.parameter_count();
  const std::size_t blocks = fleet_.blocks();
  const std::size_t threads = std::min<std::size_t>(threads_, blocks);
  const double per_step = tape_bytes_per_step(fleet_) + LaneLearner::bytes_per_step(shape);
  fleet_.storage().check_room(static_cast<double>(threads) * lesson.steps * per_step +
                                  static_cast<double>(blocks * count * sizeof(float)),
                              "the windows", "lower n_steps or n_envs");
  fleet_.task().set_lesson(lesson);
  memories_.resize(threads);
  gradients_.resize(blocks * count);

  std::vector<double> losses(blocks);
  std::vector<std::optional<LaneLearner>> policies(threads);
  parallel_for(blocks, 1, threads_, [&](std::size_t block, std::size_t /*end*/) {
    Memory& memory = memories_[thread_index()];
    std::optional<LaneLearner>& own = policies[thread_index()];
    LaneLearner& policy = own ? *own : own.emplace(shape, parameters, lesson.steps, memory.network);
    Window window(fleet_, block, memory.tape, policy, lesson);
    losses[block] = window.forward();
    window.backward();
    policy.write_gradient(&gradients_[block * count]);
  });

  const double samples = static_cast<double>(fleet_.size()) * lesson.steps;
  Eigen::Map<Eigen::VectorXf> mean(gradient, static_cast<Eigen::Index>(count));
  mean.setZero();
  for (std::size_t block = 0; block < blocks; ++block)
    mean += Eigen::Map<Eigen::VectorXf>(&gradients_[block * count], mean.size());
  mean /= static_cast<float>(samples);
  return std::accumulate(losses.begin(), losses.end(), 0.0) / samples;
}

}  // namespace flybots
