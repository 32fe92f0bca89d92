// Every task. To add one, write its file and name it here.
#pragma once

#include <array>

#include "flybots/tasks/free.hpp"
#include "flybots/tasks/hover.hpp"
#include "flybots/tasks/landing.hpp"
#include "flybots/tasks/race.hpp"
#include "flybots/tasks/trajectory.hpp"
#include "flybots/tasks/waypoint.hpp"

namespace flybots {

inline constexpr std::array kTasks{Free::kKind,    Hover::kKind,      Waypoint::kKind,
                                   Landing::kKind, Trajectory::kKind, Race::kKind};

}  // namespace flybots
