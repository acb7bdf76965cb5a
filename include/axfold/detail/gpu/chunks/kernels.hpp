// The two small kernels of an accumulator; see cut.hpp.
#pragma once

#include "axfold/detail/core/tree.hpp"
#include "axfold/detail/gpu/chunks/cut.hpp"
#include "axfold/detail/gpu/chunks/state_buffer.hpp"

namespace axfold::detail::gpu {

// How many states a thread loads before it joins any.
template <class State>
inline constexpr int kStatesInFlight = sizeof(State) <= 16 ? 8 : (sizeof(State) <= 64 ? 2 : 1);

// Folds a power of two of leaves from `first` on, each of `span` positions.
template <class Reducer, class Leaf>
AXFOLD_DEVICE typename Reducer::State fold_leaves(const Reducer& reducer, const Leaf& leaf,
                                                  int64 first, int count, int64 span) {
  using State = typename Reducer::State;
  constexpr int kBatch = kStatesInFlight<State>;
  constexpr int kLevels = 26;  // a block is shorter than 2^25 positions, or there are no others
  const int step = count < kBatch ? 1 : kBatch;
  State waiting[kLevels];
  State state{};
  AXFOLD_KEEP_LOOP
  for (int done = 0; done < count; done += step) {
    state =
        step == 1 ? leaf(first + done) : fold_subtree<kBatch>(reducer, leaf, first + done, span);
    int level = 0;
    AXFOLD_KEEP_LOOP
    for (; (done & step << level) != 0; ++level) {
      state =
          detail::combine(reducer, waiting[level], state, EqualSizes<int64>{span * step << level});
    }
    if (done + step < count) waiting[level] = state;
  }
  return state;
}

// A block makes one subtree for a group of outputs. Its threads lie [part of the subtree][output].
template <class Stored, class Loader, class Reducer, class Order>
AXFOLD_DEVICE void fold_subtrees(const ChunkCut& cut, const Loader& loader, const Reducer& reducer,
                                 const Order& order) {
  using State = typename Reducer::State;
  const int subtree = block_index() % cut.subtree_count;
  const int64 first = cut.targets[subtree].first;
  const int64 length = cut.targets[subtree + 1].first - first;
  const int span_bits = length < cut.block_length() ? 0 : cut.block_bits;
  const int parts =
      static_cast<int>(lesser<int64>(length >> span_bits, cut.threads >> cut.width_bits));
  const int leaves = static_cast<int>(length >> span_bits) / parts;

  const int part = thread_index() >> cut.width_bits;
  const int64 output = (int64{block_index() / cut.subtree_count} << cut.width_bits) +
                       (thread_index() - (part << cut.width_bits));
  const bool is_at_work = part < parts && output < cut.outputs;
  const int64 place = is_at_work ? order.offset(output) : 0;
  State state{};
  if (is_at_work && span_bits == 0) {
    const auto cursor = loader.sequence(output);
    const auto element = [&](int64 position) { return reducer.lift(loader.one(cursor, position)); };
    state = gpu::fold_leaves(reducer, element, first + int64{part} * leaves, leaves, 1);
  } else if (is_at_work) {
    const StateBuffer<Stored> blocks{cut.block_buffer, cut.blocks * cut.outputs};
    const auto block = [&](int64 i) { return blocks.template get<State>(i * cut.outputs + place); };
    const int64 first_block = (first - cut.first_in_blocks) >> span_bits;
    state = gpu::fold_leaves(reducer, block, first_block + int64{part} * leaves, leaves,
                             cut.block_length());
  }

  // In each round the right sides pass their states on, and drop out.
  State* const passed = shared_memory<State>(0) + thread_index();
  AXFOLD_KEEP_LOOP
  for (int reach = 1; reach < parts; reach *= 2) {
    const int role = part & (2 * reach - 1);
    if (is_at_work && role == reach) *passed = state;
    sync_block();
    if (is_at_work && role == 0) {
      const EqualSizes<int64> sizes{int64{leaves} * reach << span_bits};
      state = detail::combine(reducer, state, passed[reach << cut.width_bits], sizes);
    }
  }
  if (is_at_work && part == 0)
    StateBuffer<Stored>{cut.targets[subtree].buffer, cut.outputs}.put(place, state);
}

// Calls use(output, state) with each output's joined state. A block's threads lie [link][output]:
// they all load at once, since a wait for each link in turn would be most of the kernel's time, and
// those of the first link join what the others have loaded.
template <class Stored, class Reducer, class Use>
AXFOLD_DEVICE void fold_chain(const ChainJob& job, const Reducer& reducer, const Use& use) {
  using State = typename Reducer::State;
  const Chain& chain = job.chain;
  const auto links = static_cast<int>(chain.count);
  const int rows = job.threads >> job.width_bits;
  const int row = thread_index() >> job.width_bits;
  const int64 output =
      (int64{block_index()} << job.width_bits) + (thread_index() - (row << job.width_bits));
  const bool is_joining = row == 0 && output < job.outputs;

  State* const loaded = shared_memory<State>(0) + thread_index();
  State joined{};
  int64 covered = chain.links[0].length;
  AXFOLD_KEEP_LOOP
  for (int first = 0; first < links; first += rows) {
    if (first > 0) sync_block();
    if (first + row < links && output < job.outputs) {
      const StateBuffer<Stored> buffer{const_cast<char*>(chain.links[first + row].buffer),
                                       job.outputs};
      *loaded = buffer.template get<State>(output);
    }
    sync_block();
    if (!is_joining) continue;
    if (first == 0) joined = *loaded;
    AXFOLD_KEEP_LOOP
    for (int link = greater(first, 1); link < lesser(first + rows, links); ++link) {
      const State next = loaded[(link - first) << job.width_bits];
      const int64 length = chain.links[link].length;
      const bool is_on_left = chain.is_on_left(link);
      const State left = is_on_left ? next : joined;
      const State right = is_on_left ? joined : next;
      const Sizes<int64> sizes{is_on_left ? length : covered, is_on_left ? covered : length};
      joined = detail::combine(reducer, left, right, sizes);
      covered += length;
    }
  }
  if (is_joining) use(output, joined);
}

// Counts any positions in the state from `by` earlier.
template <class Reducer, class State>
AXFOLD_DEVICE State shift_each(const Reducer& reducer, const State& state, int64 by) {
  if constexpr (requires { reducer.second; }) {
    return {gpu::shift_each(reducer.first, state.first, by),
            gpu::shift_each(reducer.second, state.second, by)};
  } else {
    return shift_state(reducer, state, by);
  }
}

// A chain to finish has one link, or none.
template <class Stored, class Reducer, class Storer>
AXFOLD_DEVICE void join_or_finish(const ChainJob& job, const Reducer& reducer,
                                  const Storer& storer) {
  gpu::fold_chain<Stored>(job, reducer, [&](int64 output, const typename Reducer::State& state) {
    if (job.chain.count == 0) return storer.put(output, reducer.empty());
    if (job.to != nullptr) return StateBuffer<Stored>{job.to, job.outputs}.put(output, state);
    storer.put(output, reducer.finish(gpu::shift_each(reducer, state, job.origin),
                                      job.chain.links[0].length));
  });
}

}  // namespace axfold::detail::gpu
