// Unfinished states, as the host and kernels both see them. A state buffer holds the state of one
// range of positions for every output, in row-major order of the result.
#pragma once

#include "axfold/detail/core/basics.hpp"

namespace axfold::detail {

// An aligned power-of-two range of positions.
struct Subtree {
  int64 first;
  int64 length;
  char* buffer;
};

// Buffers of neighbouring ranges. Each after the first is joined to one side of those before it.
struct Chain {
  static constexpr int kMaxLinks = 64;

  struct Link {
    const char* buffer;
    int64 length;
  };

  Link links[kMaxLinks];
  uint64 left_links;  // a bit for each
  int64 count;

  [[nodiscard]] AXFOLD_INLINE bool is_on_left(int64 link) const {
    return (left_links >> link & 1) != 0;
  }
};

// Each statistic or operand has an array of its own in a buffer.
AXFOLD_INLINE constexpr int64 state_array_bytes(int64 outputs, int64 state_bytes) {
  return (outputs * state_bytes + 15) / 16 * 16;
}

// That array. The wide halves of range-safe states come after all the plain ones, and are touched
// only where they are in use, so they seldom cost any traffic.
template <class State>
struct StateArray {
  char* data;
  int64 outputs;

  [[nodiscard]] AXFOLD_INLINE State get(int64 output) const {
    if constexpr (kIsSplit) {
      State state{reinterpret_cast<const decltype(State::plain)*>(data)[output], {}};
      if (state.has_wide()) state.wide = wide_halves()[output];
      return state;
    } else {
      return reinterpret_cast<const State*>(data)[output];
    }
  }

  AXFOLD_INLINE void put(int64 output, const State& state) const {
    if constexpr (kIsSplit) {
      reinterpret_cast<decltype(State::plain)*>(data)[output] = state.plain;
      if (state.has_wide()) wide_halves()[output] = state.wide;
    } else {
      reinterpret_cast<State*>(data)[output] = state;
    }
  }

 private:
  static constexpr bool kIsSplit = requires(State state) { state.has_wide(); };

  [[nodiscard]] AXFOLD_INLINE auto* wide_halves() const {
    using Wide = decltype(State::wide);
    return reinterpret_cast<Wide*>(data + outputs * int64{sizeof(State) - sizeof(Wide)});
  }
};

}  // namespace axfold::detail
