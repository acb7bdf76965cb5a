#include "axfold/reductions.hpp"

#include "axfold/plan.hpp"
#include "base/fail.hpp"

namespace axfold {
namespace {

Array allocate_result(const Plan& plan, std::size_t request, Stat stat, Device device,
                      Stream stream) {
  try {
    return {plan.result_shape(), plan.result_dtype(request), device, stream};
  } catch (const Error& error) {
    detail::fail(error.kind(), name_of(stat), ": ", error.what());
  }
}

Array skipping_nans(Stat stat, const View& input, Options options) {
  options.skipna = true;
  return compute(stat, input, options);
}

}  // namespace

std::vector<Array> stats(const View& input, const std::vector<Request>& requests,
                         const Options& options) {
  const Plan plan(requests, input, options);
  std::vector<Array> results;
  for (std::size_t i = 0; i < requests.size(); ++i) {
    results.push_back(
        options.out ? Array(*options.out, nullptr, options.stream)
                    : allocate_result(plan, i, requests[i].stat, input.device(), options.stream));
  }
  plan.run(input, std::vector<View>(results.begin(), results.end()),
           {.stream = options.stream, .workspace = options.workspace});
  return results;
}

Array compute(Stat stat, const View& input, const Options& options) {
  return stats(input, {stat}, options).front();
}

std::string explain(Stat stat, const View& input, const Options& options) {
  return Plan(stat, input, options).explain();
}

Array sum(const View& input, const Options& options) { return compute(Stat::sum, input, options); }
Array prod(const View& input, const Options& options) {
  return compute(Stat::prod, input, options);
}
Array min(const View& input, const Options& options) { return compute(Stat::min, input, options); }
Array max(const View& input, const Options& options) { return compute(Stat::max, input, options); }
Array argmin(const View& input, const Options& options) {
  return compute(Stat::argmin, input, options);
}
Array argmax(const View& input, const Options& options) {
  return compute(Stat::argmax, input, options);
}
Array any(const View& input, const Options& options) { return compute(Stat::any, input, options); }
Array all(const View& input, const Options& options) { return compute(Stat::all, input, options); }
Array count(const View& input, const Options& options) {
  return compute(Stat::count, input, options);
}
Array count_nonzero(const View& input, const Options& options) {
  return compute(Stat::count_nonzero, input, options);
}
Array mean(const View& input, const Options& options) {
  return compute(Stat::mean, input, options);
}
Array var(const View& input, const Options& options) { return compute(Stat::var, input, options); }
Array std(const View& input, const Options& options) { return compute(Stat::std, input, options); }
Array vector_norm(const View& input, const Options& options) {
  return compute(Stat::vector_norm, input, options);
}
Array logsumexp(const View& input, const Options& options) {
  return compute(Stat::logsumexp, input, options);
}

Array nansum(const View& input, const Options& options) {
  return skipping_nans(Stat::sum, input, options);
}
Array nanprod(const View& input, const Options& options) {
  return skipping_nans(Stat::prod, input, options);
}
Array nanmin(const View& input, const Options& options) {
  return skipping_nans(Stat::min, input, options);
}
Array nanmax(const View& input, const Options& options) {
  return skipping_nans(Stat::max, input, options);
}
Array nanargmin(const View& input, const Options& options) {
  return skipping_nans(Stat::argmin, input, options);
}
Array nanargmax(const View& input, const Options& options) {
  return skipping_nans(Stat::argmax, input, options);
}
Array nanmean(const View& input, const Options& options) {
  return skipping_nans(Stat::mean, input, options);
}
Array nanvar(const View& input, const Options& options) {
  return skipping_nans(Stat::var, input, options);
}
Array nanstd(const View& input, const Options& options) {
  return skipping_nans(Stat::std, input, options);
}

}  // namespace axfold
