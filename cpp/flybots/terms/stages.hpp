// Every header that has a stage to differentiate.
#pragma once

#include "flybots/control/advance.hpp"
#include "flybots/physics/aerodynamics.hpp"
#include "flybots/physics/downwash.hpp"
#include "flybots/physics/posterior.hpp"
#include "flybots/terms/goal.hpp"
#include "flybots/terms/observations.hpp"
#include "flybots/terms/proximity.hpp"
#include "flybots/terms/race_costs.hpp"
#include "flybots/terms/race_rewards.hpp"
#include "flybots/terms/rivals.hpp"
