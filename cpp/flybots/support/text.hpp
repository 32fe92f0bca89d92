// For error messages, until std::format can be relied on.
#pragma once

#include <sstream>
#include <string>

namespace flybots {

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  out.precision(10);
  (out << ... << parts);
  return out.str();
}

template <class Items>
std::string joined(const Items& items) {
  std::string result;
  for (const auto& item : items) result += text(result.empty() ? "" : ", ", item);
  return result;
}

}  // namespace flybots
