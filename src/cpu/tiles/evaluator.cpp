#include "cpu/tiles/evaluator.hpp"

#include "cpu/kernels/value.hpp"

namespace axfold::detail::cpu {
namespace {

// Brings lines into the conversion's lanes: in place if they are in those already, else into `to`.
// The plane's positions run along the lines. With `copy`, they are adjacent and in `to`.
Plane converted(const Lines& from, int64 lines, int64 count, const LaneConversion& conversion,
                std::byte* to, bool copy = false) {
  const int64 stride = from.step / kStepElements;
  if (conversion.stored_as_lanes && !copy) return {from.data, stride, from.pitch, from.ahead};
  const int64 pitch = from.pitch == 0 ? 0 : count * conversion.lane_bytes;
  const std::byte* limit =
      from.data + std::max<int64>((lines - 1) * from.pitch, 0) + (count + kStepElements) * stride;
  if (from.pitch == 0 || from.pitch == count * stride) {
    conversion.copiers.convert(
        {from.data, 1, 0, pitch == 0 ? count : lines * count, stride, limit, 0, to, 0});
  } else {
    conversion.copiers.convert({from.data, lines, from.pitch, count, stride, limit, 0, to, pitch});
  }
  return {to, conversion.lane_bytes, pitch};
}

}  // namespace

Evaluator::Evaluator(const TileSpec& spec, const ValueKernels& kernels, const Call& call,
                     std::byte* scratch, Upcoming* upcoming)
    : spec_(spec),
      kernels_(kernels),
      call_(call),
      scratch_(scratch),
      interpreter_(kernels.program, call.scalars, scratch + kernels.interpreter, kernels.elements,
                   upcoming) {}

void Evaluator::evaluate(const Patch& patch, const Lines& left, const OutputLines* last) const {
  for (std::size_t i = 0; i < kernels_.inputs.size(); ++i) {
    const TileProgram::Input& input = kernels_.program.inputs[i];
    if (input.instruction.op == Op::left) {
      interpreter_[input] = left;
      continue;
    }
    const auto& [conversion, buffer] = kernels_.inputs[i];
    const InputReader reader(spec_, call_, input.instruction.arguments[0], conversion);
    interpreter_[input] =
        reader.lines(patch, kernels_.lines_are, input.instruction.arguments[1], scratch_ + buffer,
                     scratch_ + spec_.row_buffer, input.is_only_chained);
  }
  kernels_.lines_are == Pattern::rows ? interpreter_.run(patch.lanes, patch.positions, false, last)
                                      : interpreter_.run(patch.positions, patch.lanes);
}

void Evaluator::vary_by_lane(std::span<const Lines> lines, int64 first) const {
  for (const TileProgram::Uniform& uniform : kernels_.program.uniforms) {
    if (uniform.instruction.op != Op::scalar) continue;
    const Lines& given = lines[uniform.instruction.arguments[0]];
    if (given.data != nullptr)
      interpreter_[uniform] = {given.data + first * given.pitch, given.pitch, given.step, 0};
  }
}

Lookahead Evaluator::ahead() const {
  for (int64 part = 0; part < spec_.parts; ++part) {
    const Lines& lines = result(static_cast<std::size_t>(part));
    if (lines.ahead != 0 && lines.step != 0)
      return {displaced(lines.data, lines.ahead), lines.pitch, 0};
  }
  return {};
}

Plane Evaluator::tile(const Patch& patch, std::size_t index, const LaneConversion& conversion,
                      std::byte* tile) const {
  const Lines& lines = result(index);
  if (kernels_.lines_are == Pattern::columns) {
    const Plane lanes = converted(lines, patch.positions, patch.lanes, conversion, tile);
    return {lanes.data, lanes.lane_stride, lanes.position_stride};
  }
  const int64 pitch = round_up(patch.lanes, conversion.vector_lanes) * conversion.lane_bytes;
  const int64 size = lines.step / kStepElements;
  // Such short rows are taken apart as the channels of pixels are.
  if (patch.positions <= kLongestVectorStep && lines.pitch == patch.positions * size) {
    conversion.copiers.convert({lines.data, patch.positions, size, patch.lanes, lines.pitch,
                                lines.data + patch.lanes * lines.pitch, 0, tile, pitch});
    return {tile, pitch, conversion.lane_bytes};
  }
  // A transposition reads whole vectors of lanes, which an input may not have.
  const Plane rows =
      converted(lines, patch.lanes, patch.positions, conversion, scratch_ + spec_.row_buffer,
                lines.step == 0 || kernels_.leaves_inputs);
  conversion.copiers.transpose(rows, patch.lanes, patch.positions, 0, tile, pitch);
  return {tile, pitch, conversion.lane_bytes};
}

Plane Evaluator::lines(const Patch& patch, std::size_t index, const LaneConversion& conversion,
                       std::byte* tile) const {
  return converted(result(index), patch.lanes, patch.positions, conversion, tile);
}

}  // namespace axfold::detail::cpu
