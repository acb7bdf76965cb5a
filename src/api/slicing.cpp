#include "api/slicing.hpp"

#include <algorithm>

#include "api/group_backend.hpp"
#include "base/fail.hpp"
#include "cpu/backend.hpp"
#include "cpu/matmul/backend.hpp"
#include "gpu/backend.hpp"
#include "plan/checks.hpp"
#include "plan/scan_problem.hpp"

namespace axfold::detail {
namespace {

using enum Error::Kind;

template <class AnyProblem>
std::unique_ptr<Backend> backend_on(Device device, const AnyProblem& problem, const Call& likely) {
  return device == Device::cpu() ? cpu::make_backend(problem) : gpu::make_backend(problem, likely);
}

// A call whose results start so many slices further on.
class ShiftedCall {
 public:
  ShiftedCall(const Call& call, std::int64_t slices) : call_(call) {
    for (std::size_t i = 0; i < call.outputs.size(); ++i) {
      outputs_[i] = call.outputs[i];
      // While planning, there may be no address.
      outputs_[i].data = bit_cast<std::byte*>(bit_cast<int64>(outputs_[i].data) +
                                              slices * outputs_[i].slice_stride);
    }
    call_.outputs = std::span(outputs_).first(call.outputs.size());
  }
  ShiftedCall(const ShiftedCall&) = delete;
  ShiftedCall& operator=(const ShiftedCall&) = delete;

  [[nodiscard]] const Call& get() const { return call_; }

 private:
  Call call_;
  std::array<Destination, kMaxFolds> outputs_{};
};

// For include_initial: a reduction of no elements, and a scan beside it.
class ScanFromEmpty final : public Backend {
 public:
  ScanFromEmpty(const Problem& problem, bool reverse, const Call& likely)
      : empty_(problem), empty_at_(reverse ? problem.length : 0), scan_at_(reverse ? 0 : 1) {
    empty_.length = 0;
    for (Operand& input : empty_.inputs) input.kept = input.reduced = {};
    first_ = backend_on(problem.device, empty_, ShiftedCall(likely, empty_at_).get());
    if (problem.length == 0) return;
    rest_ = backend_on(problem.device, ScanProblem{problem, reverse},
                       ShiftedCall(likely, scan_at_).get());
  }

  void run(const Call& call) const override {
    if (rest_) rest_->run(ShiftedCall(call, scan_at_).get());
    first_->run(ShiftedCall(call, empty_at_).get());
  }

  [[nodiscard]] std::size_t workspace_bytes() const override {
    return std::max(first_->workspace_bytes(), rest_ ? rest_->workspace_bytes() : 0);
  }

  [[nodiscard]] std::string describe() const override {
    return (rest_ ? rest_ : first_)->describe();
  }

 private:
  Problem empty_;
  std::int64_t empty_at_;
  std::int64_t scan_at_;
  std::unique_ptr<Backend> first_;
  std::unique_ptr<Backend> rest_;  // null if the axis is empty
};

Layout layout_of_groups(const View& input, const Axes& axes, const Groups& groups) {
  const View& labels = groups.labels;
  if (!is_integral(labels.dtype())) {
    fail(type, "labels have type ", labels.dtype(),
         "; expected integers: number the distinct values, as pandas.factorize does");
  }
  check_keys(labels.shape(), labels.device(), input.shape(), axes, input.device(), "labels");
  if (groups.count < 0 || groups.count > kMaxGrouped || labels.size() > kMaxGrouped) {
    fail(value, groups.count, " groups of ", labels.size(),
         " labels are asked for; expected 0 to 2^31 - 1 of each: number sparse labels from 0");
  }
  const Layout layout = Layout::of_slices(input, axes, [&](std::int64_t) { return groups.count; });
  check_result_count(groups.count, layout.outputs(), "groups");
  return layout;
}

}  // namespace

const std::byte* Slicing::address(const std::optional<View>& given,
                                  const std::optional<View>& planned, std::string_view role) {
  if (!planned)
    fail(value, role, " are given to run; expected them only if the plan was made with some");
  if (given) check_same_layout(*given, *planned, role);
  return address_of(given ? *given : *planned);
}

Layout Slicing::layout_of(const View& input, const Axes& axes, bool keepdims) const {
  if (!prefixes && !windows && !groups)
    return {input, axes, keepdims, offsets ? &*offsets : nullptr};
  if (offsets || keepdims || (prefixes && windows) || (groups && (prefixes || windows))) {
    fail(value,
         "more than one of prefixes, windows, groups, offsets and keepdims is given; expected one");
  }
  if (groups) return layout_of_groups(input, axes, *groups);
  if (windows && windows->width < 1)
    fail(value, "width is ", windows->width, "; expected at least 1");
  if (windows && (windows->min_count < 0 || windows->min_count > windows->width)) {
    fail(value, "min_count is ", windows->min_count, "; expected 0 to the width, ", windows->width);
  }
  return Layout::of_slices(input, axes, [&](std::int64_t length) {
    return windows ? std::max<std::int64_t>(length - windows->width + 1, 0)
                   : length + (prefixes->include_initial ? 1 : 0);
  });
}

std::int64_t Slicing::longest(std::int64_t length) const {
  if (windows) return windows->width;
  return cuts_the_axis() ? std::max<std::int64_t>(length, 1) : length;
}

void Slicing::check_folds(const Problem& problem, const Call& likely) const {
  for (std::size_t i = 0; i < problem.folds.size(); ++i) {
    const Fold& fold = problem.folds[i];
    const Destination& output = likely.outputs[i];
    const bool has_initial = output.parameters.has_initial || output.device_initial.data != nullptr;
    if (prefixes && prefixes->include_initial && !has_initial &&
        (problem.join || kReducerRules[fold.reducer].has(kNeedsElements))) {
      fail(value, "include_initial asks for the result of no elements, and ",
           problem.join ? "a join" : kReducerRules[fold.reducer].name, " has none; expected ",
           problem.join || kReducerRules[fold.reducer].has(kTakesInitial) ? "an initial value"
                                                                          : "another statistic");
    }
    if (windows && WindowProblem{problem, *windows}.min_count_of(fold) > 0 &&
        is_integral(fold.result) && kReducerRules[fold.reducer].yields == Yields::value) {
      fail(type, "min_count is given, and ", fold.result,
           " has no NaN for a window with too few elements; expected a floating dtype");
    }
  }
}

std::unique_ptr<Backend> Slicing::make_backend(const Problem& problem, const Call& likely) const {
  if (groups) return make_group_backend(problem, *groups, likely);
  if (windows) return backend_on(problem.device, WindowProblem{problem, *windows}, likely);
  if (!prefixes) {
    const auto matmul = MatmulProblem::of(problem, likely.outputs[0].walk);
    auto backend = matmul ? backend_on(problem.device, *matmul, likely) : nullptr;
    return backend ? std::move(backend) : backend_on(problem.device, problem, likely);
  }
  if (prefixes->include_initial)
    return std::make_unique<ScanFromEmpty>(problem, prefixes->reverse, likely);
  return backend_on(problem.device, ScanProblem{problem, prefixes->reverse}, likely);
}

std::string Slicing::describe(const Problem& problem) const {
  if (problem.segments) return text("each is cut into ", problem.segments->count, " segments\n");
  if (groups) return text("each has ", groups->count, " groups\n");
  if (windows) return text("each has a result for every window of ", windows->width, '\n');
  if (!prefixes) return {};
  return text("each has a result for every prefix", prefixes->reverse ? ", from its end\n" : "\n");
}

}  // namespace axfold::detail
