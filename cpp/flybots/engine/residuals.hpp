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

  [[gnu::flatten, gnu::noinline]] void condition(std::size_t block, const Vec3<Real>& regime,
                                                 Drift<Real>& drift) const {
    if (!observation_) return;
    observation_->condition({regime[0], regime[1], regime[2]}, regime, observation_draws_[block],
                            scale_, {&drift.position, &drift.velocity, &drift.attitude});
  }

  [[gnu::flatten, gnu::noinline]] void condition(std::size_t block, const Vec3<Real>& regime,
                                                 const State<Real>& state,
                                                 Vec3<Real>& force) const {
    if (!force_ || !aerodynamics_) return;
    const Vec3<Real> airspeed = state.attitude.conjugate() * (state.velocity - wind_[block]);
    const Real rotor = 0.5 * state.rotor_speeds.norm();
    force_->condition({airspeed.x(), airspeed.y(), airspeed.z(), rotor}, regime,
                      force_draws_[block], scale_, {&force});
    force += aerodynamics_->force(airspeed, rotor, state);
  }

 private:
  using Observation = PosteriorProcess<Real, 3, 3>;
  using Force = PosteriorProcess<Real, 4, 1>;

  static constexpr int kPriorFunctions = 5;  // their random numbers come first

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
  Residuals(const Settings& settings, const Wind& wind, Storage& storage) : settings_(settings) {
    if (settings.observation_residual) observation_ = storage.allocate<ObservationResidual<Real>>();
    if (settings.dynamics_residual) dynamics_ = storage.allocate<DynamicsResidual<Real>>();
    if (settings.residuals) posteriors_ = std::make_unique<Posteriors>(settings, wind, storage);
  }

  [[nodiscard]] const Drift<Real>* drift(std::size_t block) const {
    return observation_ ? &observation_[block].drift : nullptr;
  }

  [[nodiscard]] Wrench<Real> wrench(std::size_t block) const {
    return dynamics_ ? dynamics_[block].wrench : Wrench<Real>{};
  }

  [[gnu::flatten]] void restart(std::size_t block, Mask who, const EpisodeKey<Real>& key) {
    for_each_lane(who, [&](int lane) {
      if (observation_) observation_[block].draw(key, lane);
      if (dynamics_) dynamics_[block].draw(key, lane);
    });
    if (posteriors_) posteriors_->restart(block, who, key);
  }

  /// Call it whenever the state has changed. It is never inlined: two copies could round
  /// differently, and then a drone would notice its neighbour's restart.
  [[gnu::flatten, gnu::noinline]] void update(std::size_t block, const State<Real>& state,
                                              Lookahead& ahead) {
    if (!observation_ && !dynamics_) return;
    ahead.fetch();
    const Regime<Real> regime(state);
    ahead.fetch();
    if (observation_) observation_[block].update(regime, settings_.residual_scale);
    ahead.fetch();
    if (dynamics_) dynamics_[block].update(regime, settings_.residual_scale, settings_.vehicle);
    if (!posteriors_) return;
    const Vec3<Real> at(regime.speed, regime.rate, regime.lean);
    if (observation_) posteriors_->condition(block, at, observation_[block].drift);
    if (dynamics_) posteriors_->condition(block, at, state, dynamics_[block].wrench.force);
  }

 private:
  const Settings& settings_;
  PerBlock<ObservationResidual<Real>> observation_;
  PerBlock<DynamicsResidual<Real>> dynamics_;
  std::unique_ptr<Posteriors> posteriors_;
};

}  // namespace flybots
