// DeviceReduce's reducers. They have CUB's empty results, and its accumulator types but for halves.
#pragma once

#include <functional>

#if defined(__HIP__)
#include <limits>
#include <type_traits>
#else
#include <cuda/std/functional>
#include <cuda/std/limits>
#include <cuda/std/type_traits>
#endif

#include "axfold/detail/nvcc/sequence.cuh"

namespace axfold::detail::gpu {

// The standard library that kernels can call.
#if defined(__HIP__)
namespace device_std = ::std;
#else
namespace device_std = ::cuda::std;
#endif

// libcu++'s trait refuses a __device__ lambda whose return type the host would get wrong.
template <class Functor, class... Arguments>
using CallResult = std::decay_t<device_std::invoke_result_t<Functor&, Arguments&...>>;

struct Identity {
  template <class T>
  AXFOLD_INLINE T operator()(const T& x) const {
    return x;
  }
};

// Halves are added and compared as floats, which hold them exactly.
template <class T>
using Widened = If<strict::Half<T>, float, T>;

template <class Join>
inline constexpr bool kIsPlus = false;
template <class T>
inline constexpr bool kIsPlus<::std::plus<T>> = true;
#if !defined(__HIP__)
template <class T>
inline constexpr bool kIsPlus<::cuda::std::plus<T>> = true;
#endif

// Initial is the type that decides the accumulator, whether or not there is such a value.
template <class T, class Join, class Transform, class Initial>
struct Folding {
  using Joined = CallResult<Join, Initial, CallResult<Transform, T>>;
  static constexpr bool kAddsHalves = kIsPlus<Join> && strict::Half<Joined>;
  using State = If<kAddsHalves, float, Joined>;

  Join operation;
  Transform transform;

  [[nodiscard]] AXFOLD_DEVICE State lift(const Boxed<T>& x) const {
    return strict::cast<State>(gpu::call(transform, unbox(x)));
  }
  [[nodiscard]] AXFOLD_DEVICE State join(const State& a, const State& b) const {
    return apply(a, b);
  }
  [[nodiscard]] AXFOLD_DEVICE State finish(const State& state, int64 /*count*/) const {
    return state;
  }

  template <class Left>
  [[nodiscard]] AXFOLD_DEVICE auto apply(const Left& a, const State& b) const {
    if constexpr (kAddsHalves) {
      return strict::add(strict::cast<float>(a), b);
    } else {
      return gpu::call(operation, a, b);
    }
  }
};

template <class T, class Join, class Transform, class Initial>
struct FoldingFrom : Folding<T, Join, Transform, Initial> {
  using State = typename Folding<T, Join, Transform, Initial>::State;

  Boxed<Initial> initial;

  [[nodiscard]] AXFOLD_DEVICE auto finish(const State& state, int64 /*count*/) const {
    return this->apply(unbox(initial), state);
  }
  [[nodiscard]] AXFOLD_DEVICE Initial empty() const { return unbox(initial); }
};

// Where the two do not add, the output's type serves.
template <class Output, class T>
struct SumType {
  using Type = Output;
};
template <class Output, class T>
  requires requires(Output sum, T x) { sum + x; }
struct SumType<Output, T> {
  using Type = std::decay_t<decltype(std::declval<Output>() + std::declval<T>())>;
};

// No zero is joined, so a sum of negative zeros keeps its sign.
template <class T, class Output>
struct Adding {
  using State = typename SumType<Widened<Output>, Widened<T>>::Type;

  AXFOLD_DEVICE static State lift(const Boxed<T>& x) { return strict::cast<State>(unbox(x)); }
  AXFOLD_DEVICE static State join(const State& a, const State& b) { return strict::add(a, b); }
  AXFOLD_DEVICE static State finish(const State& sum, int64 /*count*/) { return sum; }
  AXFOLD_DEVICE static Output empty() { return Output{}; }
};

template <class T, bool kLargest>
AXFOLD_DEVICE T opposite_limit() {
  if constexpr (strict::Half<T>) {  // HIP has no numeric_limits of these
    constexpr uint16 kHighest = kSame<strict::Twin<T>, float16> ? 0x7BFF : 0x7F7F;
    return detail::bit_cast<T>(static_cast<uint16>(kLargest ? 0x8000 | kHighest : kHighest));
  } else {
    using Limits = device_std::numeric_limits<T>;
    return kLargest ? Limits::lowest() : Limits::max();
  }
}

// No limit is joined, so infinite data gives the infinity.
template <class T, bool kLargest>
struct Bounding {
  using State = Widened<T>;

  AXFOLD_DEVICE static State lift(const Boxed<T>& x) { return strict::cast<State>(unbox(x)); }
  AXFOLD_DEVICE static State join(const State& a, const State& b) {
    return strict::extreme<kLargest>(a, b);
  }
  AXFOLD_DEVICE static T finish(const State& bound, int64 /*count*/) {
    return strict::cast<T>(bound);
  }
  AXFOLD_DEVICE static T empty() { return opposite_limit<T, kLargest>(); }
};

// Elements are compared in the type of the output.
template <class T, class Output, bool kLargest>
struct Locating {
  using State = Pair<Widened<Output>, int64>;
  using Result = Pair<Output, int64>;

  AXFOLD_DEVICE static State lift(const Boxed<T>& x) {
    return {strict::cast<Widened<Output>>(strict::cast<Output>(unbox(x))), 0};
  }
  AXFOLD_DEVICE static State shifted(const State& state, int64 by) {
    return {state.first, state.second + by};
  }
  AXFOLD_DEVICE static State join(const State& a, const State& b) {
    const bool later = strict::displaces<kLargest>(b.first, a.first);
    return {unbox(detail::select(later, gpu::box(b.first), gpu::box(a.first))),
            detail::select(later, b.second, a.second)};
  }
  AXFOLD_DEVICE static Result finish(const State& state, int64 /*count*/) {
    return {strict::cast<Output>(state.first), state.second};
  }
  AXFOLD_DEVICE static Result empty() {
    return {strict::cast<Output>(opposite_limit<T, kLargest>()), 1};
  }
};

}  // namespace axfold::detail::gpu
