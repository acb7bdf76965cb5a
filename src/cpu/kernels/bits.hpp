// Powers of two, for sizes that are signed.
#pragma once

#include <bit>

#include "axfold/detail/core/basics.hpp"

namespace axfold::detail::cpu {

inline int64 bit_floor(int64 x) {
  return static_cast<int64>(std::bit_floor(static_cast<uint64>(x)));
}
inline int64 bit_ceil(int64 x) { return static_cast<int64>(std::bit_ceil(static_cast<uint64>(x))); }

// How many levels a stack needs to count up to `length`.
inline int64 levels_for(int64 length) {
  return static_cast<int64>(std::bit_width(static_cast<uint64>(length)));
}

}  // namespace axfold::detail::cpu
