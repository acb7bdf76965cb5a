// Reducers made of other reducers.
#pragma once

#include "axfold/detail/core/pair.hpp"
#include "axfold/detail/core/tree.hpp"

namespace axfold::detail {

// Applies a function to each element before lifting it.
template <class Inner, class Function>
struct Mapped : Inner {
  Function function;

  template <class Element>
  [[nodiscard]] AXFOLD_INLINE typename Inner::State lift(const Element& element) const {
    return Inner::lift(function(element));
  }
};

// Two reducers over the same elements; nest it for more.
template <class First, class Second>
struct Both {
  using State = Pair<typename First::State, typename Second::State>;

  First first;
  Second second;

  template <class Element>
  [[nodiscard]] AXFOLD_INLINE State lift(const Element& element) const {
    return {first.lift(element), second.lift(element)};
  }

  template <class AnySizes>
  [[nodiscard]] AXFOLD_INLINE State join(const State& a, const State& b,
                                         const AnySizes& sizes) const {
    return {combine(first, a.first, b.first, sizes), combine(second, a.second, b.second, sizes)};
  }

  template <class Count>
  [[nodiscard]] AXFOLD_INLINE auto finish(const State& state, const Count& count) const {
    return pair(first.finish(state.first, count), second.finish(state.second, count));
  }

  [[nodiscard]] AXFOLD_INLINE auto empty() const { return pair(first.empty(), second.empty()); }

 private:
  template <class A, class B>
  AXFOLD_INLINE static Pair<A, B> pair(const A& a, const B& b) {
    return {a, b};
  }
};

template <class First, class Second>
AXFOLD_INLINE Both<First, Second> both(const First& first, const Second& second) {
  return {first, second};
}

}  // namespace axfold::detail
