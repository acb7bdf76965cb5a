#include "cpu/kernels/scalar.hpp"

#include <bit>

#include "cpu/kernels/statistics.hpp"
#include "cpu/kernels/value.hpp"

namespace axfold::detail::cpu {
namespace {

template <class To, class From>
void store_results(const std::byte* results, int64 count, std::byte* to, int64 stride) {
  const auto* from = reinterpret_cast<const From*>(results);
  constexpr int64 kSize = sizeof(To);
  if (stride == kSize) {  // on its own, so that it is vectorised
    for (int64 i = 0; i < count; ++i) write(to + i * kSize, to_result<To>(from[i]));
  } else {
    for (int64 i = 0; i < count; ++i) write(to + i * stride, to_result<To>(from[i]));
  }
}

template <class From>
auto find_store(DType result) {
  return visit_dtype(result, []<class To>(std::type_identity<To>) -> decltype(ScalarLeaves::store) {
    constexpr bool kIntegral = Integer<To> || kSame<To, Boolean>;
    if constexpr ((kIsComplex<From> && !kIsComplex<To>) || (kIntegral && !Integer<From>) ||
                  (NarrowFloat<To> && sizeof(To) == 1)) {
      return nullptr;  // the checks never ask for these
    } else {
      return store_results<To, From>;
    }
  });
}

template <class Type>
struct ScalarFolder {
  using Lane = typename Type::Lane;
  using Reducer = typename ScalarTypes<Type>::Reducer;
  using State = typename ScalarTypes<Type>::State;
  using Result = typename ScalarTypes<Type>::Result;
  static_assert(sizeof(State) <= kMaxScalarStateBytes && sizeof(Result) <= kMaxResultBytes);

  static void fold(const Parameters& parameters, const Block& block, std::byte* state) {
    // Straight-line code pays only where an element costs less than the counter does.
    constexpr int kBatch = sizeof(State) == sizeof(Lane) ? 8 : 2;
    constexpr int kDepth = std::bit_width(uint64{kMaxScalarLength / kBatch});
    const auto reducer = make_reducer<Reducer>(parameters);
    const auto element = [&](int64 position) AXFOLD_INLINE_LAMBDA {
      const auto part = [&](const Plane& plane) AXFOLD_INLINE_LAMBDA {
        return read<Lane>(plane.data + position * plane.position_stride);
      };
      return reducer.lift(assemble<typename Reducer::Value>(block, part));
    };
    write(state, fold_many<kBatch, kDepth>(reducer, element, block.positions));
  }

  static void merge(const Parameters& parameters, std::byte* states, int64 stride, int64 span,
                    int64 length) {
    const auto reducer = make_reducer<Reducer>(parameters);
    for (; span < length; span *= 2, stride *= 2) {
      for (int64 left = 0; (left + 1) * span < length; left += 2) {
        std::byte* state = states + left * stride;
        const Sizes<int64> sizes{span, lesser(span, length - (left + 1) * span)};
        write(state, combine(reducer, read<State>(state), read<State>(state + stride), sizes));
      }
    }
  }

  static void finish(const Parameters& parameters, const std::byte* state, int64 length,
                     std::byte* result) {
    const auto reducer = make_reducer<Reducer>(parameters);
    write(result,
          Result(length == 0 ? reducer.empty() : reducer.finish(read<State>(state), length)));
  }

  static bool in_range([[maybe_unused]] const std::byte* state) {
    if constexpr (ShowsRange<Reducer>) return Reducer::in_range(read<State>(state));
    return false;  // a product's state cannot show it
  }

  template <class Folder>
  static ScalarLeaves leaves(DType result) {
    static_assert(sizeof(typename Folder::State) == sizeof(State));
    ScalarLeaves found{sizeof(State),
                       sizeof(Result),
                       Folder::fold,
                       Folder::merge,
                       finish,
                       find_store<Result>(result),
                       {},
                       {}};
    if constexpr (Type::kCanLeaveRange) found.in_range = in_range;
    if constexpr (requires(State state) { Reducer::settled(state); }) {
      found.settled = [](const std::byte* state) { return Reducer::settled(read<State>(state)); };
    }
    return found;
  }
};

template <std::size_t kRow, class Accumulator, Wrapping kWrapping, bool kRangeSafe>
ScalarLeaves leaves_of(ReducerType<kRow, Accumulator, kWrapping, kRangeSafe> type, DType result) {
  constexpr std::size_t kFolding = folding_row(kRow, kWrapping == Wrapping::weighted || kRangeSafe);
  using Folder = ScalarFolder<ReducerType<kFolding, Accumulator, kWrapping, kRangeSafe>>;
  return ScalarFolder<decltype(type)>::template leaves<Folder>(result);
}

}  // namespace

ScalarLeaves scalar_leaves(const Fold& fold, Wrapping wrapping) {
  ScalarLeaves leaves{};
  visit_reducer_type(fold, wrapping, [&](auto type) { leaves = leaves_of(type, fold.result); });
  return leaves;
}

decltype(ScalarLeaves::fold) multiplying_fold(DType factors) {
  return visit_factors(factors, []<class Type>(Type) { return &ScalarFolder<Type>::fold; });
}

}  // namespace axfold::detail::cpu
