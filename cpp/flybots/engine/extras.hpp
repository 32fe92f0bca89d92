// Each drone's share of the vehicle's optional fields. It keeps no memory while there are none.
#pragma once

#include <optional>

#include "flybots/engine/effects.hpp"
#include "flybots/geometry/scenery.hpp"
#include "flybots/physics/full_step.hpp"

namespace flybots {

class ExtraPhysics {
 public:
  ExtraPhysics(const Settings& settings, const Constants<Real>& constants,
               const Airframes& airframes, Storage& storage)
      : settings_(settings), constants_(constants), airframes_(airframes) {
    const Vehicle& vehicle = settings.vehicle;
    if (!settings.has_extras()) return;
    model_ = {{vehicle, settings.physics_step()},
              settings.ground_effect,
              settings.action_mode != ActionMode::kRotors};
    build_extras<Real>(constants, model_->constants, {}, {}, nominal_);
    varies_ = varies(settings.extra_factors) || varies(settings.factors) || settings.imposes();
    own_ = storage.share_variable(nominal_, varies_);
    if (settings.has_imbalance()) imbalances_ = storage.allocate<Imbalance<Real>>();
    if (!vehicle.battery) return;
    cells_ = storage.allocate_variable<Cell<Real>>();
    storage.name("battery_state", cells_, cells_[0]);
  }

  /// Where a task has no ground, it is taken to be at a height of 0, and no touch is too hard.
  void place_ground(const Scenery& scenery) {
    if (!model_) return;
    const bool has_ground = scenery.ground != Scenery::kNoGround;
    if (has_ground) model_->constants.ground = scenery.ground;
    if (!settings_.floor) return;
    model_->floor =
        has_ground ? Floor<Real>{scenery.ground + Floor<Real>::kGap} : Floor<Real>{0.0, 1e9, -2.0};
  }

  [[nodiscard]] const ExtraModel<Real>* model() const { return model_ ? &*model_ : nullptr; }
  const Extras<Real>& operator[](std::size_t block) const { return own_[block]; }
  /// Null with no battery.
  [[nodiscard]] Cell<Real>* cell(std::size_t block) const { return cells_.row(block); }

  /// Null with none.
  [[nodiscard]] const Imbalance<Real>* imbalance(std::size_t block) const {
    return imbalances_.row(block);
  }

  [[nodiscard]] Imbalance<Real> draw_imbalance(const EpisodeKey<Real>& key) const {
    Random<Real> random(key, Stream::kFlaws, Word{} + 1U);
    Imbalance<Real> result;
    for (Real& factor : result.rotor_thrust)
      factor = random.uniform(settings_.rotor_thrust.low, settings_.rotor_thrust.high);
    result.centre_of_mass = random.within(settings_.centre_of_mass_jitter);
    result.centre_of_mass.z() = 0.0;
    return result;
  }

  [[nodiscard]] ExtraFactors<Real> factors(const EpisodeKey<Real>& key) const {
    Random<Real> random(key, Stream::kExtras);
    const auto draw = [&](int i) {
      return random.uniform(settings_.extra_factors[i].low, settings_.extra_factors[i].high);
    };
    return {draw(0), draw(1), draw(2), draw(3), draw(4), draw(5), draw(6), draw(7)};
  }

  [[gnu::flatten, gnu::noinline]] void restart(std::size_t block, Mask who,
                                               const EpisodeKey<Real>& key,
                                               const Vec4<Real>& rotor_speeds) {
    if (varies_ && model_) {
      build_extras(constants_, model_->constants, airframes_.variation(key), factors(key),
                   own_[block]);
    }
    if (imbalances_) imbalances_[block] = draw_imbalance(key);
    restart_battery(block, who, rotor_speeds);
  }

  void set(std::size_t block, const Variation<Real>& usual, const ExtraFactors<Real>& factors,
           const Imbalance<Real>& imbalance) {
    if (model_) build_extras(constants_, model_->constants, usual, factors, own_[block]);
    if (imbalances_) imbalances_[block] = imbalance;
  }

  void restart_battery(std::size_t block, Mask who, const Vec4<Real>& rotor_speeds) {
    if (!cells_) return;
    cells_[block] = select(who, Cell<Real>{}, cells_[block]);
    cells_[block].voltage =
        select(who, voltage_of_cell(block, rotor_speeds), cells_[block].voltage);
  }

  /// Of the whole pack, now. 0 with no battery.
  [[nodiscard]] Real voltage(std::size_t block, const Vec4<Real>& rotor_speeds) const {
    const auto& battery = settings_.vehicle.battery;
    return battery ? voltage_of_cell(block, rotor_speeds) * battery->cells : Real(0.0);
  }

  /// What the air, the ground and an imbalance add now, in the body frame.
  [[nodiscard]] Wrench<Real> wrench(std::size_t block, const State<Real>& state,
                                    const Vec3<Real>& wind) const {
    Wrench<Real> result;
    if (!model_) return result;
    const Extras<Real>& own = (*this)[block];
    const Real thrust = rotor_thrusts(airframes_[block], state.rotor_speeds).sum();
    Drive<Real> drive{state.rotor_speeds, thrust, Vec3<Real>::Zero(), 0.0};
    Motion<Real> motion;
    take_motion<Real>({wind, {}}, state, motion);
    feel_air(model_->constants, own, drive, motion, result);
    if (model_->has_ground_effect) {
      add_ground_effect(model_->constants, airframes_[block], own, drive, motion, result);
    }
    if (!imbalances_) return result;
    unbalance(constants_, airframes_[block], imbalances_[block], drive);
    result.force.z() += drive.thrust - thrust;
    result.torque += drive.torque;
    return result;
  }

 private:
  [[nodiscard]] Real voltage_of_cell(std::size_t block, const Vec4<Real>& rotor_speeds) const {
    const Extras<Real>& own = (*this)[block];
    return cell_voltage(own, cells_[block], cell_power(airframes_[block], own, rotor_speeds));
  }

  const Settings& settings_;
  const Constants<Real>& constants_;
  const Airframes& airframes_;
  std::optional<ExtraModel<Real>> model_;
  Extras<Real> nominal_{};
  bool varies_ = false;
  PerBlock<Extras<Real>> own_ = PerBlock<Extras<Real>>::shared(&nominal_);
  PerBlock<Cell<Real>> cells_;
  PerBlock<Imbalance<Real>> imbalances_;
};

}  // namespace flybots
