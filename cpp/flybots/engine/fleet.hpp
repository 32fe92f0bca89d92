#pragma once

#include <memory>
#include <span>
#include <vector>

#include "flybots/control/advance.hpp"
#include "flybots/engine/controllers.hpp"
#include "flybots/engine/dropouts.hpp"
#include "flybots/engine/effects.hpp"
#include "flybots/engine/extras.hpp"
#include "flybots/engine/history.hpp"
#include "flybots/engine/obstacles.hpp"
#include "flybots/engine/programs.hpp"
#include "flybots/engine/residuals.hpp"
#include "flybots/engine/rivals.hpp"

namespace flybots {

/// What a step works out besides the next state.
enum class Scoring : std::uint8_t {
  kReward,  // the task's reward and endings, after which a drone stays as it is
  kCost,    // its differentiable cost, under rules that end only a hopeless flight
  kNone,    // nothing: every drone flies on
};

struct Rules {
  Scoring scoring = Scoring::kReward;
  bool is_exact = true;  // false is as in `Horizon`
};

/// The physics of so many blocks is interleaved.
inline constexpr int kBlocksAtOnce = 8;

inline std::size_t most_groups_at_once(int seats) { return std::max(kBlocksAtOnce / seats, 1); }

/// Memory for one group's results, as a layout has them. No two threads' share a cache line.
class alignas(Footprint::kLineBytes) Scratch {
 public:
  Scratch(const Layout& layout, int seats)
      : moves(seats, Move(std::max(layout.columns.size(), layout.task.columns.size()))),
        run_of_moves(most_groups_at_once(seats) * seats, moves[0]),
        width_(std::max(
            {size_of(layout.observation), size_of(layout.privileged), size_of(layout.task.frame)})),
        observations_(width_ * seats, Real(0.0)) {}

  Real* observation(int seat = 0) { return &observations_[seat * width_]; }

  std::vector<Move> moves;
  std::vector<Move> run_of_moves;  // of the groups that move at once
  Lookahead ahead;

 private:
  std::size_t width_;
  std::vector<Real> observations_;
};

/// All drones of a simulator, worked on one group at a time. Groups share nothing that changes.
/// Where drones fly alone, a group is one block.
class Fleet {
 public:
  struct Factors {
    [[nodiscard]] auto as_row() const { return in_a_row(usual.as_vector(), extra.as_vector()); }

    Variation<Real> usual;
    ExtraFactors<Real> extra;
  };

  /// For one episode.
  struct Drawn {
    Factors factors;
    Real controller_gain;
    Imbalance<Real> imbalance;
  };

  struct Conditions {
    Drawn drawn;
    Real voltage;       // 0 with no battery
    Real action_delay;  // s
    Vec3<Real> wind;
    Wrench<Real> wrench;
  };

  Fleet(const Settings& settings, std::unique_ptr<Task> task, const BatchSpec& batch,
        const Extension& extension);

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] const Layout& layout() const { return layout_; }
  [[nodiscard]] int observation_size() const { return observation_size_; }
  [[nodiscard]] std::size_t size() const { return storage_.drones(); }
  [[nodiscard]] std::size_t blocks() const { return storage_.blocks(); }
  [[nodiscard]] std::size_t groups() const { return storage_.groups(); }
  [[nodiscard]] int seats() const { return storage_.seats(); }
  /// How many groups to step at once, so that the threads can still share them out evenly.
  [[nodiscard]] std::size_t groups_at_once(int threads) const {
    return std::clamp<std::size_t>(groups() / (2 * threads - 1), 1, most_groups_at_once(seats()));
  }
  [[nodiscard]] Rows rows(std::size_t block) const { return storage_.rows(block); }
  [[nodiscard]] const Storage& storage() const { return storage_; }
  Storage& storage() { return storage_; }
  [[nodiscard]] const Task& task() const { return *task_; }
  Task& task() { return *task_; }
  [[nodiscard]] bool senses_itself() const { return senses_itself_; }
  /// Whether the task's frame is what sensors give, and not the state.
  [[nodiscard]] bool has_sensors() const { return !layout_.task.truth.empty(); }
  [[nodiscard]] Scenery scenery(std::size_t block) const {
    Scenery things = task_->scenery(block);
    if (obstacles_) things.obstacles = obstacles_[block];
    return things;
  }
  [[nodiscard]] Crowd crowd(std::size_t block) const { return rivals_.crowd(block); }
  const Block& operator[](std::size_t block) const { return blocks_[block]; }
  [[nodiscard]] const CascadeMemory<Real>& cascade(std::size_t block) const {
    return cascades_[block];
  }
  [[nodiscard]] Firmware<Real> firmware(std::size_t block) const {
    return controllers_.firmware(block);
  }

