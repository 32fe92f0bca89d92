#include "flybots/tasks/race_cost.hpp"

namespace flybots {
namespace {

using Margins = RaceMargins<Real>;

struct CostTerm {
  const char* name;  // of its weight
  double weight;     // unless the learner gives another
  const char* help;
  void (*add)(const Margins& margins, const RaceStep& step, CostWriter cost);
};

Real crosses(const RaceStep& step) { return select(step.passed, Real(1.0), Real(0.0)); }

/// Adds a term for each of the things that any drone is near.
template <auto Function, class Thing>
[[gnu::flatten]] void add_for_near(Stage<Function> term, std::span<const Thing> things,
                                   const Margins& margins, const State<Real>& state,
                                   CostWriter cost) {
  const Passage<Real> passage{state.position, state.velocity / max(state.velocity.norm(), 1.0)};
  const Real margin = margins.drone_radius + max(margins.obstacle_margin, margins.frame_margin);
  for (const Thing& thing : things) {
    if (any((thing.centre - state.position).squaredNorm() < square(thing.reach + margin)) &&
        any(intrusion(margins, thing, state.position) > 0.0)) {
      cost.add(term, margins, thing, passage, state);
    }
  }
}

/// The unit of the cost is a metre of progress.
constexpr std::array kTerms{
    CostTerm{"progress", 1, "for each m more that is left to go to the next gate",
             [](const Margins& margins, const RaceStep& step, CostWriter cost) {
               cost.add(stage<progress_cost<Real>>, margins, step.gate, step.next, step.from,
                        step.after);
             }},
    CostTerm{"corner", 1, "for each m of progress that cutting the corner at a gate gains",
             [](const Margins& margins, const RaceStep& step, CostWriter cost) {
               if (!any(step.passed)) return;
               cost.add(stage<corner_cost<Real>>, margins, step.gate, step.next, crosses(step),
                        step.from, step.after);
             }},
    CostTerm{"miss", 200, "for each m^2 by which a gate is crossed outside its middle",
             [](const Margins& margins, const RaceStep& step, CostWriter cost) {
               if (!any(step.passed)) return;
               cost.add(stage<miss_cost<Real>>, margins, step.gate, crosses(step), step.from,
                        step.after);
             }},
    CostTerm{"frames", 53, "for each step and m^2 within frame_margin of a frame",
             [](const Margins& margins, const RaceStep& step, CostWriter cost) {
               add_for_near(stage<frame_cost<Real>>, step.scenery.gates, margins, step.after, cost);
             }},
    CostTerm{"obstacles", 53, "the same within obstacle_margin of an obstacle",
             [](const Margins& margins, const RaceStep& step, CostWriter cost) {
               add_for_near(stage<obstacle_cost<Real>>, step.scenery.obstacles, margins, step.after,
                            cost);
             }},
    CostTerm{"walls", 53, "and of the track's bounds",
             [](const Margins& margins, const RaceStep& step, CostWriter cost) {
               if (step.scenery.bounds == nullptr) return;
               const auto& [low, high] = *step.scenery.bounds;
               Walls<Real> walls{broadcast<Real>(low), broadcast<Real>(high)};
               if (low[2] <= 0) walls.low.z() = Scenery::kNoGround;  // it has a term of its own
               cost.add(stage<wall_cost<Real>>, margins, walls, step.after);
             }},
    CostTerm{"ground", 2, "for each step and m^2 below safe_height",
             [](const Margins& margins, const RaceStep& step, CostWriter cost) {
               cost.add(stage<ground_cost<Real>>, margins, step.next.centre.z(), step.after);
             }},
    CostTerm{"crawl", 0.5, "for each step at rest, falling to 0 at least_speed",
             [](const Margins& margins, const RaceStep& step, CostWriter cost) {
               cost.add(stage<crawl_cost<Real>>, margins, step.after);
             }},
    CostTerm{"overspeed", 0.02, "for each step and (m/s)^2 over top_speed",
             [](const Margins& margins, const RaceStep& step, CostWriter cost) {
               cost.add(stage<overspeed_cost<Real>>, margins, step.after);
             }},
    CostTerm{"rates", 2e-3, "for the squares of the last three actions",
             [](const Margins& /*margins*/, const RaceStep& step, CostWriter cost) {
               cost.add(stage<rates_cost<Real>>, step.action);
             }},
    CostTerm{"action_change", 5e-3, "for the square of each action's change",
             [](const Margins& /*margins*/, const RaceStep& step, CostWriter cost) {
               cost.add(stage<action_change_cost<Real>>, step.action, step.previous_action);
             }},
    CostTerm{"reference_path", 0, "for each step and m/s off the reference path's velocity",
             [](const Margins& margins, const RaceStep& step, CostWriter cost) {
               cost.add(stage<path_cost<Real>>, margins, step.path, step.after);
             }},
    CostTerm{"look", 0, "for each step of looking away from the next gate",
             [](const Margins& margins, const RaceStep& step, CostWriter cost) {
               const Vec3<Real> way = step.next.centre - step.after.position;
               const Real distance = max(way.norm(), 1e-3);
               // It fades near the gate, where the bearing swings.
               cost.times(min(distance / margins.length, 1.0))
                   .add(stage<look_cost<Real>>, margins,
                        Bearing<Real>{way / distance, step.camera_axis}, step.after);
             }},
};

}  // namespace

RaceCost::RaceCost(Options& options, double drone_radius)
    : margins_{
          drone_radius,
          options.number("length", 1, kPositive, "the scale of the gates, m: 1 for those of 1.2 m"),
          options.number("free_share", 0.55, kShare, "of a gate's clearance, which is its middle"),
          options.number("drift", 0, kNotNegative,
                         "standard deviations of the estimate's drift to allow for at a gate"),
          options.number("obstacle_margin", 0.2, kPositive, "m"),
          options.number("frame_margin", 0.2, kPositive, "m; less for a tight gate"),
          options.number("safe_height", 0.5, kAnyValue, "m, or the next gate's if that is less"),
          options.number("least_speed", 1, kPositive, "m/s"),
          options.number("top_speed", 100, kPositive, "m/s"),
          options.number("look_cone", 0.85, {-1, 1},
                         "the cosine of the angle off the camera's axis that costs nothing")},
      path_acceleration_(options.number("path_acceleration", 0, kNotNegative,
                                        "sets the speeds on the reference path, m/s^2")) {
  for (const CostTerm& term : kTerms)
    weights_.push_back(options.number(term.name, term.weight, kNotNegative, term.help));
}

void RaceCost::add(const RaceStep& step, CostWriter cost) const {
  for (std::size_t i = 0; i < kTerms.size(); ++i) {
    if (weights_[i] != 0) kTerms[i].add(margins_, step, cost.times(weights_[i]));
  }
}

}  // namespace flybots
