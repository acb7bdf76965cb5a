// The one-call forms of scans, windows and groups.
#include <algorithm>

#include "axfold/groups.hpp"
#include "axfold/reductions.hpp"
#include "axfold/scans.hpp"
#include "base/dtypes.hpp"
#include "base/fail.hpp"

namespace axfold {
namespace {

Array compute_either(Stat stat, const ViewOrExpr& input, const Options& options) {
  const View* view = input.view();
  return view != nullptr ? compute(stat, *view, options) : compute(stat, input.expr(), options);
}

}  // namespace

Array scan(Stat stat, const ViewOrExpr& input, const Options& options) {
  Options scanning = options;
  if (!scanning.prefixes) scanning.prefixes.emplace();
  return compute_either(stat, input, scanning);
}

Array cumulative_sum(const ViewOrExpr& input, const Options& options) {
  return scan(Stat::sum, input, options);
}

Array cumulative_prod(const ViewOrExpr& input, const Options& options) {
  return scan(Stat::prod, input, options);
}

Array rolling(Stat stat, const ViewOrExpr& input, const Windows& windows, const Options& options) {
  if (options.windows)
    detail::fail(Error::Kind::value, "rolling: the options have windows too; expected none");
  Options moving = options;
  moving.windows = windows;
  return compute_either(stat, input, moving);
}

Array group_reduce(Stat stat, const ViewOrExpr& input, const View& labels,
                   std::optional<std::int64_t> count, const Options& options) {
  if (options.groups)
    detail::fail(Error::Kind::value, "group_reduce: the options have groups too; expected none");
  if (!count && detail::is_integral(labels.dtype())) {
    const Array largest = max(labels, {.dtype = DType::float64,
                                       .initial = -1.0,
                                       .threads = options.threads,
                                       .stream = options.stream,
                                       .executor = options.executor});
    count = static_cast<std::int64_t>(std::min(largest.item<double>() + 1, 0x1p62));
  }
  Options grouped = options;
  grouped.groups = {labels, count.value_or(0)};
  return compute_either(stat, input, grouped);
}

}  // namespace axfold