  /// Calls `visit(block, seat)`.
  template <class Visit>
  void for_each_seat(std::size_t group, const Visit& visit) const {
    const int count = seats();
    int seat = 0;
    do {  // there is always one
      visit(group * count + seat, seat);
    } while (++seat < count);
  }

  /// Lanes to spare count as ended, and never restart.
  [[nodiscard]] Mask occupied(std::size_t block) const {
    return mask_from<Real>((1U << rows(block).count) - 1);
  }
  [[nodiscard]] Mask ended(std::size_t block) const {
    return occupied(block) && !blocks_[block].flying();
  }
  /// The worlds in which all have ended.
  [[nodiscard]] Mask over(std::size_t group) const {
    Mask result = occupied(group * seats());
    for_each_seat(group, [&](std::size_t block, int /*seat*/) {
      result = result && !blocks_[block].flying();
    });
    return result;
  }
  [[nodiscard]] EpisodeKey<Real> world_key(std::size_t block) const {
    return blocks_[block].key.seats_on(-storage_.seat_of(block));
  }
  [[nodiscard]] Mask truncates(Real reason) const { return is_among(truncating_, reason); }
  [[nodiscard]] Real time(std::size_t block) const {
    return to_real(blocks_[block].steps) * control_step_;
  }

  /// Starts the next episode of these worlds or, given the group's seeds, the first of those.
  void restart(std::size_t group, Mask who, const std::uint64_t* seeds = nullptr);
  /// Takes the group's rows of a snapshot that has been checked.
  void restore(std::size_t group, const Snapshot& snapshot);

  /// One control step, with a move for each seat. Every flight is made of these. It also takes the
  /// moves of several groups in a row, which is faster and gives the same bits.
  template <class Run = const Direct>
  void step(std::size_t group, std::span<Move> moves, Rules rules = {}, Run& run = kDirect) {
    Lookahead none;
    move(group, moves, rules, run, none);
    assess(group, moves, rules, run, none);
    if (rules.scoring != Scoring::kReward) return;
    for (std::size_t i = 0; i < moves.size(); ++i) settle(group * seats() + i, moves[i]);
  }
  /// Its three parts, for a caller that has work to do between them. This one is the physics.
  template <class Run>
  void move(std::size_t group, std::span<Move> moves, Rules rules, Run& run, Lookahead& ahead);
  /// This one scores, lets the drones meet, disturbs them and senses.
  template <class Run>
  void assess(std::size_t group, std::span<Move> moves, Rules rules, Run& run, Lookahead& ahead);
  /// This one adds the engine's own endings to the task's, judges success, and sums the reward.
  void settle(std::size_t block, Move& move);

  /// Works out what will act on the drones through the next step. With no `moves`, time stands
  /// still.
  template <class Run>
  void disturb(std::size_t group, std::span<const Move> moves, Run& run, Lookahead& ahead,
               bool is_exact = true);

  /// Clears the tape, and has it watch all that a step of this group differentiates. Each span that
  /// it watches is the seats' equal parts, in order.
  void watch(std::size_t group, std::span<Move> moves, Tape& tape);
  /// Records how a block's parameters follow from its `factors`, which this sets.
  void record_airframe(std::size_t block, Factors& factors, Tape& tape) const;
  /// An upper bound, for one group.
  [[nodiscard]] double tape_bytes_per_step() const;
  /// Sets the weights of `Scoring::kCost`.
  void set_cost(const OptionValues& values);

  template <class Run = const Direct>
  void observe(std::size_t block, Real* observation, Run& run = kDirect) const;
  /// The task's own frame, now.
  template <class Run = const Direct>
  void observe_task(std::size_t block, Real* frame, Run& run = kDirect) const;
  void observe_privileged(std::size_t block, Real* privileged) const;
  /// Takes an extension's frame.
  void present(std::size_t block, Mask who, const Real* frame);
  /// The same for its force and its conditions. Null if it has none.
  [[nodiscard]] Vec3<Real>* force(std::size_t block) const { return forces_.row(block); }
  [[nodiscard]] Real* imposed(std::size_t block) const { return imposed_.row(block); }
  /// Call it when those conditions have changed, or a restart has drawn others.
  void impose(std::size_t block, Mask starting);
  /// Puts those of the task's columns that are no reward after an extension's reward terms.
  void keep_measures(const Real* task_columns, Score& score) const;

  [[nodiscard]] State<Real> estimate(std::size_t block) const {
    if (dropouts_) return dropouts_[block];
    const Drift<Real>* drift = residuals_.drift(block);
    return drift != nullptr ? drift->applied_to(blocks_[block].state) : blocks_[block].state;
  }
  /// Call `refresh` once a group's states are set.
  void set_state(std::size_t block, Mask who, const State<Real>& state);
  /// The same, at the end of a step that was flown elsewhere with the move's action.
  void follow(std::size_t block, Move& move, const State<Real>& measured);
  void refresh(std::size_t group);
  [[nodiscard]] Imu imu(std::size_t block) const;
  [[nodiscard]] Conditions conditions(std::size_t block) const;

