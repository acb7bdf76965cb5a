// Reductions of the segments of one axis. Each result has the bits of reducing its slice alone.
//
// Options::offsets and ReduceOptions::offsets give the same for several statistics, for a join and
// for plans; fold.hpp has segment_fold.
#pragma once

#include "axfold/array.hpp"
#include "axfold/detail/host/export.hpp"
#include "axfold/expr.hpp"
#include "axfold/options.hpp"
#include "axfold/stat.hpp"

namespace axfold {

// `compute`, with options.offsets set.
AXFOLD_API Array segment_reduce(Stat stat, const Expr& input, const View& offsets,
                                const Options& options = {});

struct Runs {
  Array keys;     // the first of each run
  Array offsets;  // int64: where each run starts, and then the number of keys
};

// The runs of equal adjacent keys, on the keys' device. They have rank 1 and any type. A NaN equals
// nothing, and -0 equals +0. It waits for a GPU, so it throws under graph capture.
AXFOLD_API Runs find_runs(const View& keys, Stream stream = nullptr);

struct ReducedRuns {
  Array keys;
  Array results;
};

// segment_reduce over find_runs(keys). There is a key for each position of the reduced axis.
AXFOLD_API ReducedRuns reduce_runs(Stat stat, const Expr& input, const View& keys,
                                   const Options& options = {});

}  // namespace axfold
