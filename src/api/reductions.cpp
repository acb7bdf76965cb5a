#include "axfold/reductions.hpp"

#include <algorithm>

#include "api/plan_cache.hpp"
#include "api/reduction.hpp"
#include "axfold/plan.hpp"

namespace axfold {
namespace {

Options keeping_nothing_alive(Options options) {
  for (auto* option : {&options.where, &options.weights}) {
    if (*option && (*option)->view() != nullptr) *option = (*option)->view()->borrowed();
  }
  if (options.offsets) options.offsets = options.offsets->borrowed();
  if (options.groups) options.groups->labels = options.groups->labels.borrowed();
  return options;
}

template <class Input>
Plan plan_for(std::span<const Request> requests, const Input& input, const Options& options) {
  const auto make = [&](const Options& given) {
    return Plan({requests.begin(), requests.end()}, input, given);
  };
  const auto has_initial = [](const Request& request) { return request.initial.has_value(); };
  detail::PlanCache* const plans = detail::cache_for(input.device(), input.shape());
  // A plan keeps its initial values, and only planning refuses one `out` for several statistics.
  if (plans == nullptr || options.initial || std::ranges::any_of(requests, has_initial) ||
      (options.out && requests.size() != 1)) {
    return make(options);
  }
  detail::PlanKey key(requests, input, options);
  key.add_environment();
  return plans->find_or_make<Plan>(key.bytes(),
                                   [&] { return make(keeping_nothing_alive(options)); });
}

Array result_of(const Plan& plan, std::size_t request, Stat stat, const Options& options) {
  if (options.out) return {*options.out, nullptr, options.stream};
  return detail::allocate_result(name_of(stat), plan.result_shape(), plan.result_dtype(request),
                                 plan.device(), options.stream);
}

template <class Input>
Array compute_one(const Input& input, const Request& request, const Options& options) {
  const Plan plan = plan_for({&request, 1}, input, options);
  Array result = result_of(plan, 0, request.stat, options);
  if (detail::has_run_options(options)) {
    plan.run(input, result, detail::run_options_of(options));
  } else {
    static const RunOptions kNone;  // since making them is a tenth of a small call
    plan.run(input, result, kNone);
  }
  return result;
}

template <class Input>
std::vector<Array> compute_all(const Input& input, const std::vector<Request>& requests,
                               const Options& options) {
  const Plan plan = plan_for(requests, input, options);
  std::vector<Array> results;
  results.reserve(requests.size());
  for (std::size_t i = 0; i < requests.size(); ++i) {
    results.push_back(result_of(plan, i, requests[i].stat, options));
  }
  plan.run(input, std::vector<View>(results.begin(), results.end()),
           detail::run_options_of(options));
  return results;
}

Options skipping_nans(Options options) {
  options.skipna = true;
  return options;
}

}  // namespace

std::vector<Array> stats(const View& input, const std::vector<Request>& requests,
                         const Options& options) {
  return compute_all(input, requests, options);
}

std::vector<Array> stats(const Expr& input, const std::vector<Request>& requests,
                         const Options& options) {
  return compute_all(input, requests, options);
}

Array compute(Stat stat, const View& input, const Options& options) {
  return compute_one(input, stat, options);
}

Array compute(Stat stat, const Expr& input, const Options& options) {
  return compute_one(input, stat, options);
}

std::string explain(Stat stat, const View& input, const Options& options) {
  return Plan(stat, input, options).explain();
}

std::string explain(Stat stat, const Expr& input, const Options& options) {
  return Plan(stat, input, options).explain();
}

// A function of a view, and its twin of an expression.
#define AXFOLD_DEFINE(name, stat, adjusted)               \
  Array name(const View& input, const Options& options) { \
    return compute(Stat::stat, input, adjusted);          \
  }                                                       \
  Array name(const Expr& input, const Options& options) { \
    return compute(Stat::stat, input, adjusted);          \
  }

AXFOLD_DEFINE(sum, sum, options)
AXFOLD_DEFINE(prod, prod, options)
AXFOLD_DEFINE(min, min, options)
AXFOLD_DEFINE(max, max, options)
AXFOLD_DEFINE(argmin, argmin, options)
AXFOLD_DEFINE(argmax, argmax, options)
AXFOLD_DEFINE(any, any, options)
AXFOLD_DEFINE(all, all, options)
AXFOLD_DEFINE(count, count, options)
AXFOLD_DEFINE(count_nonzero, count_nonzero, options)
AXFOLD_DEFINE(mean, mean, options)
AXFOLD_DEFINE(var, var, options)
AXFOLD_DEFINE(std, std, options)
AXFOLD_DEFINE(vector_norm, vector_norm, options)
AXFOLD_DEFINE(logsumexp, logsumexp, options)

AXFOLD_DEFINE(nansum, sum, skipping_nans(options))
AXFOLD_DEFINE(nanprod, prod, skipping_nans(options))
AXFOLD_DEFINE(nanmin, min, skipping_nans(options))
AXFOLD_DEFINE(nanmax, max, skipping_nans(options))
AXFOLD_DEFINE(nanargmin, argmin, skipping_nans(options))
AXFOLD_DEFINE(nanargmax, argmax, skipping_nans(options))
AXFOLD_DEFINE(nanmean, mean, skipping_nans(options))
AXFOLD_DEFINE(nanvar, var, skipping_nans(options))
AXFOLD_DEFINE(nanstd, std, skipping_nans(options))

#undef AXFOLD_DEFINE

}  // namespace axfold
