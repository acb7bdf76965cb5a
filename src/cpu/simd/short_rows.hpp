// Rows of a few elements without gaps. Whole vectors of them are loaded, and then taken apart.
#pragma once

#include "cpu/simd/fold.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

template <class Folder, class Stored, int kLength>
AXFOLD_INLINE void fold_rows_of_length(const typename Folder::Reducer& reducer, const Block& block,
                                       int64 done, Stack stack) {
  using Lane = typename Folder::Lane;
  constexpr int64 kBytes = Folder::kWidth * sizeof(Stored);
  const std::byte* rows = nullptr;
  const auto vector = [&](int i) AXFOLD_INLINE_LAMBDA {
    if (i * kBytes % kCacheLine == 0) prefetch(rows, i * kBytes + block.re.ahead);
    return load<Lane, Stored>(rows + i * kBytes);
  };
  for (int64 table = 0, lane = 0; table <= block.more_tables; ++table) {
    rows = block.re.data + table * block.table_stride;
    for (const int64 end = lane + block.lanes; lane < end;
         lane += Folder::kWidth, rows += kLength * kBytes) {
      if constexpr (kLength == 3) {
        const Pack<Lane> mixed[] = {vector(0), vector(1), vector(2)};
        const auto pair = combine(reducer, reducer.lift(spaced_lanes<0>(mixed)),
                                  reducer.lift(spaced_lanes<1>(mixed)), EqualSizes<int32>{1});
        Folder::push(reducer, pair, 2, 0, stack, lane);
        Folder::push(reducer, reducer.lift(spaced_lanes<2>(mixed)), 1, 2, stack, lane);
      } else {
        const auto lifted = [&](int i) AXFOLD_INLINE_LAMBDA { return reducer.lift(vector(i)); };
        Folder::push(reducer, fold_adjacent<kLength, Lane>(reducer, lifted), kLength, done, stack,
                     lane);
      }
    }
  }
}

// A leaf for VectorLeaves::short_rows.
template <class Folder, class Stored>
void fold_short_rows(const Parameters& parameters, const Block& given, int64 done, Stack stack) {
  const auto reducer = make_reducer<typename Folder::Reducer>(parameters);
  const Block block = given;  // a copy stays in registers while states are stored
  [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) AXFOLD_INLINE_LAMBDA {
    ((block.positions == kShortRowLengths[kIndex]
          ? fold_rows_of_length<Folder, Stored, kShortRowLengths[kIndex]>(reducer, block, done,
                                                                          stack)
          : void()),
     ...);
  }(std::make_index_sequence<std::size(kShortRowLengths)>{});
}

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
