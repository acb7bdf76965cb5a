// Sequences that run across memory: they are made of lines, and it is neighbouring lines that lie
// side by side. Neighbouring threads walk neighbouring lines in step, so their loads coalesce.
//
// Lines start anywhere in the tree, so the nodes of one block are not neighbours. A first launch
// writes them all to scratch memory, and a second folds them.
#pragma once

#include "axfold/detail/gpu/grid.hpp"
#include "axfold/detail/gpu/rows.hpp"
#include "axfold/detail/gpu/thread.hpp"

namespace axfold::detail::gpu {

// Turns consecutive elements from any start into aligned subtrees of kSpan positions. At each level
// one bit of the start says whether two subtrees in a row are a pair, or the first completes the
// one carried over. So the subtrees lag the reads, and unless the start is aligned the first is
// junk.
template <class State, int kSpan>
struct Realigner {
  Realigner<State, kSpan / 2> below;
  State carried;

  template <class Reducer, class Index>
  AXFOLD_DEVICE State pair(const Reducer& reducer, Index start, const State& a, const State& b) {
    const bool odd = (start & kSpan / 2) != 0;
    const State left = select(odd, carried, a);
    carried = b;
    return combine(reducer, left, select(odd, a, b), EqualSizes<int>{kSpan / 2});
  }

  // Takes kSpan elements of a batch that is in registers.
  template <class Reducer, class Index, class Batch>
  AXFOLD_DEVICE State take(const Reducer& reducer, Index start, const Batch& batch, int first) {
    const State a = below.take(reducer, start, batch, first);
    const State b = below.take(reducer, start, batch, first + kSpan / 2);
    return pair(reducer, start, a, b);
  }

  // Reads kSpan elements from `position` on, a batch at a time.
  template <int kBatch, class Reducer, class Index, class Load>
  AXFOLD_DEVICE State read(const Reducer& reducer, Index start, const Load& load, Index position) {
    if constexpr (kSpan == kBatch) {
      return take(reducer, start, load(position), 0);
    } else {
      State earlier{};
      State latest{};
      AXFOLD_KEEP_LOOP
      for (int half = 0; half < 2; ++half) {
        earlier = latest;
        latest = below.template read<kBatch>(reducer, start, load, position + half * (kSpan / 2));
      }
      return pair(reducer, start, earlier, latest);
    }
  }
};

template <class State>
struct Realigner<State, 1> {
  template <class Reducer, class Index, class Batch>
  AXFOLD_DEVICE State take(const Reducer& reducer, Index /*start*/, const Batch& batch, int first) {
    return reducer.lift(batch[first]);
  }
};

// A thread writes the nodes that start in one piece of one line.
template <KernelShape kShape, class Job>
AXFOLD_DEVICE void write_line_nodes(const Job& job) {
  using Index = typename Job::Index;
  using State = typename Job::State;
  constexpr int kBatch = kShape.vector;
  constexpr int kNode = node_of(kShape);
  const Tiling& tiling = job.tiling;
  const auto [rest, line] =
      tiling.lines.divide(int64{block_index()} * block_threads() + thread_index());
  const auto [output, piece] = tiling.pieces.divide(rest);
  if (output >= tiling.outputs) return;

  const auto length = static_cast<Index>(tiling.length);
  const auto start = static_cast<Index>(line * tiling.line + piece * tiling.piece);
  const auto end = static_cast<Index>(lesser(start + tiling.piece, (line + 1) * tiling.line));
  const auto cursor = job.loader.sequence(output);
  const auto load = [&](Index position) {
    return job.loader.template along<kBatch>(cursor, position);
  };
  // Nodes wait in shared memory. Stored one by one, each would leave the cache in a sector of its
  // own.
  auto* const waiting = shared_memory<Slot<State>>(0) + thread_index();
  int count = 0;

  const Index lag = start % kNode;
  Realigner<State, kNode> realigner{};
  Index first = start - lag;
  AXFOLD_KEEP_LOOP
  for (; first < end && first + lag + kNode <= length; first += kNode) {
    const State state = realigner.template read<kBatch>(job.reducer, start, load, first + lag);
    if (first >= start) waiting[count++ * block_threads()].state = state;
  }
  // For the sequence's last two nodes, reading ahead would pass its end.
  AXFOLD_KEEP_LOOP
  for (first += first < start ? kNode : 0; first < end; first += kNode) {
    const auto batch = [&](int batch_first, int rest) {
      const auto element = [&](int i) { return job.loader.one(cursor, first + batch_first + i); };
      return fold_batch<kBatch / 4>(job.reducer, element, rest);
    };
    const auto positions = static_cast<int>(lesser<Index>(kNode, length - first));
    waiting[count++ * block_threads()].state =
        fold_in_batches<kBatch / 4, kShape.depth + 2>(job.reducer, batch, 0, positions);
  }
  auto* const nodes = reinterpret_cast<Slot<State>*>(job.scratch.nodes) +
                      output * tiling.sequence_nodes + ceil_div<Index>(start, kNode);
  for (int i = 0; i < count; ++i) nodes[i] = waiting[i * block_threads()];
}

// With only a few lines, a warp's threads would read far apart. Instead a warp folds one node, and
// its neighbours find those of the other lines in the cache.
template <KernelShape kShape, class Job>
AXFOLD_DEVICE void write_warp_node(const Job& job) {
  constexpr int kNode = node_of(kShape);
  const Tiling& tiling = job.tiling;
  const int64 thread = int64{block_index()} * block_threads() + thread_index();
  const auto [rest, line] = tiling.lines.divide(thread / kShape.team);
  const auto [output, piece] = tiling.pieces.divide(rest);
  const int64 node = ceil_div<int64>(line * tiling.line, kNode) + piece;
  if (output >= tiling.outputs || node * kNode >= (line + 1) * tiling.line) return;

  const int lane = thread_index() % kShape.team;
  const auto cursor = job.loader.sequence(output);
  const auto first = static_cast<typename Job::Index>(node * kNode);
  const auto positions = static_cast<int>(lesser<int64>(tiling.length - first, kNode));
  // Within a run, addresses need no division.
  const auto [run, length] = job.loader.run_from(cursor, first);
  const auto state = length >= kNode
                         ? fold_row_node<kShape, false>(job.reading(run), run.data, 0, kNode, lane)
                         : fold_row_node<kShape, true>(job, cursor, first, positions, lane);
  auto* const nodes = reinterpret_cast<Slot<typename Job::State>*>(job.scratch.nodes);
  if (lane == 0) nodes[output * tiling.sequence_nodes + node].state = state;
}

template <KernelShape kShape, class Job>
AXFOLD_DEVICE void reduce_transposed(const Job& job) {
  if constexpr (kShape.team == 1) {
    if (!job.scratch.nodes_are_written) return write_line_nodes<kShape>(job);
  } else {
    if (!job.scratch.nodes_are_written) return write_warp_node<kShape>(job);
  }
  constexpr int kNode = node_of(kShape);
  constexpr int kWords = state_words(sizeof(typename Job::State));
  const Patch patch = Patch::along_rows(job);
  const int64 first = patch.first_output * job.tiling.sequence_nodes + patch.first_position / kNode;
  fetch_states(job.scratch.nodes + first * kWords, ceil_div(patch.positions, kNode) * kWords,
               shared_memory<uint32>(0));
  merge_and_finish(job, patch);
}

}  // namespace axfold::detail::gpu
