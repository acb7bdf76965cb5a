// The loaders and the reducer that run-time expressions add to the kernels.
#pragma once

#include "axfold/detail/core/convert.hpp"
#include "axfold/detail/core/operations.hpp"
#include "axfold/detail/gpu/loader.hpp"

namespace axfold::detail::gpu {

// Axes along which an input does not move. Saying so lets the compiler load it once.
template <>
struct IndexMap<0> {
  int64 stride;

  template <class Index>
  [[nodiscard]] AXFOLD_INLINE int64 offset(Index /*index*/) const {
    return 0;
  }
};

// Gives each element's offset, and loads nothing. Adjacent offsets differ by 1.
template <class T, Placement kPlacement>
struct IndexLoader {
  using Element = T;
  using Cursor = T;

  const char* unused;  // so that its argument is laid out as an ArrayLoader's
  IndexMap<kPlacement.kept_rank> kept;
  IndexMap<kPlacement.reduced_rank> reduced;

  [[nodiscard]] AXFOLD_DEVICE Cursor sequence(int64 output) const {
    return static_cast<T>(kept.offset(output));
  }

  template <class Index>
  [[nodiscard]] AXFOLD_DEVICE T one(Cursor cursor, Index position) const {
    return cursor + static_cast<T>(reduced.offset(position));
  }

  template <int kCount, class Index>
  [[nodiscard]] AXFOLD_DEVICE Vector<T, kCount> along(Cursor cursor, Index position) const {
    if constexpr (kStep == 1 && kPlacement.reduced_rank == 1) {
      return counting<kCount>(cursor + static_cast<T>(position));
    } else if constexpr (kStep >= 0) {
      return counting<kCount>(one(cursor, position));
    } else {
      return vector_of<kCount>([&](int i) { return one(cursor, position + i); });
    }
  }

  template <int kCount, class Index>
  [[nodiscard]] AXFOLD_DEVICE Vector<T, kCount> across(Cursor cursor, Index first,
                                                       int ahead) const {
    static_assert(kStep >= 0, "along one axis, an index counts or stays");
    return counting<kCount>(one(cursor, first + ahead));
  }

  template <class Index>
  AXFOLD_DEVICE void expect(Cursor /*cursor*/, Index /*position*/) const {}

 private:
  static constexpr int kStep =
      kPlacement.access == Access::adjacent ? 1 : (kPlacement.access == Access::repeated ? 0 : -1);

  template <int kCount>
  AXFOLD_DEVICE static Vector<T, kCount> counting(T first) {
    return vector_of<kCount>([&](int i) { return first + i * kStep; });
  }
};

// Lets a broadcast input or an index go with dense ones. Inner has it as one long sequence, in the
// order of their memory.
template <class Inner, class Flat>
struct AsDense {
  using Element = typename Inner::Element;
  using Cursor = Flat;

  Inner inner;

  [[nodiscard]] AXFOLD_DEVICE Cursor origin(int64 index) const { return static_cast<Flat>(index); }

  template <int kCount, class Index>
  [[nodiscard]] AXFOLD_DEVICE Vector<Element, kCount> dense(Cursor cursor, Index index) const {
    const Flat position = cursor + static_cast<Flat>(index);
    if constexpr (kCount == 1) {
      return {{inner.one(inner.sequence(0), position)}};
    } else {
      return inner.template along<kCount>(inner.sequence(0), position);
    }
  }
};

// A scalar argument, from the low bytes of its slot.
template <class T>
AXFOLD_DEVICE T scalar_in(uint64 slot) {
  if constexpr (Floating<T>) {
    return bit_cast<T>(static_cast<If<sizeof(T) == 4, uint32, uint64>>(slot));
  } else {
    return static_cast<T>(slot);
  }
}

// Converts each field of nested Pairs.
template <class To, class From>
AXFOLD_DEVICE To convert_fields(const From& from) {
  if constexpr (requires { from.second; }) {
    return {convert_fields<decltype(To::first)>(from.first),
            convert<decltype(To::second)>(from.second)};
  } else {
    return convert<To>(from);
  }
}

// The reducer of `reduce`. A Row has one value for each operand, and a State holds the same values
// in what may be narrower types. An initial value need not fit those, and is joined as a Row.
template <class Row, class StateType, class Values, class Function>
struct Traced {
  using State = StateType;

  Values values;
  Function function;
  Row initial;
  bool has_initial;

  template <class Element>
  [[nodiscard]] AXFOLD_DEVICE State lift(const Element& element) const {
    return convert_fields<State>(values(element));
  }

  [[nodiscard]] AXFOLD_DEVICE State join(const State& left, const State& right) const {
    return convert_fields<State>(function(convert_fields<Row>(left), convert_fields<Row>(right)));
  }

  template <class Count>
  [[nodiscard]] AXFOLD_DEVICE Row finish(const State& state, const Count& /*count*/) const {
    Row row = convert_fields<Row>(state);
    if (has_initial) row = function(initial, row);
    return row;
  }

  [[nodiscard]] AXFOLD_DEVICE Row empty() const { return initial; }
};

}  // namespace axfold::detail::gpu
