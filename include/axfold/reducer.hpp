// What a user's reducer is. Either an associative function of two values, or a class with
//
//   State lift(Element x) const               or lift(x, std::int64_t position)
//   State join(State left, State right) const associative; `left` always comes earlier
//   Result finish(State state) const          optional; or finish(state, std::int64_t count)
//
// A function's state is what it returns for two elements. Any of them may be static or a template.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "axfold/detail/core/basics.hpp"

// Marks a function that must run on a GPU too, where nvcc or hipcc compiles the file.
#if defined(AXFOLD_GPU_COMPILER)
#define AXFOLD_HOST_DEVICE __host__ __device__
#else
#define AXFOLD_HOST_DEVICE
#endif

namespace axfold {

inline constexpr std::size_t kMaxStateBytes = 256;

namespace detail {

struct NoInitial {};

// A reducer, and what with_initial and vectorized have said of it.
template <class Core, class Initial = NoInitial, bool kVectors = false>
struct Configured {
  using CoreType = Core;
  using InitialType = Initial;
  static constexpr bool kHasInitial = !std::is_same_v<Initial, NoInitial>;
  static constexpr bool kVectorized = kVectors;

  Core core;
  Initial initial;
};

template <class Core>
constexpr Configured<std::decay_t<Core>> configured(const Core& core) {
  return {core, {}};
}

template <class Core, class Initial, bool kVectors>
constexpr auto configured(const Configured<Core, Initial, kVectors>& reducer) {
  return reducer;
}

template <class R>
using ConfiguredOf = decltype(detail::configured(std::declval<const R&>()));

template <class R, class Element>
concept LiftsAt = requires(const R& r, const Element& x, std::int64_t at) { r.lift(x, at); };

template <class R, class Element>
concept Lifts = LiftsAt<R, Element> || requires(const R& r, const Element& x) { r.lift(x); };

// Converting instead could narrow a result in silence.
template <class Result, class State>
concept IsState = std::is_same_v<std::remove_cvref_t<Result>, State>;

template <class R, class State>
concept Joins = requires(const R& r, const State& s) {
  { r.join(s, s) } -> IsState<State>;
};

template <class R, class State>
concept JoinsByCall = requires(const R& r, const State& s) {
  { r(s, s) } -> IsState<State>;
};

template <class R, class State>
concept FinishesWithCount =
    requires(const R& r, const State& s, std::int64_t n) { r.finish(s, n); };

template <class R, class State>
concept Finishes =
    FinishesWithCount<R, State> || requires(const R& r, const State& s) { r.finish(s); };

// A finish that cannot be called is a mistake, not the absence of one.
template <class R, class State>
concept NamesFinish = requires { &R::finish; } || requires(R& r, State& s) { r.finish(s); } ||
                      requires(R& r, State& s, std::int64_t n) { r.finish(s, n); };

template <class R, class T>
concept BinaryFunction = requires(const R& r, const T& x) { r(x, x); };

// As a type_identity; void if R takes no such element.
template <class R, class Element>
constexpr auto find_state() {
  using std::declval, std::type_identity, std::remove_cvref_t;
  using X = const Element&;
  if constexpr (LiftsAt<R, Element>) {
    using State = decltype(declval<const R&>().lift(declval<X>(), std::int64_t{}));
    return type_identity<remove_cvref_t<State>>{};
  } else if constexpr (Lifts<R, Element>) {
    return type_identity<remove_cvref_t<decltype(declval<const R&>().lift(declval<X>()))>>{};
  } else if constexpr (BinaryFunction<R, Element>) {
    using State = decltype(declval<const R&>()(declval<X>(), declval<X>()));
    return type_identity<remove_cvref_t<State>>{};
  } else {
    return type_identity<void>{};
  }
}

template <class R, class Element>
using StateOf = typename decltype(find_state<R, Element>())::type;

enum class Flaw { none, lift, join, function, finish, copying, size, initial };

template <class Reducer, class Element>
constexpr Flaw find_flaw() {
  using R = typename ConfiguredOf<Reducer>::CoreType;
  using Initial = typename ConfiguredOf<Reducer>::InitialType;
  using State = StateOf<R, Element>;
  if constexpr (std::is_void_v<State>) {
    return Flaw::lift;
  } else if constexpr (Lifts<R, Element> && !Joins<R, State>) {
    return Flaw::join;
  } else if constexpr (!Lifts<R, Element> &&
                       !(std::is_constructible_v<State, const Element&> && JoinsByCall<R, State>)) {
    return Flaw::function;
  } else if constexpr (NamesFinish<R, State> && !Finishes<R, State>) {
    return Flaw::finish;
  } else if constexpr (!std::is_trivially_copyable_v<State>) {
    return Flaw::copying;
  } else if constexpr (sizeof(State) > kMaxStateBytes) {
    return Flaw::size;
  } else if constexpr (ConfiguredOf<Reducer>::kHasInitial &&
                       !std::is_convertible_v<const Initial&, State>) {
    return Flaw::initial;
  } else {
    return Flaw::none;
  }
}

// Stops the compiler with one message if there is a flaw.
template <class Reducer, class Element>
constexpr bool check_reducer() {
  constexpr Flaw kFlaw = find_flaw<Reducer, Element>();
  static_assert(kFlaw != Flaw::lift,
                "axfold: the reducer needs `State lift(Element) const`, or must be a function of "
                "two of the input's elements");
  static_assert(
      kFlaw != Flaw::join,
      "axfold: the reducer needs `State join(State, State) const`, with exactly the State "
      "that lift returns");
  static_assert(kFlaw != Flaw::function,
                "axfold: the function must take two of its own results and return that type, and "
                "an element must "
                "convert to one; otherwise write a class with lift and join");
  static_assert(kFlaw != Flaw::finish,
                "axfold: finish must be const, and take (State) or (State, std::int64_t count)");
  static_assert(kFlaw != Flaw::copying, "axfold: the reducer's state must be trivially copyable");
  static_assert(kFlaw != Flaw::size, "axfold: the reducer's state is larger than kMaxStateBytes");
  static_assert(kFlaw != Flaw::initial,
                "axfold: the initial value must convert to the reducer's state");
  return kFlaw == Flaw::none;
}

}  // namespace detail

// Whether R can fold elements of this type.
template <class R, class Element>
concept ReducerOf = detail::find_flaw<R, Element>() == detail::Flaw::none;

// `initial` is a state. It is joined once, on the left, at the end, and stands for an empty
// sequence.
template <class Reducer, class Initial>
constexpr auto with_initial(const Reducer& reducer, Initial initial) {
  using Given = detail::ConfiguredOf<Reducer>;
  static_assert(!Given::kHasInitial, "axfold: the reducer has an initial value already");
  return detail::Configured<typename Given::CoreType, Initial, Given::kVectorized>{
      detail::configured(reducer).core, initial};
}

// Says that lift and join are generic over the value type, so that the CPU may call them with SIMD
// vectors of elements. The state is then one value, or an aggregate of values.
//
// On vectors a true comparison is -1, not 1, and ?: evaluates both sides. So use a comparison only
// as the condition of ?:, and never to guard an operation that can trap.
template <class Reducer>
constexpr auto vectorized(const Reducer& reducer) {
  using Given = detail::ConfiguredOf<Reducer>;
  const Given given = detail::configured(reducer);
  return detail::Configured<typename Given::CoreType, typename Given::InitialType, true>{
      given.core, given.initial};
}

}  // namespace axfold
