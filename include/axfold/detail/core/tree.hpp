// The order. A sequence of n elements folds as
//
//   fold(x[0:1]) = lift(x[0])
//   fold(x[0:n]) = join(fold(x[0:m]), fold(x[m:n]))     m = the largest power of two below n
//
// so every aligned power-of-two range of positions is a subtree, which anyone may fold alone.
//
// A reducer is a class with
//   Value, State                what it takes, and what stands for a range of values
//   lift(value) -> State
//   join(left, right) -> State  associative; with a third parameter it is told the two sizes
//   finish(state, count)        the result for `count` elements
//   empty()                     the result for none
// and, if its state holds a position, `shifted(state, by)`: positions count from the start of the
// state's own range, so states do not depend on where that range lies.
//
// It may have `neutral()`, a state that changes no bit of another by joining it, and the members
// that reducers/range.hpp asks of one that can overflow. The built-in ones are templates over V and
// I: the accumulator and a count, as scalars or SIMD vectors.
//
// An aggregate Value or State declares kFields, by which SIMD code takes it apart.
//
// Calls are qualified, or a function of the same name beside a user's reducer could capture them.
#pragma once

#include "axfold/detail/core/arithmetic.hpp"

namespace axfold::detail {

// How much lies on each side of a join: positions, or elements not left out.
template <class Size>
struct Sizes {
  Size left;
  Size right;
};

// The two sides of a join within a complete subtree.
template <class Size>
struct EqualSizes {
  Size left;
};

template <class Size>
AXFOLD_INLINE Size right_size(const Sizes<Size>& sizes) {
  return sizes.right;
}

template <class Size>
AXFOLD_INLINE Size right_size(const EqualSizes<Size>& sizes) {
  return sizes.left;
}

// The right side's part of the whole.
template <class V, class Size>
AXFOLD_INLINE V right_share(const Sizes<Size>& sizes) {
  return V(sizes.right) / V(sizes.left + sizes.right);
}

template <class V, class Size>
AXFOLD_INLINE V right_share(const EqualSizes<Size>& /*sizes*/) {
  return V(LaneOf<V>{0.5});
}

template <class Reducer, class State, class AnySizes>
AXFOLD_INLINE State join_sized(const Reducer& reducer, const State& left, const State& right,
                               const AnySizes& sizes) {
  if constexpr (requires { reducer.join(left, right, sizes); }) {
    return reducer.join(left, right, sizes);
  } else {
    return reducer.join(left, right);
  }
}

template <class Reducer, class State, class Size>
AXFOLD_INLINE State shift_state(const Reducer& reducer, const State& state, Size by) {
  if constexpr (requires { reducer.shifted(state, by); }) {
    return reducer.shifted(state, by);
  } else {
    return state;
  }
}

// Joins the states of adjacent ranges, whose `sizes` are in positions.
template <class Reducer, class State, class AnySizes>
AXFOLD_INLINE State combine(const Reducer& reducer, const State& left, const State& right,
                            const AnySizes& sizes) {
  return detail::join_sized(reducer, left, detail::shift_state(reducer, right, sizes.left), sizes);
}

// The folds below take `node(i)`: the state of the i-th of a row of subtrees, each of `span`
// positions. For single elements it is lift(x[i]), and span is 1.

// Folds nodes first to first + kCount - 1; kCount is a power of two.
template <int kCount, class Reducer, class Node, class Index, class Size>
AXFOLD_INLINE typename Reducer::State fold_subtree(const Reducer& reducer, const Node& node,
                                                   Index first, Size span) {
  if constexpr (kCount == 1) {
    return node(first);
  } else {
    constexpr int kHalf = kCount / 2;
    const auto left = detail::fold_subtree<kHalf>(reducer, node, first, span);
    const auto right = detail::fold_subtree<kHalf>(reducer, node, first + kHalf, span);
    return detail::combine(reducer, left, right, EqualSizes<Size>{span * kHalf});
  }
}

// Puts one subtree for each bit of `count` from kBit to kLimit in front of `state`, which stands
// for the `covered` positions after them. With none covered, `state` is not read.
template <int kBit, int kLimit, class Reducer, class Node, class Index, class Size>
AXFOLD_INLINE void prepend_subtrees(const Reducer& reducer, const Node& node, Index count,
                                    Size span, typename Reducer::State& state, Size& covered) {
  if constexpr (kBit <= kLimit) {
    if ((count & kBit) != 0) {
      const auto left =
          detail::fold_subtree<kBit>(reducer, node, count & ~Index{2 * kBit - 1}, span);
      state = covered == 0
                  ? left
                  : detail::combine(reducer, left, state, Sizes<Size>{span * kBit, covered});
      covered += span * kBit;
    }
    detail::prepend_subtrees<2 * kBit, kLimit>(reducer, node, count, span, state, covered);
  }
}

// Folds 1 to 2 * kLimit - 1 nodes in straight-line code.
template <int kLimit, class Reducer, class Node>
AXFOLD_INLINE typename Reducer::State fold_few(const Reducer& reducer, const Node& node, int count,
                                               int span = 1) {
  typename Reducer::State state{};
  int covered = 0;
  detail::prepend_subtrees<1, kLimit>(reducer, node, count, span, state, covered);
  return state;
}

// Folds 1 to (kBatch << kDepth) - 1 single elements, kBatch at a time. Finished subtrees wait on a
// stack that works as a binary counter: two of one size carry into the next.
template <int kBatch, int kDepth, class Reducer, class Node, class Size>
AXFOLD_INLINE typename Reducer::State fold_many(const Reducer& reducer, const Node& node,
                                                Size count) {
  using State = typename Reducer::State;
  State waiting[kDepth];
  const Size batches = count / kBatch;
  for (Size batch = 0; batch < batches; ++batch) {
    State state = detail::fold_subtree<kBatch>(reducer, node, batch * kBatch, 1);
    int level = 0;
    for (; (batch >> level & 1) != 0; ++level) {
      state =
          detail::combine(reducer, waiting[level], state, EqualSizes<Size>{Size{kBatch} << level});
    }
    waiting[level] = state;
  }

  State state{};
  Size covered = 0;
  detail::prepend_subtrees<1, kBatch / 2>(reducer, node, count, Size{1}, state, covered);
  for (int level = 0; batches >> level != 0; ++level) {
    if ((batches >> level & 1) == 0) continue;
    const Size size = Size{kBatch} << level;
    state = covered == 0
                ? waiting[level]
                : detail::combine(reducer, waiting[level], state, Sizes<Size>{size, covered});
    covered += size;
  }
  return state;
}

}  // namespace axfold::detail
