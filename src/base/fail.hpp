// Error messages from their parts.
#pragma once

#include <sstream>
#include <string>

#include "axfold/device.hpp"
#include "axfold/dims.hpp"
#include "axfold/dtype.hpp"
#include "axfold/error.hpp"

namespace axfold::detail {

inline std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }
inline std::ostream& operator<<(std::ostream& out, Device device) { return out << name_of(device); }

inline std::ostream& operator<<(std::ostream& out, const Dims& dims) {
  out << '(';
  for (int i = 0; i < dims.size(); ++i) out << (i > 0 ? ", " : "") << dims[i];
  return out << (dims.size() == 1 ? ",)" : ")");
}

// Ignores the program's locale, since kernel source is written with it too.
template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  (out << ... << parts);
  return out.str();
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Error::Kind kind, const Parts&... parts) {
  throw Error(kind, text(parts...));
}

// Runs `step`, and names the operation in any error.
template <class Step>
decltype(auto) on_behalf_of(std::string_view operation, const Step& step) {
  try {
    return step();
  } catch (const Error& error) {
    fail(error.kind(), operation, ": ", error.what());
  }
}

}  // namespace axfold::detail
