// Each drone's residual models: draws from the prior, conditioned on real flights if there are any.
#pragma once

#include <memory>
#include <optional>

#include "flybots/engine/effects.hpp"
#include "flybots/physics/aerodynamics.hpp"
#include "flybots/physics/posterior.hpp"
#include "flybots/physics/residuals.hpp"

namespace flybots {

/// The models of a residual file that are switched on. They rework what the prior gave.
class Posteriors {
 public:
  Posteriors(const Settings& settings, const Wind& wind, Storage& storage)
      : wind_(wind), scale_(settings.residual_scale) {
    const FittedResiduals& fitted = *settings.residuals;
    if (settings.observation_residual && fitted.observation) {
      observation_.emplace(*fitted.observation, kPriorFunctions);
      observation_draws_ = storage.allocate<Observation::Draws>();
    }
    if (settings.dynamics_residual && fitted.force) {
      aerodynamics_.emplace(*fitted.force, settings.vehicle);
      force_.emplace(fitted.force->process, kPriorFunctions + 3);
      force_draws_ = storage.allocate<Force::Draws>();
    }
  }

  [[gnu::flatten, gnu::noinline]] void restart(std::size_t block, Mask who,
                                               const EpisodeKey<Real>& key) {
    for_each_lane(who, [&](int lane) {
      if (observation_) observation_->draw(key, lane, observation_draws_[block]);
      if (force_) force_->draw(key, lane, force_draws_[block]);
    });
  }

  template <class Run>
  [[gnu::flatten, gnu::noinline]] void condition(std::size_t block, const Regime<Real>& regime,
                                                 Drift<Real>& drift, Run& run) const {
    if (!observation_) return;
    observation_->condition(regime.values, regime, observation_draws_[block], scale_,
                            {&drift.position, &drift.velocity, &drift.attitude}, run);
  }

  template <class Run>
  [[gnu::flatten, gnu::noinline]] void condition(std::size_t block, const Regime<Real>& regime,
                                                 const State<Real>& state, Vec3<Real>& force,
                                                 Run& run) const {
    if (!force_ || !aerodynamics_) return;
    Vec3<Real> wind;
    Vec4<Real> airflow;
    [[maybe_unused]] const auto scope = run.watch_locals(wind, airflow);
    wind_.read(block, wind, run);
    run(stage<find_airflow<Real>>, wind, state, airflow);
    force_->condition(airflow, regime, force_draws_[block], scale_, {&force}, run);
    run(stage<add_aerodynamics<Real>>, *aerodynamics_, airflow, state, force);
  }

 private:
  using Observation = PosteriorProcess<Real, 3, 3>;
  using Force = PosteriorProcess<Real, 4, 1>;

  const Wind& wind_;
  double scale_;
  std::optional<Observation> observation_;
  std::optional<Force> force_;
  std::optional<Aerodynamics<Real>> aerodynamics_;
  PerBlock<Observation::Draws> observation_draws_;
  PerBlock<Force::Draws> force_draws_;
};

/// Both residual models.
class Residuals {
 public:
  Residuals(const Settings& settings, const Wind& wind, Storage& storage)
      : scale_(settings.residual_scale),
        inertia_{settings.vehicle.mass, broadcast<Real>(settings.vehicle.inertia)},
        first_(settings.observation_residual ? 0 : kDriftFunctions) {
    const int count = (settings.dynamics_residual ? kPriorFunctions : kDriftFunctions) - first_;
    if (count > 0) functions_ = storage.allocate<RandomFunction<Real>>(count);
    if (settings.observation_residual) drifts_ = storage.allocate_variable<Drift<Real>>();
    if (settings.dynamics_residual) wrenches_ = storage.allocate_variable<Wrench<Real>>();
    if (settings.residuals) posteriors_ = std::make_unique<Posteriors>(settings, wind, storage);
  }

  /// These two are null for a model that is off.
  [[nodiscard]] const Drift<Real>* drift(std::size_t block) const { return drifts_.row(block); }
  [[nodiscard]] const Wrench<Real>* wrench(std::size_t block) const { return wrenches_.row(block); }

  [[gnu::flatten]] void restart(std::size_t block, Mask who, const EpisodeKey<Real>& key) {
    for_each_lane(who, [&](int lane) {
      int which = first_;
      for (RandomFunction<Real>& function : functions(block)) function.draw(key, lane, which++);
    });
    if (posteriors_) posteriors_->restart(block, who, key);
  }

  /// Call it whenever the state has changed. It is never inlined: two copies could round
  /// differently, and then a drone would notice its neighbour's restart.
  template <class Run>
  [[gnu::flatten, gnu::noinline]] void update(std::size_t block, const State<Real>& state, Run& run,
                                              Lookahead& ahead, bool is_exact) {
    if (!functions_) return;
    Regime<Real> regime;
    PriorSample<Real> sample;
    [[maybe_unused]] const auto scope = run.watch_locals(regime, sample);
    ahead.fetch();
    run(stage<find_regime<Real>>, state, regime);
    ahead.fetch();
    if (Run::kIsTaped && !is_exact) {
      sample_prior<Real>(functions(block), regime, &sample[first_], kDirect);
    } else {
      sample_prior<Real>(functions(block), regime, &sample[first_], run);
    }
    ahead.fetch();
    if (drifts_) run(stage<scale_drift<Real>>, scale_, regime, sample, drifts_[block]);
    if (wrenches_)
      run(stage<scale_wrench<Real>>, scale_, inertia_, regime, sample, wrenches_[block]);
    if (!posteriors_) return;
    if (drifts_) posteriors_->condition(block, regime, drifts_[block], run);
    if (wrenches_) posteriors_->condition(block, regime, state, wrenches_[block].force, run);
  }

 private:
  [[nodiscard]] std::span<RandomFunction<Real>> functions(std::size_t block) const {
    return {functions_.row(block), functions_.count()};
  }

  Real scale_;
  Inertia<Real> inertia_;
  int first_;  // of the prior's functions that are drawn
  PerBlock<RandomFunction<Real>> functions_;
  PerBlock<Drift<Real>> drifts_;
  PerBlock<Wrench<Real>> wrenches_;
  std::unique_ptr<Posteriors> posteriors_;
};

}  // namespace flybots
