// The real flight controllers. Each is a law, with a `Memory` for each drone and two stages: one
// receives a command in each control step, and one sets the rotors in each physics step.
#pragma once

#include <variant>

#include "flybots/control/betaflight.hpp"
#include "flybots/control/crazyflie.hpp"

namespace flybots {

enum class Controller : std::uint8_t { kIdeal, kBetaflight, kCrazyfliePid, kMellinger };
inline constexpr std::array<std::string_view, 4> kControllerNames{
    "ideal", "betaflight", "crazyflie-pid", "crazyflie-mellinger"};

/// The physics steps follow a real controller at least this often by default, Hz.
inline constexpr double kFirmwareRate = 500;

constexpr bool has_mode(Controller controller, ActionMode mode) {
  if (mode == ActionMode::kRates) return controller != Controller::kMellinger;
  if (mode == ActionMode::kAttitude) return controller != Controller::kBetaflight;
  return controller == Controller::kIdeal;
}

template <class S>
using Law = std::variant<Betaflight<S>, CrazyfliePid<S>, Mellinger<S>>;

/// A real controller's law. It reads the keys that it knows from `tune`.
template <class S>
Law<S> make_law(Controller controller, const Vehicle& vehicle, Periods periods, ActionMode mode,
                Options& tune) {
  if (controller == Controller::kBetaflight) return Betaflight<S>(vehicle, periods, tune);
  if (controller == Controller::kMellinger) return Mellinger<S>(vehicle, periods, tune);
  return CrazyfliePid<S>(vehicle, periods, mode, tune);
}

/// One drone's real controller.
template <class S>
struct Firmware {
  explicit operator bool() const { return law != nullptr; }

  /// Calls `visit(law, memory)`, with their own types.
  template <class Visit>
  void open(const Visit& visit) const {
    std::visit(
        [&]<class Own>(const Own& own) {
          visit(own, *reinterpret_cast<typename Own::Memory*>(memory));
        },
        *law);
  }

  template <class Run>
  void receive(const Autopilot<S>& autopilot, const Vec4<S>& action, Run& run) const {
    open([&](const auto& own, auto& kept) {
      run(stages_of(own).first, autopilot, own, action, kept);
    });
  }

  /// One copy serves all callers.
  template <class Run>
  [[gnu::flatten, gnu::noinline]] void control(const S& gain, const S& has_arrived,
                                               const State<S>& state, Vec4<S>& rotors,
                                               Run& run) const {
    open([&](const auto& own, auto& kept) {
      run(stages_of(own).second, own, gain, has_arrived, state, *last_rates, kept, rotors);
    });
  }

  const Law<S>* law = nullptr;  // null for the ideal controller
  Vec3<S>* last_rates = nullptr;
  S* memory = nullptr;
};

}  // namespace flybots
