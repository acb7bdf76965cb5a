// Cuts up a fold whose leaves are the caller's. Nothing here can change a bit of a result.
//
// As in schedule.hpp, outputs are cut into strips and positions into splits, and a strip's
// split is a unit of work. A unit is folded a block at a time, and each block is a subtree.
#include "axfold/detail/functor/tiling.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "cpu/functor/ranges.hpp"
#include "cpu/tasks/subtree_tasks.hpp"
#include "cpu/tasks/threads.hpp"

namespace axfold::detail::cpu {
namespace {

constexpr int64 kUnitsPerThread = 8;

struct FoldTiling : FoldReading {
  FoldTiling(const FoldPlan& plan, std::size_t state_size)
      : FoldReading(plan),
        state_bytes(static_cast<int64>(state_size)),
        threads(
            choose_threads(plan.outputs * std::max<int64>(plan.length, 1), plan.options.threads)),
        strips(plan.outputs, band, width_for(plan)) {
    cut_positions(plan.length);
    slot_bytes = round_up<int64>(strips.width * state_bytes, kCacheLine);
    worker_bytes = (levels_for(split_length / table_length) + 1) * slot_bytes;
    scratch_bytes = threads * worker_bytes + (splits > 1 ? strips.count * splits * slot_bytes : 0);
  }

  int64 state_bytes;
  int threads;

  Strips strips;
  int64 split_length = 1;
  int64 splits = 1;

  // A slot holds a strip's states. Each worker has a stack of them, and then come the units'.
  int64 slot_bytes = 0;
  int64 worker_bytes = 0;
  int64 scratch_bytes = 0;

 private:
  [[nodiscard]] int64 width_for(const FoldPlan& plan) const {
    int64 width = kStripBytes / state_bytes;
    if (!across) {
      const int64 least = uses_rows && run >= 4 * kLongestTable ? 1 : kMinStrip;
      width = std::clamp(kLongestRow / std::max<int64>(plan.length, 1), least, width);
    }
    return std::min(width, band);
  }

  void cut_positions(int64 length) {
    split_length = bit_ceil(length);
    while (threads > 1 && strips.count * splits < threads * kUnitsPerThread &&
           split_length > 8 * table_length) {
      split_length /= 2;
      splits = ceil_div(length, split_length);
    }
  }
};

// One thread's part of a run.
class FoldWorker {
 public:
  FoldWorker(const FoldPlan& plan, const FoldLeaves& leaves, const FoldTiling& tiling,
             std::byte* scratch, int number)
      : plan_(plan),
        tiling_(tiling),
        stack_(scratch + number * tiling.worker_bytes),
        folder_(plan, leaves, tiling, stack_, tiling.slot_bytes),
        partials_(scratch + tiling.threads * tiling.worker_bytes) {}

  void fold_unit(int64 unit) {
    const Strip strip = tiling_.strips[unit / tiling_.splits];
    const int64 first = unit % tiling_.splits * tiling_.split_length;
    folder_.fold(strip, plan_.first, first, std::min(first + tiling_.split_length, plan_.length));
    if (tiling_.splits == 1) return folder_.finish(strip, stack_, plan_.length, 0);
    std::memcpy(partial(unit), stack_, static_cast<std::size_t>(strip.count * tiling_.state_bytes));
  }

  // For up to `count` outputs of a strip, after its first `skipped`.
  void merge_splits(int64 strip_index, int64 skipped, int64 count) const {
    const Strip strip = tiling_.strips[strip_index];
    if (skipped >= strip.count) return;
    const Strip part{strip.first + skipped, std::min(count, strip.count - skipped)};
    std::byte* const states = partial(strip_index * tiling_.splits) + skipped * tiling_.state_bytes;
    folder_.merge(part, states, tiling_.splits);
    folder_.finish(part, states, plan_.length, 0);
  }

 private:
  [[nodiscard]] std::byte* partial(int64 unit) const {
    return partials_ + unit * tiling_.slot_bytes;
  }

  const FoldPlan& plan_;
  const FoldTiling& tiling_;
  std::byte* stack_;
  RangeFolder folder_;
  std::byte* partials_;
};

void run_with(const FoldPlan& plan, const FoldLeaves& leaves, const FoldTiling& tiling,
              std::byte* scratch) {
  const int64 units = tiling.strips.count * tiling.splits;
  const int64 share = ceil_div(units, 2 * kUnitsPerThread * tiling.threads);
  for_each_task(plan.options.executor, tiling.threads, ceil_div(units, share),
                [&](int number, int64 task, const std::atomic<bool>& failed) {
                  FoldWorker worker(plan, leaves, tiling, scratch, number);
                  const int64 end = std::min((task + 1) * share, units);
                  for (int64 unit = task * share; unit < end && !failed; ++unit)
                    worker.fold_unit(unit);
                });

  if (tiling.splits == 1) return;
  const int64 width = outputs_per_merge(tiling.splits, tiling.state_bytes);
  const int64 parts = ceil_div(tiling.strips.width, width);
  const int threads = plan.outputs > width ? tiling.threads : 1;
  for_each_task(plan.options.executor, threads, tiling.strips.count * parts,
                [&](int number, int64 task, const std::atomic<bool>& /*failed*/) {
                  FoldWorker(plan, leaves, tiling, scratch, number)
                      .merge_splits(task / parts, task % parts * width, width);
                });
}

}  // namespace

std::size_t fold_workspace_bytes(const FoldPlan& plan, std::size_t state_bytes) {
  return workspace_for(FoldTiling(plan, state_bytes).scratch_bytes, kStateAlignment);
}

void run_fold(const FoldPlan& plan, const FoldLeaves& leaves) {
  const FoldTiling tiling(plan, leaves.state_bytes);
  with_scratch<kStateAlignment>(
      plan.options.workspace, tiling.scratch_bytes,
      "fold: ", [&](std::byte* scratch) { run_with(plan, leaves, tiling, scratch); });
}

void fold_subtrees(const FoldPlan& plan, const FoldLeaves& leaves,
                   std::span<const Subtree> subtrees) {
  int64 element_bytes = 0;
  for (const FoldOperand& input : plan.inputs) element_bytes += input.view.step;
  const SubtreeTasks tasks(
      subtrees, choose_threads(plan.outputs * plan.length, plan.options.threads),
      plan.outputs * element_bytes, plan.outputs * static_cast<int64>(leaves.state_bytes));
  const auto fold = [&](const Subtree& piece) {
    FoldPlan part = plan;
    part.first = piece.first;
    part.length = piece.length;
    part.buffer = piece.buffer;
    if (!tasks.pieces_are_threaded()) part.options.threads = 1;
    run_fold(part, leaves);
  };
  const DefaultFloatEnvironment environment;
  tasks.run(plan.options.executor, fold, [&](char* left, const char* right, int64 /*length*/) {
    leaves.join(leaves.context, left, right, plan.outputs);
  });
}

}  // namespace axfold::detail::cpu
