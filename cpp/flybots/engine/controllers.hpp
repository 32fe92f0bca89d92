// Each drone's flight controller. The ideal one keeps no memory.
#pragma once

#include "flybots/engine/effects.hpp"
#include "flybots/geometry/placement.hpp"

namespace flybots {

class Controllers {
 public:
  Controllers(const Settings& settings, Storage& storage)
      : range_(settings.controller_gain), law_(settings.law ? &*settings.law : nullptr) {
    if (varies({&range_, 1}) || settings.imposes(kFirstImbalanceCondition - 1, 1))
      gains_ = storage.allocate<Real>();
    if (law_ == nullptr) return;
    const std::size_t size = std::visit(
        []<class Own>(const Own& /*own*/) { return count_in<typename Own::Memory, Real>(); },
        *law_);
    last_rates_ = storage.allocate_variable<Vec3<Real>>();
    memories_ = storage.allocate_variable<Real>(size);
    commands_ = storage.allocate<Vec4<Real>>();
    storage.name("rotor_commands", commands_, commands_[0]);
    storage.name("controller_gyro", last_rates_, last_rates_[0]);
    // Each law's memory has a name of its own, so that none is restored from another's.
    const auto name = text(kControllerNames[static_cast<int>(settings.controller)], "_state");
    storage.name_row(name.c_str(), memories_, 1);
  }

  [[nodiscard]] bool are_plain() const { return law_ == nullptr && !gains_; }
  [[nodiscard]] Real gain(std::size_t block) const { return gains_ ? gains_[block] : Real(1.0); }
  [[nodiscard]] Firmware<Real> firmware(std::size_t block) const {
    return {law_, last_rates_.row(block), memories_.row(block)};
  }

  [[nodiscard]] Real draw_gain(const EpisodeKey<Real>& key) const {
    return Random<Real>(key, Stream::kFlaws).uniform(range_.low, range_.high);
  }
  void set_gain(std::size_t block, const Real& gain) {
    if (gains_) gains_[block] = gain;
  }

  /// `thrust` is what the drones have been commanded until now, N.
  [[gnu::noinline]] void restart(std::size_t block, Mask who, const EpisodeKey<Real>& key,
                                 const Real& thrust, const State<Real>& state) {
    set_gain(block, draw_gain(key));
    if (law_ == nullptr) return;
    last_rates_[block] = select(who, state.body_rates, last_rates_[block]);
    commands_[block] = select(who, state.rotor_speeds, commands_[block]);
    firmware(block).open([&](const auto& law, auto& memory) {
      copy_lanes(who, law.settled(thrust, state), memory);
    });
  }

  /// Keeps a real controller's last commands, which its link could report.
  void note(std::size_t block, const Vec4<Real>& rotor_commands) {
    commands_[block] = rotor_commands;
  }

  /// For body rates that are changed by hand.
  void shift(std::size_t block, Mask who, const Vec3<Real>& change) {
    if (law_ == nullptr) return;
    last_rates_[block] = select<Real, 3>(who, last_rates_[block] + change, last_rates_[block]);
  }

 private:
  Range range_;
  const Law<Real>* law_;
  PerBlock<Real> gains_;
  PerBlock<Vec3<Real>> last_rates_;
  PerBlock<Real> memories_;
  PerBlock<Vec4<Real>> commands_;
};

}  // namespace flybots
