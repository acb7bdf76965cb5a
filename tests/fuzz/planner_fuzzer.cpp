// Any shapes, strides, axes, types and options give a clear error or the reference's bits, whole
// and in chunks. Arrays too large to exist are planned but not run.
#include <cstdlib>

#include "arguments.hpp"
#include "axfold/accumulator.hpp"
#include "axfold/plan.hpp"
#include "support/reference.hpp"
#include "verdict.hpp"

namespace axfold::test {
namespace {

const std::byte* bytes_of(const View& view) { return static_cast<const std::byte*>(view.data()); }

// Counted from the last, which is 1. It is 0 if there is none.
int first_reduced_axis(const Arguments& call) {
  const int rank = call.input.rank();
  std::int64_t from_end = call.options.axes.is_all() ? rank : 0;
  for (const std::int64_t axis : call.options.axes.list()) {
    from_end = std::max(from_end, axis < 0 ? -axis : rank - axis);
  }
  return static_cast<int>(from_end);
}

struct Slab {
  Slab(const Arguments& call, std::int64_t first, std::int64_t end)
      : input(sliced(call.input, first_reduced_axis(call), first, end)), options(call.options) {
    for (auto* operand : {&options.where, &options.weights}) {
      if (*operand) *operand = sliced(*(*operand)->view(), first_reduced_axis(call), first, end);
    }
  }

  View input;
  Options options;
};

Array expected_of(const Arguments& call, const Request& request) {
  const DType dtype = reference::result_dtype(request, call.input.dtype(), call.options);
  if (!call.options.offsets) {
    Array expected(reference::result_shape(call.input.shape(), call.options), dtype);
    reference::reduce(request, call.input, call.options, expected);
    return expected;
  }
  const View& offsets = *call.options.offsets;
  const auto offset = [&](std::int64_t i) {
    return static_cast<std::int64_t>(
        load(offsets.dtype(), bytes_of(offsets) + i * offsets.byte_strides()[0]).re);
  };
  const int from_end = first_reduced_axis(call);
  Dims shape = call.input.shape();
  shape[shape.size() - from_end] = offsets.size() - 1;
  Array expected(shape, dtype);
  for (std::int64_t i = 0; i + 1 < offsets.size(); ++i) {
    const Slab segment(call, offset(i), offset(i + 1));
    reference::reduce(request, segment.input, segment.options,
                      sliced(expected, from_end, i, i + 1));
  }
  return expected;
}

void require_same(const View& actual, const Array& expected, const std::string& context) {
  require(actual.dtype() == expected.dtype() && actual.shape() == expected.shape(),
          "the result is ", actual.dtype(), actual.shape(), ", not ", expected.dtype(),
          expected.shape(), context);
  const std::size_t size = size_of(actual.dtype());
  const std::vector<std::int64_t> places = offsets_of(actual.shape(), actual.byte_strides());
  for (std::size_t i = 0; i < places.size(); ++i) {
    const std::byte* got = bytes_of(actual) + places[i];
    const std::byte* wanted = bytes_of(expected) + i * size;
    if (std::memcmp(got, wanted, size) == 0) continue;
    require(false, "element ", i, " is ", load(actual.dtype(), got).re, ", not ",
            load(actual.dtype(), wanted).re, context);
  }
}

// Two chunks, each in an accumulator of its own, and the later by way of its bytes.
std::vector<Array> in_chunks(Arguments& call) {
  const std::int64_t rows = call.input.shape()[call.input.rank() - first_reduced_axis(call)];
  const auto accumulated = [&](std::int64_t first, std::int64_t end) {
    Slab slab(call, first, end);
    const RunOptions operands{.where = std::exchange(slab.options.where, std::nullopt),
                              .weights = std::exchange(slab.options.weights, std::nullopt)};
    Accumulator accumulator(call.requests, slab.options, first);
    accumulator.update(slab.input, operands);
    return accumulator;
  };
  const std::int64_t cut = rows - call.below(rows + 1);
  Accumulator whole = accumulated(0, cut);
  whole.merge(Accumulator::from_bytes(accumulated(cut, rows).to_bytes()));
  require(whole.to_bytes() == accumulated(0, rows).to_bytes(), "the bytes depend on the cut");
  return whole.results();
}

// Gives none if the arrays are too large.
template <class Input>
std::vector<View> plan_and_run(Arguments& call, const Input& input, std::string& explanation) {
  const Plan plan(call.requests, input, call.options);
  explanation = plan.explain();
  std::vector<View> outs;
  for (std::size_t i = 0; i < call.requests.size(); ++i) {
    outs.push_back(call.array(plan.result_dtype(i), plan.result_shape()));
  }
  const std::size_t scratch = plan.workspace_bytes();
  require(scratch <= PTRDIFF_MAX, "the workspace's size is negative in\n", explanation);
  if (!call.can_run) return {};
  RunOptions options;
  if (call.one_in(2)) options.workspace = {call.memory(scratch + 1) + 1, scratch};
  plan.run(input, outs, options);
  return outs;
}

bool accepts(const std::uint8_t* data, std::size_t size) {
  std::optional<Arguments> call;
  std::vector<View> results;
  std::string explanation;
  try {
    call.emplace(data, size);
    results = call->one_in(8) ? plan_and_run(*call, Expr(call->input), explanation)
                              : plan_and_run(*call, call->input, explanation);
  } catch (const Error& error) {
    require_clear(error);
  }
  if (results.empty()) return false;

  const bool is_cut = !call->options.offsets && first_reduced_axis(*call) > 0 && call->one_in(4);
  const std::vector<Array> chunked = is_cut ? in_chunks(*call) : std::vector<Array>();
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Array expected = expected_of(*call, call->requests[i]);
    require_same(results[i], expected, " in\n" + explanation);
    if (is_cut) require_same(chunked[i], expected, " from chunks of\n" + explanation);
  }
  return true;
}

}  // namespace
}  // namespace axfold::test

// So that small arrays are shared among threads too.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  setenv("AXFOLD_NUM_THREADS", "3", 0);
  setenv("AXFOLD_TEST_THREAD_ELEMENTS", "256", 0);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static axfold::test::Tally tally;
  ++tally.inputs;
  if (axfold::test::accepts(data, size)) ++tally.accepted;
  return 0;
}
