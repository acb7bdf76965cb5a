#include "cpu/kernels/kernels.hpp"

#include "base/dtypes.hpp"
#include "cpu/kernels/target.hpp"

namespace axfold::detail::cpu {
namespace {

int64 bytes_of(DType dtype) { return static_cast<int64>(size_of(dtype)); }

bool has_same_bits(DType stored, DType lane) {
  return stored == lane ||
         (is_integral(stored) && is_integral(lane) && size_of(stored) == size_of(lane));
}

// The copiers' lanes for numbers that a tile holds as `held`.
DType lane_for(DType held) { return held == DType::uint32 ? DType::int32 : held; }

}  // namespace

LaneConversion::LaneConversion(const Target& target, DType stored, DType lane)
    : copiers(target.copiers(real_part_of(stored), lane)),
      stored_as_lanes(has_same_bits(real_part_of(stored), lane)),
      parts(is_complex(stored) ? 2 : 1),
      element_bytes(bytes_of(stored)),
      lane_bytes(bytes_of(lane)),
      vector_lanes(lane_bytes == 4 ? target.lanes_of_32_bits : target.lanes_of_64_bits) {}

ValueKernels::ValueKernels(const Problem& problem, const Program& expression, const Target& target)
    : program(expression, primitives_of(target),
              problem.join ? TileProgram::Results::anywhere : TileProgram::Results::in_buffers),
      lines_are(problem.join ? Pattern::columns : problem.pattern) {
  for (const auto& [instruction, slot] : program.inputs) {
    const Operand& operand = problem.inputs[instruction.arguments[0]];
    LaneConversion conversion(target, operand.dtype, lane_for(held_as(instruction.type)));
    conversion.stored_as_lanes = conversion.stored_as_lanes && !operand.is_index;
    inputs.push_back({conversion});
  }
}

JoinKernels::JoinKernels(const Problem& problem, const Target& target)
    : program(problem.join.value(), primitives_of(target),
              TileProgram::Results::in_alternate_buffers) {
  std::vector<std::size_t> first_parts;
  for (std::size_t operand = 0; operand < problem.folds.size(); ++operand) {
    const DType type = problem.folds[operand].accumulator;
    first_parts.push_back(parts.size());
    for (int64 part = 0; part < (is_complex(type) ? 2 : 1); ++part) {
      parts.push_back({operand, part, bytes_of(held_as(real_part_of(type))), state_bytes});
      state_bytes += parts.back().bytes;
    }
  }
  for (const auto& [instruction, slot] : program.inputs) {
    input_parts.push_back(first_parts[instruction.arguments[0]] + instruction.arguments[1]);
  }
}

}  // namespace axfold::detail::cpu
