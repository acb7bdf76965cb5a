// Windows of any width, and of data out of range: the doubling of windows.hpp, with range-safe
// states that stay in a table. Shared memory holds it, or else the workspace.
#pragma once

#include "axfold/detail/core/subtree.hpp"
#include "axfold/detail/gpu/scan/windows.hpp"

namespace axfold::detail::gpu {

// A table's sequences are joined as one. Windows that run from one into the next are never stored.
template <KernelShape kShape, class Index, class Loader, class Reducer, class Storer>
AXFOLD_DEVICE void reduce_windows_in_table(const WindowJob& job, const Loader& loader,
                                           const Reducer& reducer, const Storer& storer) {
  if (job.is_out_of_range != nullptr && *job.is_out_of_range == 0) return;
  using State = typename Reducer::State;
  constexpr bool kColumns = kShape.interleaving == Interleaving::columns;
  constexpr int kLoads = kShape.loads;
  const int64 table_bytes = job.room * int64{sizeof(State)};
  char* const memory =
      kShape.is_persistent ? job.tables + 2 * table_bytes * block_index() : shared_memory<char>(0);
  const StateArray<State> table{memory, job.room};
  const StateArray<State> ends{memory + table_bytes, job.room};  // of each window's last elements

  const auto width = static_cast<Index>(job.width);
  const auto length = static_cast<Index>(job.length);
  const auto windows = static_cast<Index>(job.positions.value()) - width + 1;  // of a tile
  const auto states = static_cast<Index>(job.positions.value() * job.group.value());
  const Index next = kColumns ? static_cast<Index>(job.group.value()) : 1;
  const Index starts = states - (width - 1) * next;

  // Writes make(i) for each i below `count`. It may read the table from i on.
  const auto fill_table = [&](Index count, const auto& make) {
    AXFOLD_KEEP_LOOP
    for (Index done = 0; done < count; done += kLoads * block_threads()) {
      const auto index = [&](int load) { return done + load * block_threads() + thread_index(); };
      const auto made =
          vector_of<kLoads>([&](int load) { return make(lesser<Index>(index(load), count - 1)); });
      sync_block();
      AXFOLD_UNROLL
      for (int load = 0; load < kLoads; ++load) {
        if (index(load) < count) table.put(index(load), made[load]);
      }
    }
    sync_block();
  };

  AXFOLD_KEEP_LOOP
  for (int64 tile = block_index(); tile < job.all_tiles; tile += grid_blocks()) {
    const auto division = job.groups.divide(tile);
    const int64 first_sequence = division.remainder * job.group.value();
    const Index first = static_cast<Index>(division.quotient) * windows;
    // An index's sequence, and its position in the tile.
    const auto place_of = [&](Index i) -> Pair<int64, Index> {
      const auto [outer, inner] = (kColumns ? job.group : job.positions).divide(i);
      return {first_sequence + (kColumns ? inner : outer), kColumns ? outer : inner};
    };
    fill_table(states, [&](Index i) {
      const auto [sequence, position] = place_of(i);
      return reducer.lift(loader.one(loader.sequence(lesser(sequence, job.sequences - 1)),
                                     lesser<Index>(first + position, length - 1)));
    });

    Index span = 1;
    const auto longer_end = [&](Index i) {
      const Index covered = width & (span - 1);
      const State subtree = table.get(i + (width - covered - span) * next);
      if (covered == 0) return subtree;
      return detail::combine(reducer, subtree, ends.get(i), Sizes<Index>{span, covered});
    };
    AXFOLD_KEEP_LOOP
    for (; span <= width / 2; span *= 2) {
      if ((width & span) != 0) {
        for (Index i = thread_index(); i < starts; i += block_threads()) ends.put(i, longer_end(i));
      }
      fill_table(states - (2 * span - 1) * next, [&](Index i) {
        return detail::combine(reducer, table.get(i), table.get(i + span * next),
                               EqualSizes<Index>{span});
      });
    }
    for (Index i = thread_index(); i < starts; i += block_threads()) {
      const auto [sequence, position] = place_of(i);
      if (sequence >= job.sequences || position >= windows || first + position > length - width)
        continue;
      const auto result = finish_window(reducer, longer_end(i), width, job.outputs.each);
      put_slices(storer, job.outputs.each, sequence, first + position, 1, Index{1},
                 vector_of<1>([&](int) { return result; }));
    }
  }
}

}  // namespace axfold::detail::gpu
