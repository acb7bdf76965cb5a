#include "cpu/kernels/kernels.hpp"

#include <algorithm>
#include <numeric>

#include "base/dtypes.hpp"
#include "cpu/kernels/products.hpp"
#include "cpu/kernels/subtree_stack.hpp"
#include "cpu/kernels/target.hpp"
#include "cpu/kernels/value.hpp"

namespace axfold::detail::cpu {
namespace {

int64 bytes_of(DType dtype) { return static_cast<int64>(size_of(dtype)); }

bool has_same_bits(DType stored, DType lane) {
  return stored == lane ||
         (is_integral(stored) && is_integral(lane) && size_of(stored) == size_of(lane));
}

// The copiers' lanes for numbers that a tile holds as `held`.
DType lane_for(DType held) { return held == DType::uint32 ? DType::int32 : held; }

auto join_store(DType result) {
  return visit_dtype(result, []<class To>(std::type_identity<To>) {
    return +[](const std::byte* states, int64 step, int64 count, std::byte* to, int64 stride) {
      for (int64 i = 0; i < count; ++i, states += step, to += stride) {
        if constexpr (!kIsComplex<To> && (!NarrowFloat<To> || sizeof(To) == 2)) {
          write(to, to_result<To>(read<Held<To>>(states)));
        }
      }
    };
  });
}

}  // namespace

LaneConversion::LaneConversion(const Target& target, DType stored, DType lane)
    : copiers(target.copiers(real_part_of(stored), lane)),
      stored_as_lanes(has_same_bits(real_part_of(stored), lane)),
      parts(is_complex(stored) ? 2 : 1),
      element_bytes(bytes_of(stored)),
      lane_bytes(bytes_of(lane)),
      vector_lanes(lane_bytes == 4 ? target.lanes_of_32_bits : target.lanes_of_64_bits) {}

FoldKernels::FoldKernels(const Problem& problem, const Fold& fold, const Target& target,
                         DType stored)
    : vector(target.leaves(fold, problem.wrapping, stored)),
      scalar(scalar_leaves(fold, problem.wrapping)),
      finishes_in_place(!is_complex(fold.result) && bytes_of(fold.result) == scalar.result_bytes),
      values(target, problem.values ? real_part_of(stored) : stored,
             real_part_of(fold.accumulator)) {
  // Whether the reducer's results have the type that the storer reads.
  const bool is_held =
      bytes_of(held_as(fold.result)) == scalar.result_bytes &&
      (fold.result == DType::boolean || is_integral(fold.result) == is_integral(fold.accumulator));
  if (finishes_in_place || is_held) storer = primitives_of(target).storer(fold.result);
  for (std::size_t i = 0; i < problem.options(); ++i) {
    const DType given = problem.computes_options()
                            ? held_as(problem.values->results[1 + i].dtype)
                            : problem.inputs[problem.value_inputs() + i].dtype;
    options[i] = {target, given, problem.option_type(fold, i)};
  }
}

std::byte* FoldKernels::close(const Parameters& parameters, Stack levels, int64 lanes,
                              int64 length) const {
  const auto level_of = [&](int64 size) {
    return levels.data + (levels_for(size) - 1) * levels.level_stride;
  };
  for (int64 covered = length & -length; covered != length;) {
    const int64 left = (length - covered) & (covered - length);
    vector.join(parameters, level_of(left), level_of(covered), lanes, left, covered);
    covered += left;
  }
  return level_of(length);
}

ValueKernels::ValueKernels(std::span<const Operand> operands, const Program& expression,
                           const Target& target, Pattern pattern, bool leaves_inputs)
    : program(expression, primitives_of(target),
              leaves_inputs ? TileProgram::Results::anywhere : TileProgram::Results::in_buffers),
      lines_are(pattern),
      leaves_inputs(leaves_inputs) {
  for (const TileProgram::Input& input : program.inputs) {
    const Operand& operand = operands[input.instruction.arguments[0]];
    LaneConversion conversion(target, operand.dtype, lane_for(held_as(input.instruction.type)));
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
    const DType result = real_part_of(problem.folds[operand].result);
    first_parts.push_back(parts.size());
    for (int64 part = 0; part < (is_complex(type) ? 2 : 1); ++part) {
      parts.push_back({operand, part, bytes_of(held_as(real_part_of(type))), state_bytes,
                       real_part_of(type), bytes_of(result), join_store(result)});
      state_bytes += parts.back().bytes;
    }
  }
  for (const TileProgram::Input& input : program.inputs) {
    const auto& arguments = input.instruction.arguments;
    input_parts.push_back(first_parts[arguments[0]] + arguments[1]);
  }
}

ProblemKernels::ProblemKernels(const Problem& problem, const Target& target)
    : stored(problem.inputs[problem.leader].dtype) {
  const std::optional<Program> factors = without_last_product(problem, target);
  has_factors = factors && is_complex(factors->results[0].dtype);
  if (problem.values) {
    values.emplace(problem.inputs, factors ? *factors : *problem.values, target,
                   problem.join ? Pattern::columns : problem.pattern, problem.join || has_factors);
    stored = held_as(problem.values->results[0].dtype);
  }
  if (problem.join) {
    vector_lanes = kStepElements;
    lane_state_bytes = scalar_state_bytes = join.emplace(problem, target).state_bytes;
    stops_early = takes_lines = false;
    return;
  }

  const bool has_several_results =
      problem.values && problem.values->results.size() > 1 && problem.options() == 0;
  folds.reserve(problem.folds.size());
  for (const Fold& fold : problem.folds) {
    FoldKernels& kernels = folds.emplace_back(problem, fold, target, stored);
    if (has_several_results) kernels.result = folds.size() - 1;
    if (factors) multiply_on_loading(target, factors->results[0].dtype, kernels);
    vector_lanes = std::max(vector_lanes, kernels.values.vector_lanes);
    lane_bytes = std::max(lane_bytes, kernels.values.lane_bytes);
    lane_state_bytes += kernels.vector.state_bytes;
    scalar_state_bytes += kernels.scalar.state_bytes;
    takes_lines = takes_lines && kernels.vector.fold_lines != nullptr;
    stops_early = stops_early && kernels.scalar.settled != nullptr;
  }
  differences = values && folds.size() == 1 && folds[0].vector.fused_differences != nullptr &&
                is_plain_difference(problem, factors ? *factors : *problem.values);
  staging_order.resize(folds.size());
  std::iota(staging_order.begin(), staging_order.end(), 0);
  const auto tile_of = [&](std::size_t i) {
    return std::pair(problem.folds[i].accumulator, folds[i].result);
  };
  std::ranges::sort(staging_order, {}, tile_of);
  for (std::size_t i = 1; i < folds.size(); ++i)
    folds[staging_order[i]].shares_tile =
        tile_of(staging_order[i]) == tile_of(staging_order[i - 1]);
}

}  // namespace axfold::detail::cpu
