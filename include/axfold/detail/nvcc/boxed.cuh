// Kernels default-construct, shuffle and realign what they carry, which a user's type may not
// allow. So they carry its bytes, and the type exists only around the calls to the user's code.
#pragma once

#include <type_traits>

#include "axfold/detail/core/tree.hpp"
#include "axfold/detail/gpu/portability.hpp"

namespace axfold::detail::gpu {

// The box is a nested class, so that calls with one do not look for functions in T's namespaces.
template <class T>
struct BoxFor {
  // Looser than trivially copyable, which Thrust's tuples and CUDA's pairs of halves are not.
  static_assert(std::is_trivially_destructible_v<T>,
                "axfold copies elements and states as bytes; use a trivially copyable type");

  using Unit = If<(alignof(T) >= 8), uint64, Word<alignof(T)>>;
  struct Type {
    using Content = T;
    Unit units[sizeof(T) / sizeof(Unit)];
  };
};

template <class T>
using Boxed = typename BoxFor<T>::Type;

template <class T>
AXFOLD_INLINE Boxed<T> box(const T& value) {
  return detail::bit_cast<Boxed<T>>(value);
}

template <class Box, class T = typename Box::Content>
AXFOLD_INLINE T unbox(const Box& boxed) {
  union Room {
    AXFOLD_INLINE Room() {}
    T value;
  } room;
  __builtin_memcpy(static_cast<void*>(&room), &boxed, sizeof(T));
  return room.value;
}

// The reducer with its states boxed.
template <class Reducer>
struct Boxing {
  using State = Boxed<typename Reducer::State>;

  const Reducer& inner;

  template <class Element>
  [[nodiscard]] AXFOLD_DEVICE State lift(const Element& element) const {
    return gpu::box<typename Reducer::State>(inner.lift(element));
  }

  template <class AnySizes>
  [[nodiscard]] AXFOLD_DEVICE State join(const State& a, const State& b,
                                         const AnySizes& sizes) const {
    return gpu::box(detail::combine(inner, unbox(a), unbox(b), sizes));
  }

  [[nodiscard]] AXFOLD_DEVICE auto finish(const State& state, int64 count) const {
    return inner.finish(unbox(state), count);
  }

  [[nodiscard]] AXFOLD_DEVICE auto empty() const
    requires requires(const Reducer& reducer) { reducer.empty(); }
  {
    return inner.empty();
  }
};

// Kernel arguments are constant, so a functor whose call is not const is called on a copy.
template <class Functor, class... Arguments>
AXFOLD_DEVICE auto call(const Functor& functor, Arguments... arguments) {
  if constexpr (std::is_invocable_v<const Functor&, Arguments&...>) {
    return functor(arguments...);
  } else {
    Functor copy = functor;
    return copy(arguments...);
  }
}

}  // namespace axfold::detail::gpu
