// Segments whose leaves are the caller's. Nothing here can change a bit of a result.
#include <cstring>

#include "cpu/functor/ranges.hpp"
#include "cpu/segments/portions.hpp"
#include "cpu/tasks/threads.hpp"

namespace axfold::detail::cpu {
namespace {

constexpr int64 kSegmentsPerBlock = 64;
static_assert(kLongestTable <= Division::kShortestSpan);

struct SegmentTiling {
  SegmentTiling(const FoldPlan& plan, int64 state_bytes)
      : reading(plan),
        division(
            segments_of(plan.offsets.value()), plan.outputs, plan.length,
            reading.uses_rows ? 1 : reading.band,
            reading.across ? std::max<int64>(kStripBytes / state_bytes, 1) : kMinStrip,
            choose_threads(plan.outputs * (plan.length + Division::kSegmentCost * plan.segments),
                           plan.options.threads)),
        slot_bytes(round_up<int64>(division.strips.width * state_bytes, kCacheLine)) {
    worker_bytes =
        (levels_for(std::min(plan.length, division.span) / reading.table_length) + 1) * slot_bytes;
  }

  // Each worker has a stack of slots, and then come the spans'.
  [[nodiscard]] int64 state_bytes() const {
    return division.threads * worker_bytes + division.slots() * slot_bytes;
  }

  [[nodiscard]] int64 scratch_bytes() const {
    return state_bytes() + Portions::scratch_bytes(division);
  }

  FoldReading reading;
  Division division;
  int64 slot_bytes;
  int64 worker_bytes = 0;
};

class SegmentFoldWorker {
 public:
  SegmentFoldWorker(const FoldPlan& plan, const SegmentLeaves& leaves, const SegmentTiling& tiling,
                    const Portions& portions, std::byte* scratch, int number)
      : plan_(plan),
        leaves_(leaves),
        tiling_(tiling),
        portions_(portions),
        stack_(scratch + number * tiling.worker_bytes),
        spans_(scratch + tiling.division.threads * tiling.worker_bytes),
        folder_(plan, leaves.fold, tiling.reading, stack_, tiling.slot_bytes) {}

  void fold_task(int64 task) {
    const auto whole = [&](Strip strip, const Portion& segment, int64 end) {
      if (tiling_.reading.uses_rows && segment.length < kLongestTable)
        return fold_short(strip.first, segment.segment, end);
      folder_.fold(strip, segment.start, 0, segment.length);
      folder_.finish(strip, stack_, segment.length, segment.segment * plan_.segment_stride);
      return segment.segment + 1;
    };
    const auto part = [&](Strip strip, const Portion& span, int64 slot) {
      const int64 first = span.position - span.start;
      folder_.fold(strip, span.start, first, first + span.length);
      std::memcpy(spans_ + slot * tiling_.slot_bytes, stack_,
                  static_cast<std::size_t>(strip.count) * leaves_.fold.state_bytes);
    };
    portions_.for_each(task, whole, part);
  }

  void finish_cut_segments() const {
    portions_.for_each_cut([&](Strip strip, const Portion& segment, int64 slot) {
      std::byte* const first = spans_ + slot * tiling_.slot_bytes;
      folder_.merge(strip, first, ceil_div(segment.length, tiling_.division.span));
      folder_.finish(strip, first, segment.length, segment.segment * plan_.segment_stride);
    });
  }

 private:
  // Takes a block of the short segments from `first` on, and returns the next.
  [[nodiscard]] int64 fold_short(int64 output, int64 first, int64 end) const {
    int64 bounds[kSegmentsPerBlock + 1];
    bounds[0] = portions_.offset(first);
    int64 count = 0;
    for (; count < std::min(kSegmentsPerBlock, end - first); ++count) {
      bounds[count + 1] = portions_.offset(first + count + 1, bounds[count]);
      if (bounds[count + 1] - bounds[count] >= kLongestTable) break;
    }
    SegmentBlock block{{},
                       bounds,
                       count,
                       plan_.result.offset(output) + first * plan_.segment_stride,
                       plan_.segment_stride};
    for (std::size_t i = 0; i < plan_.inputs.size(); ++i) {
      block.sequence.offsets[i] = plan_.inputs[i].kept.offset(output);
    }
    leaves_.short_segments(leaves_.fold.context, block);
    return first + count;
  }

  const FoldPlan& plan_;
  const SegmentLeaves& leaves_;
  const SegmentTiling& tiling_;
  const Portions& portions_;
  std::byte* stack_;
  std::byte* spans_;
  RangeFolder folder_;
};

}  // namespace

std::size_t segment_fold_workspace_bytes(const FoldPlan& plan, std::size_t state_bytes) {
  return workspace_for(SegmentTiling(plan, static_cast<int64>(state_bytes)).scratch_bytes(),
                       kStateAlignment);
}

void run_segment_fold(const FoldPlan& plan, const SegmentLeaves& leaves) {
  const SegmentTiling tiling(plan, static_cast<int64>(leaves.fold.state_bytes));
  with_scratch<kStateAlignment>(
      plan.options.workspace, tiling.scratch_bytes(), "fold: ", [&](std::byte* scratch) {
        const Division& division = tiling.division;
        const Portions portions(division,
                                static_cast<const std::byte*>(plan.offsets.value().data()),
                                scratch + tiling.state_bytes());
        parallel_for(
            plan.options.executor, division.threads, division.tasks, [&](int number, int64 task) {
              SegmentFoldWorker(plan, leaves, tiling, portions, scratch, number).fold_task(task);
            });
        SegmentFoldWorker(plan, leaves, tiling, portions, scratch, 0).finish_cut_segments();
      });
}

}  // namespace axfold::detail::cpu
