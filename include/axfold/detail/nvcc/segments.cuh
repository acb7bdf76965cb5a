// The GPU's side of segment_fold. Each compiles two kernels: a warp folds one sequence, or one for
// each lane where neighbouring sequences are nearer in memory.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include "axfold/detail/core/arithmetic.hpp"
#include "axfold/detail/nvcc/fold.cuh"
#include "axfold/detail/nvcc/segmented.cuh"

namespace axfold::detail::gpu {

// Counts the positions of a FusedLoader's elements from their segment's start.
template <class Inner>
struct FromSegmentStart {
  using Element = typename Inner::Element;
  using Cursor = Pair<typename Inner::Cursor, int64>;

  Inner inner;

  [[nodiscard]] AXFOLD_DEVICE Cursor segment(int64 sequence, int64 begin) const {
    return {inner.sequence(sequence), begin};
  }

  [[nodiscard]] AXFOLD_DEVICE Element one(const Cursor& cursor, int64 position) const {
    Element element = inner.one(cursor.first, position);
    element.position -= cursor.second;
    return element;
  }

  template <int kCount>
  [[nodiscard]] AXFOLD_DEVICE auto along(const Cursor& cursor, int64 position) const {
    return gpu::vector_of<kCount>([&](int i) { return one(cursor, position + i); });
  }
};

// The CPU refuses an empty segment that has no initial value. The host cannot see a GPU's, so it
// gets a stated result.
template <class Reducer>
struct WithEmptySegments : Reducer {
  [[nodiscard]] AXFOLD_DEVICE auto empty() const {
    using Result = decltype(this->finish(std::declval<typename Reducer::State>(), 1));
    if constexpr (requires(const Reducer& reducer) { reducer.empty(); }) {
      return Reducer::empty();
    } else if constexpr (Floating<Result>) {
      return quiet_nan<Result>();
    } else if constexpr (std::is_trivially_destructible_v<Result>) {
      return unbox(Boxed<Result>{});
    } else {
      return Result{};
    }
  }
};

// The plan has offsets, at least one segment and at least one output.
template <class Inputs, class Adapted>
class SegmentFoldLauncher;

template <class Function, class Indices, class... Accesses, class Adapted>
class SegmentFoldLauncher<MappedInputs<Function, Indices, Accesses...>, Adapted> {
  using Reducer = WithEmptySegments<Fusing<Function, Indices, Adapted>>;
  using Elements = FusedLoader<Indices, ElementReader<Accesses>...>;
  template <int kGroup>
  using Shape = SegmentShape<kGroup, 1, (sizeof(Loaded<Accesses>) + ...), kSlotBytes<Reducer>>;

 public:
  explicit SegmentFoldLauncher(const FoldPlan& plan)
      : plan_(plan),
        is_wide_(plan.prefers_columns && 4 * plan.outputs > kWarpSize),
        launch_((is_wide_ ? Shape<kWarpSize>::launch : Shape<1>::launch)(
            hardware_of(plan.device), plan.outputs, plan.segments, plan.length)) {}

  [[nodiscard]] std::size_t workspace_bytes() const { return launch_.workspace_bytes(); }

  // The plan is bound to the sink.
  template <class Sink>
  void run(const MappedInputs<Function, Indices, Accesses...>& mapped, const Adapted& adapted,
           const Sink& sink) const {
    const View& offsets = *plan_.offsets;
    const ClampedOffsets<int64> cuts{{static_cast<const char*>(offsets.data()),
                                      offsets.byte_strides()[0], plan_.segments, plan_.length,
                                      offsets.dtype() == DType::int64}};
    const Operation<FromSegmentStart<Elements>, Reducer, SinkStorer<Sink>> operation{
        {Elements::of(plan_, mapped, false)},
        {{adapted, mapped.function}},
        {sink, repeated(plan_.result, {plan_.segments, plan_.segment_stride})}};
    with_workspace(plan_, workspace_bytes(), [&](void* workspace, GpuStream stream) {
      char* const scratch = aligned_scratch(workspace);
      return is_wide_
                 ? enqueue_segments<Shape<kWarpSize>>(launch_, cuts, operation, scratch, stream)
                 : enqueue_segments<Shape<1>>(launch_, cuts, operation, scratch, stream);
    });
  }

 private:
  const FoldPlan& plan_;
  bool is_wide_;
  SegmentLaunch launch_;
};

}  // namespace axfold::detail::gpu
