// An accumulator's options, checked as far as they can be without a chunk.
#include <iomanip>

#include "api/slicing.hpp"
#include "base/dtypes.hpp"
#include "base/fail.hpp"
#include "base/float_environment.hpp"
#include "chunks/accumulation.hpp"
#include "plan/checks.hpp"
#include "plan/typing.hpp"

namespace axfold::detail {
namespace {

using enum Error::Kind;

Scalar kept_on_cpu(const Scalar& initial, Stream stream) {
  const View view = initial.view();
  if (view.rank() != 0) {
    fail(value, "initial has shape ", view.shape(), "; expected a scalar or shape ()");
  }
  return Array::copy_of(view, Device::cpu(), stream);
}

// With enough digits to tell any two apart.
std::string exactly(long double number) { return text(std::setprecision(20), number); }

std::string exactly(const Scalar& scalar) {
  const DefaultFloatEnvironment environment;
  const View view = scalar.view();
  const auto [re, im] = read_as<long double>(view);
  return is_complex(view.dtype()) ? text(exactly(re), " + ", exactly(im), 'j') : exactly(re);
}

}  // namespace

AccumulatorSettings settings_of(std::vector<Request> requests, bool is_list,
                                const Options& options) {
  check_request_count(requests.size());
  if (options.where || options.weights) {
    fail(value, "where or weights is among the options; expected them with each chunk");
  }
  if (options.out || options.workspace.data != nullptr || Slicing::of(options).cuts_the_axis()) {
    fail(value,
         "out, a workspace, offsets, prefixes, windows or groups are given; expected none of them");
  }
  check_threads(options.threads);
  if (options.dtype) share_dtype(*options.dtype, requests);
  std::vector<Fold> folds;
  for (Request& request : requests) {
    if (!request.initial) request.initial = options.initial;
    if (request.initial) request.initial = kept_on_cpu(*request.initial, options.stream);
    folds.push_back(choose_fold({request.stat, {}, request.initial}, DType::float32, 1, options));
  }
  check_options_are_used(folds, options);
  return {.requests = std::move(requests),
          .is_list = is_list,
          .keepdims = options.keepdims,
          .skipna = options.skipna,
          .correction = options.correction,
          .ord = options.ord,
          .threads = options.threads};
}

AccumulatorSettings settings_of(const ReduceOptions& options) {
  if (!options.outs.empty() || options.workspace.data != nullptr ||
      Slicing::of(options).cuts_the_axis()) {
    fail(
        value,
        "outs, a workspace, offsets, prefixes, windows or groups are given; expected none of them");
  }
  check_threads(options.threads);
  AccumulatorSettings settings{
      .requests = {}, .keepdims = options.keepdims, .threads = options.threads};
  for (const Scalar& initial : options.initial) {
    settings.join_initial.push_back(kept_on_cpu(initial, options.stream));
  }
  return settings;
}

std::string describe(const AccumulatorSettings& settings) {
  std::string words = settings.requests.empty() ? "a join" : "";
  for (const Scalar& initial : settings.join_initial) words += ", initial " + exactly(initial);
  for (const auto& [stat, dtype, initial] : settings.requests) {
    words.append(words.empty() ? "" : ", ").append(name_of(stat));
    if (dtype) words.append(" as ").append(name_of(*dtype));
    if (initial) words += " with initial " + exactly(*initial);
  }
  if (settings.keepdims) words += ", keepdims";
  if (settings.skipna) words += ", skipna";
  if (settings.correction != 0) words += ", correction " + exactly(settings.correction);
  if (settings.ord != 2) words += ", ord " + exactly(settings.ord);
  return words;
}

}  // namespace axfold::detail
