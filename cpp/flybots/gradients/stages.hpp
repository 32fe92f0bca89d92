// Every stage that has a derivative.
#pragma once

#include "flybots/course/crowd.hpp"
#include "flybots/engine/advance.hpp"
#include "flybots/tasks/common_stages.hpp"
#include "flybots/tasks/goal_stages.hpp"
#include "flybots/tasks/race_loss.hpp"
#include "flybots/tasks/race_stages.hpp"
