// One statistic's states as an accumulator's bytes hold them: their fields without padding, and
// with nothing in them that depends on the device or on the chunks.
#pragma once

#include <string>

#include "axfold/detail/core/subtree.hpp"
#include "base/fail.hpp"
#include "plan/states.hpp"

namespace axfold::detail {

inline constexpr uint32 kFormatVersion = 2;

template <class... Parts>
[[noreturn]] void refuse_bytes(const Parts&... parts) {
  fail(Error::Kind::value, parts..., "; expected the bytes that an accumulator gave");
}

class StateCodec {
 public:
  // It reads any version, and writes only the latest. The fold's states are at `offset` in a
  // buffer.
  StateCodec(const Problem& states, std::size_t fold, int64 offset, uint32 version);

  [[nodiscard]] int64 packed_bytes() const;

  // Each takes one output's state.
  void write(const char* buffer, int64 output, std::string& bytes) const;
  void read(const char* bytes, const Subtree& subtree, int64 output) const;

 private:
  void upgrade_version_1(char* state) const;

  Fold fold_;
  Wrapping wrapping_;
  int64 outputs_;
  int64 offset_;
  uint32 version_;
  StateKind kind_;
  StateKind plain_;  // the fold's, were it not range-safe
  StateKind stored_;
};

}  // namespace axfold::detail
