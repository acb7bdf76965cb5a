// The engine declares and assigns its values, which not every trivially copyable type allows.
#pragma once

#include <type_traits>

#include "axfold/detail/core/basics.hpp"

namespace axfold::detail {

template <class T>
struct BytesOf {
  alignas(T) unsigned char bytes[sizeof(T)];
};

// A T, or its bytes if it cannot be declared and assigned.
template <class T>
using Held = If<std::is_default_constructible_v<T> && std::is_copy_assignable_v<T>, T, BytesOf<T>>;

template <class T>
AXFOLD_INLINE Held<T> hold(const T& value) {
  if constexpr (kSame<Held<T>, T>) {
    return value;
  } else {
    return detail::bit_cast<BytesOf<T>>(value);
  }
}

template <class T>
AXFOLD_INLINE const T& release(const T& held) {
  return held;  // NOLINT(bugprone-return-const-ref-from-parameter): used within one expression
}

template <class T>
AXFOLD_INLINE T release(const BytesOf<T>& held) {
  return __builtin_bit_cast(T, held);
}

}  // namespace axfold::detail
