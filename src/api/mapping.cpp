#include "api/mapping.hpp"

#include "base/fail.hpp"
#include "expr/builder.hpp"
#include "plan/checks.hpp"

namespace axfold::detail {
namespace {

bool is_element_for_element(const View& input, const std::byte* data, const View& out) {
  const View spread = broadcast_model(input, out.shape(), out.device());
  bool same = data == out.data() && size_of(input.dtype()) == size_of(out.dtype());
  for (int axis = 0; axis < out.rank(); ++axis) {
    same =
        same && (out.shape()[axis] == 1 || spread.byte_strides()[axis] == out.byte_strides()[axis]);
  }
  return same;
}

}  // namespace

Program without_last_rounding(Program program) {
  Value& result = program.results[0];
  const Instruction last = program.code[result.re];
  if ((last.op != Op::round_to_float16 && last.op != Op::round_to_bfloat16) ||
      size_of(result.dtype) != 2 || program.code[last.arguments[0]].type != DType::float32) {
    return program;
  }
  result = {DType::float32, last.arguments[0], last.arguments[0]};
  return part_of(program, program.results);
}

Mapping::Mapping(Fusion fusion, DType result, const std::optional<View>& out, int threads)
    : fusion_(std::move(fusion)),
      result_(out ? out->borrowed()
                  : View::from_bytes(&kNeverRead, result, fusion_.shape(), fusion_.device())),
      threads_(threads) {
  check_threads(threads);
  if (out) check_out(*out, result, fusion_.shape(), fusion_.device());
}

MapProblem Mapping::problem_in(const Layout& layout) const {
  return {.device = fusion_.device(),
          .rows = layout.outputs(),
          .length = layout.length(),
          .inputs = fusion_.operands(layout),
          .leader = fusion_.leader(),
          .out = layout.operand(result_, "out"),
          .values = {},
          .max_threads = threads_};
}

Call Mapping::checked_call(const Fusion::Arguments& arguments, const View& out,
                           const MapRunOptions& options, std::size_t workspace_bytes,
                           Destination& destination) const {
  if (!out.writable() || !has_same_layout(out, result_)) {
    check_out(out, result_.dtype(), result_.shape(), result_.device());
    check_same_layout(out, result_, "out");
  }
  check_workspace(options.workspace, workspace_bytes);
  const Region written{"out", out.data(), extent_of(out)};
  const Region scratch{
      "the workspace",
      options.workspace.data,
      {0, options.workspace.data == nullptr ? 0 : static_cast<std::int64_t>(workspace_bytes)}};
  check_apart(scratch, written);

  Call call;
  for (std::size_t i = 0; i < fusion_.inputs().size(); ++i) {
    const auto& [view, is_index] = fusion_.inputs()[i];
    call.inputs[i] = arguments.addresses[i];
    if (is_index) continue;
    const Region input{"an input", call.inputs[i], extent_of(view)};
    check_apart(scratch, input);
    if (overlap(written.data, written.extent, input.data, input.extent) &&
        !is_element_for_element(view, call.inputs[i], out)) {
      fail(Error::Kind::value,
           "out overlaps an input; expected separate memory, or the same elements in the same "
           "places");
    }
  }
  destination.data = static_cast<std::byte*>(out.mutable_data());
  call.outputs = {&destination, 1};
  call.stream = options.stream;
  call.workspace = options.workspace;
  call.executor = options.executor;
  call.scalars = {arguments.scalars.data(), fusion_.program().scalars};
  return call;
}

std::string Mapping::describe(std::string_view operation, const MapProblem& problem) const {
  std::string lines = text(operation, " on ", problem.device, ": ", problem.rows, " rows of ",
                           problem.length, '\n');
  const auto add = [&](std::string_view role, const Operand& operand) {
    lines += text(role, ": ", operand.is_index ? "an index" : name_of(operand.dtype), "; rows ",
                  operand.kept, "; along them ", operand.reduced, '\n');
  };
  for (const Operand& input : problem.inputs) add("an input", input);
  add("out", problem.out);
  return backend_ ? lines + backend_->describe() : lines;
}

}  // namespace axfold::detail
