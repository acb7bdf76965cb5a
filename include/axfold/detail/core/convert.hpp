// Conversion of one element between its stored type and an accumulator or result type.
#pragma once

#include "axfold/detail/core/arithmetic.hpp"
#include "axfold/detail/core/complex.hpp"
#include "axfold/floats.hpp"

namespace axfold::detail {

// A stored boolean. Unlike bool it may hold any byte; all but 0 are true.
struct Boolean {
  uint8 byte;
};

// Integers wrap, and floats round once to nearest.
template <class To, class From>
AXFOLD_INLINE To convert(const From& x) {
  if constexpr (kIsComplex<To> && kIsComplex<From>) {
    return {convert<RealOf<To>>(x.re), convert<RealOf<To>>(x.im)};
  } else if constexpr (kIsComplex<To>) {
    return {convert<RealOf<To>>(x), 0};
  } else if constexpr (kSame<From, Boolean>) {
    return convert<To>(x.byte != 0 ? 1 : 0);
  } else if constexpr (NarrowFloat<From>) {
    return convert<To>(static_cast<float>(x));
  } else if constexpr (kSame<To, Boolean>) {
    return {static_cast<uint8>(x != 0)};
  } else {
    return static_cast<To>(x);  // NOLINT(bugprone-signed-char-misuse): int8 is a number
  }
}

// Between numbers or states that differ only in the types of their fields.
template <class To, class From>
AXFOLD_INLINE To convert_state(const From& from) {
  if constexpr (kSame<From, To>) {
    return from;
  } else if constexpr (!requires { From::kFields; }) {
    return convert<To>(from);
  } else if constexpr (From::kFields == 2) {
    const auto& [a, b] = from;
    [[maybe_unused]] auto [x, y] = To{};
    return {convert_state<decltype(x)>(a), convert_state<decltype(y)>(b)};
  } else {
    const auto& [a, b, c] = from;
    [[maybe_unused]] auto [x, y, z] = To{};
    return {convert_state<decltype(x)>(a), convert_state<decltype(y)>(b),
            convert_state<decltype(z)>(c)};
  }
}

// Replaces any NaN by the one that results hold. Processors differ in which NaN they make.
template <class V>
AXFOLD_INLINE V canonical(const V& x) {
  if constexpr (kIsComplex<V>) {
    return {canonical(x.re), canonical(x.im)};
  } else if constexpr (Floating<LaneOf<V>>) {
    return select(is_nan(x), quiet_nan<V>(), x);
  } else {
    return x;
  }
}

// A finished value as it is stored. The 16-bit floats make their own NaN canonical.
template <class To, class From>
AXFOLD_INLINE To to_result(const From& x) {
  return canonical(convert<To>(x));
}

}  // namespace axfold::detail
