#include "axfold/scans.hpp"

#include "axfold/reductions.hpp"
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

}  // namespace axfold
