// The body of every reduction kernel.
#pragma once

#include "axfold/detail/gpu/columns.hpp"
#include "axfold/detail/gpu/loader.hpp"
#include "axfold/detail/gpu/rows.hpp"
#include "axfold/detail/gpu/slab.hpp"
#include "axfold/detail/gpu/storer.hpp"
#include "axfold/detail/gpu/transposed.hpp"

namespace axfold::detail::gpu {

template <class Job>
AXFOLD_DEVICE void reduce_nothing(const Job& job) {
  const int64 output = int64{block_index()} * block_threads() + thread_index();
  if (output < job.tiling.outputs) job.storer.put(output, job.reducer.empty());
}

template <KernelShape kShape, class Job>
AXFOLD_DEVICE void reduce_patch(const Job& job) {
  if constexpr (kShape.kind == KernelKind::rows) {
    reduce_rows<kShape>(job);
  } else if constexpr (kShape.kind == KernelKind::columns) {
    reduce_columns<kShape>(job);
  } else if constexpr (kShape.kind == KernelKind::slab) {
    reduce_slab<kShape>(job);
  } else if constexpr (kShape.kind == KernelKind::transposed) {
    reduce_transposed<kShape>(job);
  } else {
    reduce_nothing(job);
  }
}

template <KernelShape kShape, class Index, class Loader, class Reducer, class Storer>
AXFOLD_DEVICE void reduce(const Tiling& tiling, const Scratch& scratch, const Loader& loader,
                          const Reducer& reducer, const Storer& storer) {
  Job<Index, Loader, Reducer, Storer> job{tiling, scratch, loader, reducer, storer, block_index()};
  if constexpr (kShape.is_persistent) {
    const auto patches = static_cast<int>(tiling.groups.value() * tiling.splits.value());
    for (; job.patch_index < patches; job.patch_index += grid_blocks()) {
      reduce_patch<kShape>(job);
      sync_block();
    }
  } else {
    reduce_patch<kShape>(job);
  }
}

}  // namespace axfold::detail::gpu