  /// Call it from one thread, before `cascaded_action`.
  void prepare_to_pursue() { task_->prepare_to_pursue(); }
  Vec4<Real> cascaded_action(std::size_t block);

 private:
  TaskLayout prepare_task();
  void name_arrays();
  [[nodiscard]] Drawn drawn(std::size_t block) const;
  /// Gives the history a group's present frames.
  template <class Run>
  void sense(std::size_t group, Run& run);
  void spawn_script(std::size_t group, Mask who);
  template <class Run>
  void score_script(std::size_t group, std::span<Move> moves, Scoring scoring, Run& run);
  /// For the force and the frames.
  template <class Run>
  void run_script(Part part, std::size_t group, Run& run);
  template <class Run, class Who>
  void run_program(Part part, std::size_t group, Run& run, const Who& who_of);
  template <class Run>
  void fill_inputs(Part part, std::size_t block, Run& run);
  [[nodiscard]] Vec3<Real> grid_offset(std::size_t block) const;
  /// All but gravity.
  [[nodiscard]] Wrench<Real> wrench(std::size_t block) const;
  [[nodiscard]] Wrench<Real> residual_wrench(std::size_t block) const {
    const Wrench<Real>* wrench = residuals_.wrench(block);
    return wrench != nullptr ? *wrench : Wrench<Real>{};
  }
  /// Calls `use` with the state as the drone's estimator has it, but for dropouts.
  template <class Run, class Use>
  void believe(std::size_t block, Run& run, const Use& use) const {
    const Drift<Real>* drift = residuals_.drift(block);
    if (drift == nullptr) return use(blocks_[block].state);
    State<Real> believed;
    [[maybe_unused]] const auto scope = run.watch_locals(believed);
    run(stage<estimate_state<Real>>, *drift, blocks_[block].state, believed);
    use(believed);
  }
  void collide(std::size_t first, std::span<Move> moves);
  /// The task's view of the state, and that of the rivals.
  void observe_state(std::size_t block, const View& view, FrameWriter out) const {
    task_->observe(block, view, out);
    if (rivals_size_ == 0) return;
    out.next += truth_size_ - rivals_size_;
    rivals_.observe(block, blocks_[block].state, out);
  }
  void begin_episode(std::size_t block, Mask who, Mask reseeded);
  /// Returns the thrust that the drones start with, N.
  Real fit_start(std::size_t block, const Spawn& spawn, State<Real>& state) const;
  [[nodiscard]] Mask is_fresh(std::size_t block) const {
    return to_real(blocks_[block].steps) == 0.0;
  }
  [[nodiscard]] Vec4<Real> hover_speeds(std::size_t block) const;
  static Mask is_among(const std::vector<Real>& codes, Real reason) {
    Mask result{};
    for (const Real& code : codes) result = result || reason == code;
    return result;
  }

  /// From the actions to the next states, for up to `kBlocksAtOnce` blocks. Under the task's true
  /// rules, a drone that has ended or diverges now stays as it was.
  template <class Run>
  void propel(std::size_t first, std::span<Move> moves, Rules rules, Run& run, Lookahead& ahead);
  /// The rest of `assess`, for one group.
  template <class Run>
  void assess_scored(std::size_t group, std::span<Move> moves, Rules rules, Run& run,
                     Lookahead& ahead);
  template <class Run>
  void score(std::size_t block, Move& move, Scoring scoring, Run& run);

  Extension extension_;
  Settings settings_;
  double control_step_ = settings_.control_step();  // a division, which no step should repeat
  std::unique_ptr<Task> task_;
  Storage storage_;
  Model<Real> model_;
  Schedule schedule_;
  PerBlock<Block> blocks_;
  Airframes airframes_;
  ExtraPhysics extras_;
  Wind wind_;
  ActionFilter filter_;
  Residuals residuals_;
  PerBlock<CascadeMemory<Real>> cascades_;
  Controllers controllers_;
  Dropouts dropouts_;
  Obstacles obstacles_;
  Rivals rivals_;
  Layout layout_;
  std::vector<int> reward_columns_;
  std::vector<Real> truncating_;  // these three are codes of reasons
  std::vector<Real> succeeding_;
  std::vector<Real> open_;
  bool senses_itself_;
  History history_;
  int observation_size_;
  int truth_size_;
  int rivals_size_;
  double endings_weight_ = 1;
  PerBlock<Vec3<Real>> forces_;
  PerBlock<Real> imposed_;
  std::unique_ptr<Programs> programs_;  // of a script
};

}  // namespace flybots
