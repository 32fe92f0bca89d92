// What an action commands, in words and physical units.
#pragma once

#include <vector>

#include "flybots/api/layout.hpp"
#include "flybots/control/autopilot.hpp"
#include "flybots/support/text.hpp"

namespace flybots {

inline std::vector<Channel> action_channels(const Vehicle& vehicle,
                                            const Autopilot<double>& autopilot, ActionMode mode,
                                            bool commands_heading) {
  std::vector<Channel> channels{{"collective thrust", "N", {}}};
  constexpr std::array kTurns{"roll", "pitch", "yaw"};
  if (mode == ActionMode::kRotors || mode == ActionMode::kVelocity) channels.clear();
  for (int axis = 0; axis < 3; ++axis) {
    const char letter = "xyz"[axis];
    if (mode == ActionMode::kRates)
      channels.push_back({text(kTurns[axis], " rate, about body ", letter), "rad/s", {}});
    if (mode == ActionMode::kWrench)
      channels.push_back({text(kTurns[axis], " torque, about body ", letter), "N m", {}});
    if (mode == ActionMode::kVelocity)
      channels.push_back({text("velocity along world ", letter), "m/s", {}});
    if (mode == ActionMode::kAttitude && axis < 2)
      channels.push_back({text(kTurns[axis], " angle, about body ", letter), "rad", {}});
  }
  if (mode == ActionMode::kVelocity || mode == ActionMode::kAttitude)
    channels.push_back(commands_heading ? Channel{"yaw angle, from world x towards y", "rad", {}}
                                        : Channel{"yaw rate", "rad/s", {}});
  if (mode == ActionMode::kRotors) {
    for (const Triple& at : vehicle.rotor_positions) {
      channels.push_back(
          {text("speed of the rotor at x=", at[0], ", y=", at[1], " m"), "rad/s", {}});
    }
  }
  for (int level = 0; level < 3; ++level) {
    const Vec4<double> commands = autopilot.command(mode, Vec4<double>::Constant(level - 1));
    for (int i = 0; i < kActionSize; ++i) channels[i].commands[level] = commands[i];
  }
  return channels;
}

}  // namespace flybots
