// Environment variables, and the log that AXFOLD_DEBUG turns on.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string>

#include "base/fail.hpp"

namespace axfold::detail {

// Empty if it is not set.
inline std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

inline bool debugging() {
  static const bool on = [] {
    const std::string value = environment("AXFOLD_DEBUG");
    return !value.empty() && value != "0";
  }();
  return on;
}

template <class... Parts>
void debug_log(const Parts&... parts) {
  if (debugging()) std::fputs(text("axfold: ", parts..., '\n').c_str(), stderr);
}

}  // namespace axfold::detail
