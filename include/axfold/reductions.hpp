// One-call reductions. Each returns a new array on the input's device, or refers to options.out.
#pragma once

#include <string>
#include <vector>

#include "axfold/array.hpp"
#include "axfold/detail/host/export.hpp"
#include "axfold/expr.hpp"
#include "axfold/options.hpp"
#include "axfold/stat.hpp"
#include "axfold/view.hpp"

namespace axfold {

namespace detail {
// Making one for each call would be a fifth of a small one.
inline const Options& usual_options() {
  static const Options options;
  return options;
}
}  // namespace detail

// A statistic chosen at run time.
AXFOLD_API Array compute(Stat stat, const View& input,
                         const Options& options = detail::usual_options());

// Several statistics, as a rule from one read of the input. Each has the bits of its own call.
AXFOLD_API std::vector<Array> stats(const View& input, const std::vector<Request>& requests,
                                    const Options& options = detail::usual_options());

// What `compute` would do, for people to read.
AXFOLD_API std::string explain(Stat stat, const View& input,
                               const Options& options = detail::usual_options());

AXFOLD_API Array sum(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array prod(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array min(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array max(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array argmin(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array argmax(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array any(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array all(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array count(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array count_nonzero(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array mean(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array var(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array std(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array vector_norm(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array logsumexp(const View& input, const Options& options = detail::usual_options());

// The same, with skipna set.
AXFOLD_API Array nansum(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array nanprod(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array nanmin(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array nanmax(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array nanargmin(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array nanargmax(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array nanmean(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array nanvar(const View& input, const Options& options = detail::usual_options());
AXFOLD_API Array nanstd(const View& input, const Options& options = detail::usual_options());

// All of them again, over an expression. Each gives the bits that an array of its values would.
AXFOLD_API Array compute(Stat stat, const Expr& input,
                         const Options& options = detail::usual_options());
AXFOLD_API std::vector<Array> stats(const Expr& input, const std::vector<Request>& requests,
                                    const Options& options = detail::usual_options());
AXFOLD_API std::string explain(Stat stat, const Expr& input,
                               const Options& options = detail::usual_options());
AXFOLD_API Array sum(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array prod(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array min(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array max(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array argmin(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array argmax(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array any(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array all(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array count(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array count_nonzero(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array mean(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array var(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array std(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array vector_norm(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array logsumexp(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array nansum(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array nanprod(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array nanmin(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array nanmax(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array nanargmin(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array nanargmax(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array nanmean(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array nanvar(const Expr& input, const Options& options = detail::usual_options());
AXFOLD_API Array nanstd(const Expr& input, const Options& options = detail::usual_options());

}  // namespace axfold
