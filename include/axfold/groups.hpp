// Reductions of the elements that share a label, wherever they lie along one axis.
//
// Options::groups and ReduceOptions::groups give the same for several statistics, for a join and
// for plans.
#pragma once

#include <cstdint>
#include <optional>

#include "axfold/array.hpp"
#include "axfold/detail/host/export.hpp"
#include "axfold/options.hpp"
#include "axfold/stat.hpp"

namespace axfold {

// `compute`, with options.groups set. Without a count, the last group is that of the largest label,
// for which a call on a GPU waits.
AXFOLD_API Array group_reduce(Stat stat, const ViewOrExpr& input, const View& labels,
                              std::optional<std::int64_t> count = std::nullopt,
                              const Options& options = {});

}  // namespace axfold
