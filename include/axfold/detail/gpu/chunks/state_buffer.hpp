// What lets the ordinary kernels fold parts of a chunk, and leave states instead of results.
#pragma once

#include "axfold/detail/core/convert.hpp"
#include "axfold/detail/core/pair.hpp"
#include "axfold/detail/core/subtree.hpp"
#include "axfold/detail/gpu/index_map.hpp"
#include "axfold/detail/gpu/refold.hpp"

namespace axfold::detail::gpu {

template <class T>
inline constexpr bool kIsPair = false;
template <class First, class Second>
inline constexpr bool kIsPair<Pair<First, Second>> = true;

// Stored is a state, or nested Pairs of those that each have an array.
template <class Stored>
struct StateBuffer {
  char* data;
  int64 outputs;

  template <class State>
  AXFOLD_DEVICE void put(int64 output, const State& state) const {
    if constexpr (kIsPair<Stored>) {
      first().put(output, state.first);
      second().put(output, state.second);
    } else {
      StateArray<Stored>{data, outputs}.put(output, detail::convert_state<Stored>(state));
    }
  }

  template <class State>
  [[nodiscard]] AXFOLD_DEVICE State get(int64 output) const {
    if constexpr (kIsPair<Stored>) {
      return {first().template get<decltype(State::first)>(output),
              second().template get<decltype(State::second)>(output)};
    } else {
      return detail::convert_state<State>(StateArray<Stored>{data, outputs}.get(output));
    }
  }

  [[nodiscard]] AXFOLD_DEVICE char* end() const {
    if constexpr (kIsPair<Stored>) {
      return second().end();
    } else {
      return data + state_array_bytes(outputs, sizeof(Stored));
    }
  }

 private:
  [[nodiscard]] AXFOLD_DEVICE auto first() const {
    return StateBuffer<decltype(Stored::first)>{data, outputs};
  }
  [[nodiscard]] AXFOLD_DEVICE auto second() const {
    return StateBuffer<decltype(Stored::second)>{first().end(), outputs};
  }
};

template <class Stored, int kRank>
struct StateBufferStorer {
  StateBuffer<Stored> buffer;
  IndexMap<kRank> order;  // counts states

  template <class State>
  AXFOLD_DEVICE void put(int64 output, const State& state) const {
    buffer.put(order.offset(output), state);
  }
};

template <class Reducer>
struct Unfinished : Reducer {
  using State = typename Reducer::State;

  template <class Count>
  [[nodiscard]] AXFOLD_DEVICE auto finish(const State& state, const Count& /*count*/) const {
    if constexpr (CanRefold<Reducer>) {
      return gpu::as_safe(this->safe, state);
    } else {
      return state;
    }
  }
};

template <class Reducer>
AXFOLD_DEVICE Unfinished<Reducer> unfinished(const Reducer& reducer) {
  return {reducer};
}

// Has neighbouring blocks of Inner's positions as sequences of their own, one block of all its
// outputs after another.
template <class Inner, class Position>
struct WindowLoader {
  using Element = typename Inner::Element;
  struct Cursor {
    typename Inner::Cursor inner;
    Position first;
  };

  Inner inner;
  int64 first;
  int64 length;
  Divisor outputs;

  [[nodiscard]] AXFOLD_DEVICE Cursor sequence(int64 output) const {
    const auto [block, own] = outputs.divide(output);
    return {inner.sequence(own), static_cast<Position>(first + block * length)};
  }

  template <class Index>
  [[nodiscard]] AXFOLD_DEVICE Element one(const Cursor& cursor, Index position) const {
    return inner.one(cursor.inner, at(cursor, position));
  }

  template <int kCount, class Index>
  [[nodiscard]] AXFOLD_DEVICE auto along(const Cursor& cursor, Index position) const {
    return inner.template along<kCount>(cursor.inner, at(cursor, position));
  }

  template <int kCount, class Index>
  [[nodiscard]] AXFOLD_DEVICE auto across(const Cursor& cursor, Index position, int ahead) const {
    return inner.template across<kCount>(cursor.inner, at(cursor, position), ahead);
  }

 private:
  template <class Index>
  AXFOLD_DEVICE static Position at(const Cursor& cursor, Index position) {
    return cursor.first + static_cast<Position>(position);
  }
};

}  // namespace axfold::detail::gpu
