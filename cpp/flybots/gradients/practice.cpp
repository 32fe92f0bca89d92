#include "flybots/gradients/practice.hpp"

#include <list>
#include <numeric>

#include "flybots/gradients/taped_block.hpp"
#include "flybots/networks/block_pilot.hpp"
#include "flybots/networks/lane_learner.hpp"
#include "flybots/support/parallel.hpp"

namespace flybots {
namespace {

/// The networks of one seat.
struct Pilots {
  Pilots(const Mlp& shape, const float* parameters, const Lesson& lesson, SeatMemory& memory)
      : own(shape, parameters, lesson.steps, lesson.feedback == 0, memory.network) {
    if (lesson.teacher.shape == nullptr) return;
    teacher.emplace(*lesson.teacher.shape, lesson.teacher.parameters, lesson.steps, true,
                    memory.teacher);
  }

  LaneLearner own;
  std::optional<LaneLearner> teacher;
};

/// One window of one block. Other drones are held constant in its slopes, so each seat learns its
/// best answer to the rest.
class Window {
 public:
  Window(Fleet& fleet, std::size_t block, Tape& tape, Pilots& pilots, const Lesson& lesson)
      : fleet_(fleet),
        block_(block),
        all_(fleet.occupied(block)),
        tape_(tape),
        drones_(fleet, block, tape, lesson.feedback > 0),
        pilots_(pilots),
        lesson_(lesson),
        steps_(lesson.steps),
        sensed_(std::max(fleet.observation_size(), size_of(fleet.layout().hidden)), Real(0.0)) {}

  /// A step is `choose`, `move` and `finish`, each for all of a group's blocks before the next.
  void choose(int t) {
    Step& step = steps_[t];
    step.observing = tape_.mark();
    observation_ = drones_.observe();
    Vec4<Real>& action = drones_.raw_action();
    step.moving = tape_.mark();
    Vec4<Real> wanted;
    if (lesson_.feedback > 0) {
      wanted = act(*pilots_.teacher, t, observation_);
      fleet_.observe(block_, sensed_.data());
      action = act(pilots_.own, t, sensed_);
    } else {
      action = act(pilots_.own, t, observation_);
      if (!pilots_.teacher) return;
      fleet_.observe_hidden(block_, sensed_.data());
      wanted = act(*pilots_.teacher, t, sensed_);
    }
    step.error = action - wanted;
    action -= step.error * Real(lesson_.teachers_share);
    discord_ += 0.2 * (step.error.norm() - discord_);
  }

  /// Returns whose practice is over.
  Mask move() {
    drones_.loss() = 0.0;
    return drones_.practise() || (all_ && discord_ > lesson_.patience);
  }

  void finish(int t, Mask ended) {
    steps_[t].ended = ended;
    discord_ = select(ended, Real(0.0), discord_);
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
      if (pilots_.teacher) {
        if (lesson_.feedback > 0)
          pilots_.teacher->pull_back(t, sound(in_action * Real(lesson_.feedback)), in_observation);
        const Vec4<Real> in_own =
            in_action * Real(lesson_.own_weight) + steps_[t].error.unaryExpr([&](const Real& x) {
              return lesson_.imitation * x / sqrt(square(x) + square(lesson_.knee));
            });
        pilots_.own.pull_back(t, sound(in_own), lesson_.feedback > 0 ? nullptr : in_observation);
      } else {
        pilots_.own.pull_back(t, sound(in_action), in_observation);
      }
      in_action.setZero();
      tape_.rewind(steps_[t].observing);
    }
    pilots_.own.write_gradient(gradient);
  }

 private:
  struct Step {
    std::size_t observing;  // marks on the tape
    std::size_t moving;
    Mask ended;
    Vec4<Real> error;  // from the teacher's action
  };

  Vec4<Real> act(LaneLearner& pilot, int t, std::span<Real> inputs) const {
    if (any(!all_)) {  // lanes to spare hold anything, which must not reach the gradient
      for (Real& value : inputs) value = select(all_, value, Real(0.0));
    }
    return pilot.act(t, inputs.data());
  }

  [[nodiscard]] Vec4<Real> sound(const Vec4<Real>& slope) const {
    return select<Real, 4>(all_ && is_finite(slope.squaredNorm()), slope, Vec4<Real>::Zero());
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
  Mask all_;
  Tape& tape_;
  TapedBlock drones_;
  Pilots& pilots_;
  const Lesson& lesson_;
  std::vector<Step> steps_;
  std::span<Real> observation_;
  std::vector<Real> sensed_;
  Real total_ = 0.0;
  Real discord_ = 0.0;  // a running mean of the error's length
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
  if (lesson.teacher.shape != nullptr)
    check_split(lesson.teacher, fleet_.size(), fleet_.truth_size());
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

  std::vector<std::optional<Pilots>> pilots(memories_.size());
  parallel_for(fleet_.groups(), 1, threads_, [&](std::size_t group, std::size_t /*end*/) {
    const std::size_t first = static_cast<std::size_t>(thread_index()) * fleet_.seats();
    std::list<Window> windows;  // tapes hold their addresses
    fleet_.for_each_seat(group, [&](std::size_t block, int seat) {
      SeatMemory& memory = memories_[first + seat];
      std::optional<Pilots>& own = pilots[first + seat];
      const float* flown = seat < learners ? parameters : lesson.past.parameters;
      windows.emplace_back(fleet_, block, memory.tape,
                           own ? *own : own.emplace(shape, flown, lesson, memory), lesson);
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
