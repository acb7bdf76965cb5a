// Calls a vectorized reducer with the compiler's vector types, as wide as the file's flags allow.
#pragma once

#include <type_traits>
#include <utility>

#include "axfold/detail/core/tree.hpp"
#include "axfold/detail/functor/adapted.hpp"
#include "axfold/detail/functor/tiling.hpp"

namespace axfold::detail::cpu {
namespace {

template <class Reducer, class Element>
struct Simd;

// nvcc refuses vector types in functions that are also for the GPU.
#if defined(__CUDACC__) || !__has_builtin(__builtin_shufflevector)

inline constexpr bool kHasVectors = false;

#else

inline constexpr bool kHasVectors = true;

#if defined(__AVX512F__)
inline constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kVectorBytes = 32;
#else
inline constexpr int kVectorBytes = 16;
#endif

// In a class of its own, or g++ drops the attribute where the type is a template's argument.
template <class T>
struct VectorOf {
  using Type [[gnu::vector_size(kVectorBytes)]] = T;
};

template <class State, class Field, std::size_t... kIndex>
constexpr bool is_made_of(std::index_sequence<kIndex...> /*fields*/) {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-braces"
  return kSame<State, Field> || (std::is_aggregate_v<State> && requires(Field field) {
           State{(static_cast<void>(kIndex), field)...};
         });
#pragma GCC diagnostic pop
}

template <class Reducer, class Element>
struct Simd {
  // Narrower integers would be promoted in scalar code, and not in vectors.
  static_assert(std::is_arithmetic_v<Element> && (sizeof(Element) == 4 || sizeof(Element) == 8),
                "axfold: a vectorized reducer takes numbers of 4 or 8 bytes; fuse can widen them");
  static_assert(!Reducer::kWantsPosition, "axfold: a vectorized lift cannot take the position");

  static constexpr int kLanes = kVectorBytes / sizeof(Element);
  using Lanes = std::make_index_sequence<kLanes>;
  using Vector = typename VectorOf<Element>::Type;
  using Core = decltype(Reducer::core);
  static_assert(ReducerOf<Core, Element> && !std::is_void_v<StateOf<Core, Vector> >,
                "axfold: a vectorized reducer must be generic over the value type");

  using Wide = Adapted<Core, Vector>;
  using State = typename Wide::State;
  using Scalar = typename Reducer::State;
  static constexpr std::size_t kFields = sizeof(State) / sizeof(Vector);
  static_assert(sizeof(State) == kLanes * sizeof(Scalar) &&
                    is_made_of<State, Vector>(std::make_index_sequence<kFields>{}),
                "axfold: a vectorized reducer's state must be one value, or an aggregate of "
                "values, of the element's type");

  template <class T>
  struct Fields {
    T at[kFields];
  };

  const Reducer& scalar;
  Wide wide{scalar.core, {}};

  // Folds 1 to 2^kLongestRowBits adjacent elements: a subtree for each bit of `count`.
  template <class Row>
  [[nodiscard]] AXFOLD_INLINE Scalar fold_row(const Row& row, int64 count) const {
    Scalar state{};
    int64 covered = 0;
    detail::prepend_subtrees<1, kLanes / 2>(scalar, row, count, int64{1}, state, covered);
    while (covered != count) {
      const int64 rest = count - covered;
      const int64 size = rest & -rest;
      const auto node = [&](int64 i) __attribute__((always_inline)) {
        return lift(row, rest - size + i * kLanes, 0, Lanes{});
      };
      const State subtrees = detail::fold_many<8, kLongestRowBits>(*this, node, size / kLanes);
      const auto subtree = [&](int i) __attribute__((always_inline)) { return lane(subtrees, i); };
      const Scalar left = detail::fold_subtree<kLanes>(scalar, subtree, 0, 1);
      state = covered == 0 ? left : scalar.join(left, state);
      covered += size;
    }
    return state;
  }

  // Folds as many of `count` adjacent sequences as fill vectors, and says how many.
  template <class Columns>
  AXFOLD_INLINE int64 fold_columns(const Columns& first, int64 count, Scalar* states) const {
    int64 done = 0;
    for (; done + kLanes <= count; done += kLanes) {
      const auto node = [&](int position) __attribute__((always_inline)) {
        return lift(first, position, done, Lanes{});
      };
      const State folded = detail::fold_subtree<kColumnPositions>(wide, node, 0, 1);
      AXFOLD_UNROLL
      for (int i = 0; i < kLanes; ++i) states[done + i] = lane(folded, i);
    }
    return done;
  }

  // Along a row, a state's lanes are consecutive subtrees. Joining neighbours in pairs turns two
  // such states into one.
  [[nodiscard]] AXFOLD_INLINE State join(const State& left, const State& right) const {
    return wide.join(every_other<0>(left, right, Lanes{}), every_other<1>(left, right, Lanes{}));
  }

  template <class Nodes, std::size_t... kLane>
  [[nodiscard]] AXFOLD_INLINE State lift(const Nodes& nodes, int64 position, int64 steps,
                                         std::index_sequence<kLane...> /*lanes*/) const {
    return wide.lift(Vector{nodes.read(position, steps + int64{kLane})...});
  }

  template <std::size_t kFirst, std::size_t... kLane>
  AXFOLD_INLINE static State every_other(const State& left, const State& right,
                                         std::index_sequence<kLane...> /*lanes*/) {
    auto fields = detail::bit_cast<Fields<Vector> >(left);
    const auto later = detail::bit_cast<Fields<Vector> >(right);
    AXFOLD_UNROLL
    for (std::size_t i = 0; i < kFields; ++i) {
      fields.at[i] = __builtin_shufflevector(fields.at[i], later.at[i], (2 * kLane + kFirst)...);
    }
    return detail::bit_cast<State>(fields);
  }

  AXFOLD_INLINE static Scalar lane(const State& state, int index) {
    const auto vectors = detail::bit_cast<Fields<Vector> >(state);
    Fields<Element> fields;
    AXFOLD_UNROLL
    for (std::size_t i = 0; i < kFields; ++i) fields.at[i] = vectors.at[i][index];
    return detail::bit_cast<Scalar>(fields);
  }
};

#endif

}  // namespace
}  // namespace axfold::detail::cpu
