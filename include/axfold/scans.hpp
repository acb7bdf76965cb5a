// Cumulative and moving statistics along one axis.
//
// Options::prefixes and Options::windows give the same for several statistics and for plans.
#pragma once

#include <concepts>

#include "axfold/array.hpp"
#include "axfold/detail/host/export.hpp"
#include "axfold/expr_reduce.hpp"
#include "axfold/options.hpp"
#include "axfold/slices.hpp"
#include "axfold/stat.hpp"

namespace axfold {

// `compute`, with options.prefixes set if they are not.
AXFOLD_API Array scan(Stat stat, const ViewOrExpr& input, const Options& options = {});
AXFOLD_API Array cumulative_sum(const ViewOrExpr& input, const Options& options = {});
AXFOLD_API Array cumulative_prod(const ViewOrExpr& input, const Options& options = {});

// `reduce`, likewise.
template <class Operands = Exprs, class Function>
  requires(!std::same_as<Operands, Stat>)
auto scan(const Operands& operands, const Function& join, ReduceOptions options = {}) {
  if (!options.prefixes) options.prefixes.emplace();
  return axfold::reduce(operands, join, options);
}

// `compute`, with options.windows set.
AXFOLD_API Array rolling(Stat stat, const ViewOrExpr& input, const Windows& windows,
                         const Options& options = {});

}  // namespace axfold
