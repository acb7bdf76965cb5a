// Instantiates the leaves of the built-in reducers that belong to part AXFOLD_PART.
#include "cpu/kernels/statistics.hpp"
#include "cpu/simd/elementwise.hpp"
#include "cpu/simd/lines.hpp"
#include "cpu/simd/logsumexp.hpp"
#include "cpu/simd/parts.hpp"
#include "cpu/simd/row_sums.hpp"
#include "cpu/simd/search.hpp"
#include "cpu/simd/short_rows.hpp"
#include "cpu/simd/small_integers.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {
namespace {

template <class Accumulator>
consteval bool serves(Fusing fusing) {
  if (fusing == Fusing::bytes) return kSame<Accumulator, int32>;
  if (fusing == Fusing::reals) return Floating<Accumulator>;
  return fusing == Fusing::reals_and_complex && Floating<RealOf<Accumulator>>;
}

template <class Folder>
void add_differences(VectorLeaves& leaves) {
  using Stored = Difference<typename Folder::Lane>;
  leaves.fused_differences = Folder::template fold_rows<Stored>;
  leaves.whole_differences = sum_whole_rows<Folder, Stored>;
}

template <class Type>
concept FindsPosition = requires { &LaneFolder<Type>::State::position; };

template <class Type, class Folder>
void add_fused(DType stored, VectorLeaves& leaves) {
  using Lane = typename Folder::Lane;
  const auto add = [&]<class Stored>(DType dtype) {
    if (stored != dtype) return;
    leaves.fused_rows = Folder::template fold_rows<Stored>;
    leaves.fused_columns = Folder::template fold_columns<Stored>;
    if constexpr (kSame<Folder, LaneFolder<Type>>)
      leaves.short_rows = fold_short_rows<Folder, Stored>;
    if constexpr (FindsPosition<Type>) {
      leaves.fused_rows =
          RowSearch<Type, Stored>::template fold_rows<Folder::template fold_rows<Stored>>;
    }
    if constexpr (RealSum<Folder>) leaves.whole_rows = sum_whole_rows<Folder, Stored>;
  };
  if constexpr (kIsComplex<typename Folder::Value>) {
    if (stored == (kSame<Lane, float> ? DType::complex64 : DType::complex128)) {
      leaves.fused_rows = Folder::template fold_rows<Lane>;
    }
  } else if constexpr (Integer<Lane>) {
    // Only whether a byte is zero counts.
    for (const DType byte : {DType::boolean, DType::uint8, DType::int8})
      add.template operator()<Boolean>(byte);
  } else {
    add.template operator()<Lane>(dtype_of<Lane>);
    if constexpr (kSame<Lane, float>) {
      add.template operator()<bfloat16>(DType::bfloat16);
      if constexpr (kConvertsHalves) add.template operator()<float16>(DType::float16);
    }
  }
}

template <class Type, class Stored>
void add_small_integers(VectorLeaves& leaves) {
  using Folder = LaneFolder<Type>;
  if constexpr (kSame<typename Folder::State, Moments<Pack<double>, Pack<double>>>) {
    leaves.fused_rows = IntegerMoments<Type, Stored>::fold_rows;
    leaves.fused_columns = IntegerMoments<Type, Stored>::fold_columns;
    leaves.merges_rows = true;
    leaves.short_rows = fold_short_rows<Folder, Stored>;
  } else if constexpr (kSame<typename Type::Lane, int32> && FindsPosition<Type>) {
    leaves.fused_rows =
        RowSearch<Type, Stored>::template fold_rows<IntegerPositions<Type, Stored>::fold_rows>;
    leaves.fused_columns = Folder::template fold_columns<Stored>;
    leaves.short_rows = fold_short_rows<Folder, Stored>;
  }
}

template <std::size_t kRow, class Accumulator, Wrapping kWrapping, bool kRangeSafe>
void set_leaves(ReducerType<kRow, Accumulator, kWrapping, kRangeSafe> /*type*/, DType stored,
                VectorLeaves& leaves) {
  constexpr std::size_t kFolding = folding_row(kRow, kWrapping == Wrapping::weighted || kRangeSafe);
  if constexpr (kFolding % AXFOLD_PARTS == AXFOLD_PART) {
    using Own = ReducerType<kRow, Accumulator, kWrapping, kRangeSafe>;
    using Finisher = LaneFolder<Own>;
    using Folding = ReducerType<kFolding, Accumulator, kWrapping, kRangeSafe>;
    using Folder = LaneFolder<Folding>;
    using Lane = typename Folder::Lane;
    static_assert(Finisher::kStateBytes == Folder::kStateBytes);
    leaves.state_bytes = Folder::kStateBytes;
    constexpr bool kPlainVectors = kWrapping == Wrapping::plain && !kRangeSafe && kLanes<Lane> > 1;
    constexpr bool kIsLogsumexp = kCpuRules[kRow].stat == Stat::logsumexp;
    using Reader = If<kPlainVectors && kIsLogsumexp, LogsumexpFolder<Own>, Folder>;
    leaves.fold = Reader::template fold_columns<Lane>;
    leaves.takes_tables = Folder::kTakesTables && kSame<Reader, Folder>;
    leaves.join = Folder::join;
    leaves.finish = Finisher::finish;
    leaves.unpack = Folder::unpack;
    leaves.elementwise = {Elementwise<Folding>::lift, Elementwise<Folding>::join,
                          Elementwise<Own>::finish};
    if constexpr (requires(typename Folder::State state) { Folder::Reducer::settled(state); }) {
      leaves.settled = Folder::settled;
    }
    if constexpr (Own::kCanLeaveRange) leaves.in_range = Finisher::in_range;
    if constexpr (!kRangeSafe && kLanes<Lane> > 1 && !kIsLogsumexp && !kIsComplex<Accumulator>) {
      leaves.fold_lines =
          LineFolder<Folding>::template fold<ignores_order(Folding::kRules, Integer<Lane>)>;
      leaves.pad_lines = LineFolder<Folding>::pad;
    }
    // For rows that this takes faster than a condenser does, in the lanes that narrow integers have
    // by default.
    constexpr Condensed kGoal = kCpuRules[kFolding].condensed;
    constexpr bool kTakesIntegers =
        kGoal == Condensed::to_sum || kGoal == Condensed::to_sum_of_squares
            ? kSame<Accumulator, double> || kSame<Accumulator, uint64>
            : kSame<Accumulator, int32> && kGoal != Condensed::never;
    if constexpr (kPlainVectors) {
      visit_dtype(stored, [&]<class Stored>(std::type_identity<Stored>) {
        if constexpr (SmallInteger<Stored>) add_small_integers<Folding, Stored>(leaves);
        if constexpr (kTakesIntegers && (SmallInteger<Stored> || kSame<Stored, int32>))
          leaves.short_rows = fold_short_rows<Folder, Stored>;
      });
    }
    if constexpr (kPlainVectors && serves<Accumulator>(kCpuRules[kFolding].fusing)) {
      add_fused<Folding, Reader>(stored, leaves);
      if constexpr (kCpuRules[kRow].reads_differences) add_differences<Folder>(leaves);
    }
  }
}

}  // namespace

#if AXFOLD_PART == 0
VectorLeaves find_multiplying_leaves(DType factors) {
  return visit_factors(factors, []<class Type>(Type) {
    using Folder = LaneFolder<Type>;
    using Lane = typename Type::Lane;
    VectorLeaves leaves{};
    leaves.fold = Folder::template fold_columns<Lane>;
    if constexpr (kLanes<Lane> > 1) leaves.fold_lines = LineFolder<Type>::template fold<false>;
    if constexpr (kLanes<Lane> > 1 && !kIsComplex<typename Folder::Value>) {
      leaves.fused_columns = leaves.fold;
      leaves.fused_rows = Folder::template fold_rows<Lane>;
      add_differences<Folder>(leaves);
    }
    return leaves;
  });
}
#endif

template <int kPart>
void find_leaves(const Fold& fold, Wrapping wrapping, DType stored, VectorLeaves& leaves) {
  visit_reducer_type(fold, wrapping, [&](auto type) { set_leaves(type, stored, leaves); });
}

template void find_leaves<AXFOLD_PART>(const Fold&, Wrapping, DType, VectorLeaves&);

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
