// The leaves of segment_fold on the CPU: a fold's, and one more.
#pragma once

#include "axfold/detail/functor/cpu.hpp"

namespace axfold::detail::cpu {
namespace {

// A call of other leaves for each segment would take longer than a short segment does.
template <class Leaves, class Inputs, class Reducer>
void fold_short_segments(const void* context, const SegmentBlock& block) {
  const Reducer& reducer = Leaves::from(context).reducer;
  const auto sink = Leaves::from(context).sink;  // which a write through it cannot change
  const Elements<Inputs, Reducer, false> row(Leaves::from(context).mapped, reducer, block.sequence);
  for (int64 i = 0, offset = block.offset; i < block.count; ++i, offset += block.stride) {
    const int64 start = block.bounds[i];
    const int64 length = block.bounds[i + 1] - start;
    const Column<Elements<Inputs, Reducer, false>> element{row, start};
    if (length != 0) {
      const auto state =
          detail::fold_many<Leaves::kBatch / 2, kLongestTableBits>(reducer, element, length);
      sink.write(offset, reducer.finish(state, length));
    } else if constexpr (Reducer::kHasInitial) {
      sink.write(offset, reducer.empty());
    }
  }
}

template <bool kVectorized, class Inputs, class Reducer, class Sink>
void segment_fold(const FoldPlan& plan, const Inputs& mapped, const Reducer& reducer,
                  const Sink& sink) {
  using Leaves = TypedLeaves<kVectorized, Inputs, Reducer, Sink>;
  const Leaves leaves{mapped, reducer, sink};
  run_segment_fold(plan, {leaves.erased(), fold_short_segments<Leaves, Inputs, Reducer>});
}

}  // namespace
}  // namespace axfold::detail::cpu
