#include "axfold/segments.hpp"

#include "api/reduction.hpp"
#include "axfold/reductions.hpp"
#include "cpu/segments/keys.hpp"
#include "gpu/backend.hpp"
#include "plan/checks.hpp"

namespace axfold {

using detail::fail;
using detail::on_behalf_of;
using enum Error::Kind;

Runs detail::runs_of(const View& keys, int threads, Stream stream, Executor* executor) {
  check_threads(threads);
  if (keys.rank() != 1) fail(value, "keys have shape ", keys.shape(), "; expected rank 1");
  return keys.device() == Device::cpu() ? cpu::find_runs(keys, threads, executor)
                                        : gpu::find_runs(keys, stream);
}

Array segment_reduce(Stat stat, const Expr& input, const View& offsets, const Options& options) {
  if (options.offsets) fail(value, "segment_reduce: the options have offsets too; expected none");
  Options segmented = options;
  segmented.offsets = offsets;
  return compute(stat, input, segmented);
}

Runs find_runs(const View& keys, Stream stream) {
  return on_behalf_of("find_runs", [&] { return detail::runs_of(keys, 0, stream, nullptr); });
}

ReducedRuns reduce_runs(Stat stat, const Expr& input, const View& keys, const Options& options) {
  const Runs runs = on_behalf_of("reduce_runs", [&] {
    if (options.offsets) fail(value, "the options have offsets; expected keys alone");
    detail::check_keys(keys.shape(), keys.device(), input.shape(), options.axes, input.device());
    return detail::runs_of(keys, options.threads, options.stream, options.executor);
  });
  return {runs.keys, segment_reduce(stat, input, runs.offsets, options)};
}

}  // namespace axfold
