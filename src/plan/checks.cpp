#include "plan/checks.hpp"

#include "base/fail.hpp"
#include "plan/reducer_table.hpp"

namespace axfold::detail {

using enum Error::Kind;

void check_same_layout(const View& given, const View& planned, std::string_view role) {
  if (has_same_layout(given, planned)) return;
  const auto layout = [](const View& view) {
    return text(view.dtype(), ' ', view.shape(), " with byte strides ", view.byte_strides(), " on ",
                view.device());
  };
  fail(value, role, " is ", layout(given), "; expected what the plan was made for, ",
       layout(planned));
}

void check_device(const View& view, Device device, std::string_view role) {
  if (view.device() != device) {
    fail(value, role, " is on ", view.device(), "; expected the input's device, ", device);
  }
}

void check_out(const View& out, DType dtype, const Dims& shape, Device device) {
  if (out.dtype() != dtype) fail(type, "out has type ", out.dtype(), "; expected ", dtype);
  check_out_layout(out, static_cast<std::int64_t>(size_of(dtype)), shape, device);
  if (!out.writable()) fail(value, "out is read-only; expected a writable array");
}

void check_out_layout(const View& out, std::int64_t element_bytes, const Dims& shape,
                      Device device) {
  check_device(out, device, "out");
  if (out.shape() != shape) fail(value, "out has shape ", out.shape(), "; expected ", shape);
  if (may_overlap_itself(out, element_bytes)) {
    fail(value, "out overlaps itself, with shape ", out.shape(), " and byte strides ",
         out.byte_strides(), "; expected each stride to step over the smaller ones");
  }
}

void check_request_count(std::size_t count) {
  if (count == 0 || count > kMaxFolds) {
    fail(value, count, " statistics are requested; expected 1 to ", kMaxFolds);
  }
}

void check_threads(int threads) {
  if (threads < 0)
    fail(value, "threads is ", threads, "; expected a positive number, or 0 for all");
}

void check_apart(const Region& written, const Region& other) {
  if (overlap(written.data, written.extent, other.data, other.extent)) {
    fail(value, written.role, " overlaps ", other.role, "; expected separate memory");
  }
}

void check_workspace(Workspace workspace, std::size_t needed) {
  if (workspace.data == nullptr && workspace.bytes != 0) {
    fail(value, "the workspace has ", workspace.bytes, " bytes at null; expected an address");
  }
  if (workspace.data != nullptr && workspace.bytes < needed) {
    fail(value, "the workspace has ", workspace.bytes, " bytes; expected at least ", needed);
  }
}

std::string_view needing_elements(const Problem& problem, const Call& call) {
  for (std::size_t i = 0; i < problem.folds.size(); ++i) {
    const Destination& output = call.outputs[i];
    if (output.parameters.has_initial || output.device_initial.data != nullptr) continue;
    if (problem.join) return "the join";
    const ReducerRules& rules = kReducerRules[problem.folds[i].reducer];
    if (rules.has(kNeedsElements) && rules.has(kTakesInitial) &&
        is_integral(problem.folds[i].accumulator)) {
      return "an integer min or max";
    }
  }
  return {};
}

void check_disjoint(const Problem& problem, const Call& call, std::span<const View> outs,
                    std::size_t workspace_bytes) {
  // A running total may be updated in place: a single result is written after the read.
  const bool has_one_result =
      outs[0].size() == 1 && !problem.segments && (outs.size() == 1 || problem.join);
  const auto check = [&](const Region& written, std::span<const View> other_outs) {
    for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
      check_apart(written, {problem.role_of(i), call.inputs[i], problem.inputs[i].extent});
    }
    if (problem.segments) check_apart(written, {"offsets", call.offsets, problem.segments->extent});
    for (const Destination& destination : call.outputs) {
      const auto [initial, dtype] = destination.device_initial;
      if (initial == nullptr || (written.role == "out" && has_one_result)) continue;
      check_apart(written, {"initial", initial, {0, static_cast<std::int64_t>(size_of(dtype))}});
    }
    for (const View& out : other_outs)
      check_apart(written, {"an output", out.data(), extent_of(out)});
  };
  for (std::size_t i = 0; i < outs.size(); ++i) {
    check({"out", outs[i].data(), extent_of(outs[i])}, outs.first(i));
  }
  if (call.workspace.data == nullptr) return;
  check({"the workspace", call.workspace.data, {0, static_cast<std::int64_t>(workspace_bytes)}},
        outs);
}

}  // namespace axfold::detail
