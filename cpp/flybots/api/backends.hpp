#pragma once

#include <string>
#include <vector>

namespace flybots {

/// The backends that this CPU can run, the fastest first.
std::vector<std::string> runnable_backends();

}  // namespace flybots
