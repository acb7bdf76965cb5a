#include "gpu/problem_traits.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "base/dtypes.hpp"
#include "gpu/input_access.hpp"
#include "plan/reducer_type.hpp"

namespace axfold::detail::gpu {
namespace {

// A program longer than this is bound by arithmetic, and slow to compile if unrolled far.
constexpr std::size_t kShortProgram = 32;
constexpr std::int64_t kSectorBytes = 32;

// The size and alignment of nested Pairs, built up from their parts.
struct Footprint {
  int bytes = 0;
  int alignment = 1;

  void append(std::size_t part_bytes, std::size_t part_alignment) {
    alignment = std::max(alignment, static_cast<int>(part_alignment));
    bytes = round_up(bytes, static_cast<int>(part_alignment)) + static_cast<int>(part_bytes);
    bytes = round_up(bytes, alignment);
  }

  void append(DType dtype) { append(size_of(dtype), size_of(real_part_of(dtype))); }
};

int state_bytes(const Problem& problem, bool is_range_safe) {
  Footprint footprint;
  for (std::size_t i = 0; i < problem.folds.size(); ++i) {
    if (problem.join) {
      footprint.append(state_type(problem, i));
      continue;
    }
    const Fold& fold = problem.folds[i];
    visit_reducer_type(
        is_range_safe ? with_range_safety(fold) : first_pass_of(fold), problem.wrapping,
        [&]<class Type>(Type) {
          using Narrow = typename Type::template Reducer<typename Type::Lane, int32>::State;
          using Wide = typename Type::template Reducer<typename Type::Lane, int64>::State;
          const bool wide = needs_wide_index(problem.length);
          footprint.append(wide ? sizeof(Wide) : sizeof(Narrow),
                           wide ? alignof(Wide) : alignof(Narrow));
        });
  }
  return footprint.bytes;
}

std::int64_t element_bytes(const Operand& operand) {
  return static_cast<std::int64_t>(size_of(element_type(operand)));
}

// Has no columns if the operand is not dense.
Dense dense_layout(const Operand& operand, std::int64_t length) {
  const std::int64_t element = element_bytes(operand);
  const Walk& kept = operand.kept;
  const Walk& reduced = operand.reduced;
  if (reduced.rank() > 2 || (reduced.rank() == 2 && reduced[1].stride != element)) return {};
  const std::int64_t run = reduced.rank() == 2 ? reduced[1].size : 1;
  const bool interleaved =
      length > 1 && kept.inner().size > 1 && kept.inner().stride == run * element;
  const std::int64_t columns = interleaved ? kept.inner().size : 1;
  // Memory gives whole sectors, so a smaller gap costs nothing to copy.
  const std::int64_t gap = reduced[0].stride / element - columns;
  const bool has_gap = interleaved && run == 1 && gap > 0 && gap * element < kSectorBytes;
  const Dense dense{columns, run, has_gap ? gap : 0};
  const std::int64_t line_bytes = (columns * run + dense.gap) * element;
  const bool lines_follow = length == 1 || reduced[0].stride == line_bytes;
  const int unit_axes = kept.rank() - (interleaved ? 1 : 0);
  const bool units_follow =
      unit_axes == 0 ||
      (unit_axes == 1 && (kept[0].size == 1 || kept[0].stride == length / run * line_bytes));
  return lines_follow && units_follow ? dense : Dense{};
}

// Positions from an element to its nearest neighbour in memory, if the transposed kernel should
// take them as a line; else 0.
std::int64_t line_of(const Operand& operand) {
  constexpr std::int64_t kShortestLine = 128;
  const Walk& reduced = operand.reduced;
  if (reduced.inner().size < kLineLoads) return 0;
  const Walk::Axis kept = operand.kept.inner();
  std::int64_t nearest = std::abs(reduced.inner().stride);
  if (kept.size > 1 && kept.stride != 0) nearest = std::min(nearest, std::abs(kept.stride));
  std::int64_t line = 0;
  std::int64_t inside = reduced.inner().size;
  for (int axis = reduced.rank() - 2; axis >= 0; inside *= reduced[axis--].size) {
    if (const std::int64_t step = std::abs(reduced[axis].stride); step != 0 && step < nearest) {
      nearest = step;
      line = inside;
    }
  }
  return line >= kShortestLine ? line : 0;
}

// Runs that do not fill a memory sector are best taken with their neighbours', as columns.
bool has_tiny_runs(const Operand& operand) {
  const Walk::Axis kept = operand.kept.inner();
  return operand.reduced.rank() > 1 && kept.size > 1 && kept.stride != 0 &&
         std::abs(kept.stride) < kSectorBytes;
}

// With large states or several inputs, the rows kernel would take longer to fold than to read.
RowTuning for_costly_folds(const Problem& problem, RowTuning rows) {
  const auto [run, stride] = problem.inputs[problem.leader].reduced.inner();
  const bool is_one_run = problem.outputs == 1 && run == problem.length;
  const bool is_gathered = stride != element_bytes(problem.inputs[problem.leader]);
  const int wanted = traits_of(problem).has_small_states() ? 2 : 4;
  // A longer vector must not lose its alignment, nor leave a longer tail.
  const int whole = is_one_run || is_gathered
                        ? wanted
                        : alignment_of(run * stride, wanted * kLoadBytes) / kLoadBytes;
  rows.adjacent = std::max(whole, 1);
  rows.resident = std::min(rows.resident, 3);
  // A wide weighted variance divides in each join, and gains 3% from leaving fewer to a block's
  // merge.
  const bool divides =
      problem.wrapping == Wrapping::weighted && traits_of(problem).state_bytes > 24;
  rows.nodes *= divides ? 16 : wanted;
  return rows;
}

// Whether the join's result for the operand is always one of that operand's own two values.
bool only_chooses(const Program& join, std::size_t operand) {
  std::vector<bool> chosen;
  for (const auto& [op, type, arguments] : join.code) {
    const auto [a, b, c] = arguments;
    chosen.push_back(((op == Op::left || op == Op::right) && a == operand) ||
                     ((op == Op::minimum || op == Op::maximum) && chosen[a] && chosen[b]) ||
                     (op == Op::select && chosen[b] && chosen[c]));
  }
  return chosen[join.results[operand].re];
}

}  // namespace

Fold first_pass_of(const Fold& fold) {
  return with_range_safety(fold, !kReducerRules[fold.reducer].has(kShowsRange));
}

bool may_refold(const Problem& problem) {
  if (problem.join) return false;
  // Unweighted, these stay in range even when squared. An accumulator's states have one form.
  const DType input = real_part_of(problem.inputs[0].dtype);
  const auto is_too_narrow = [&](const Fold& fold) {
    return !problem.values && !problem.gives_states && problem.wrapping != Wrapping::weighted &&
           (is_integral(input) || input == DType::float16 || is_float8(input) ||
            (input != DType::float64 && real_part_of(fold.accumulator) == DType::float64));
  };
  return std::ranges::any_of(problem.folds, [&](const Fold& fold) {
    return can_leave_range(fold) && kReducerRules[fold.reducer].has(kShowsRange) &&
           !is_too_narrow(fold);
  });
}

ProblemTraits traits_of(const Problem& problem) {
  const Operand& leader = problem.inputs[problem.leader];
  const bool columns = problem.pattern == Pattern::columns || has_tiny_runs(leader);
  std::int64_t step = std::abs((columns ? leader.kept : leader.reduced).inner().stride);
  // Where an outer axis is the nearer, a warp's loads share sectors as if it were the inner one.
  if (!columns && leader.reduced.rank() == 2)
    step = std::min(step, std::max<std::int64_t>(std::abs(leader.reduced[0].stride), 4));
  // A whole vector of narrow elements would make too much code of so long a join.
  for (const Fold& fold : problem.folds) {
    if (!problem.join && kReducerRules[fold.reducer].stat == Stat::logsumexp)
      step = std::max(step, static_cast<std::int64_t>(size_of(fold.accumulator)) / 2);
  }
  ProblemTraits traits{.outputs = problem.outputs,
                       .length = problem.length,
                       .prefers_columns = columns,
                       .run = problem.outputs,
                       .dense = follows_leader(problem, problem.leader)
                                    ? Dense{}
                                    : dense_layout(leader, problem.length),
                       .has_one_input = problem.inputs.size() == 1,
                       .step_bytes = std::max(step, element_bytes(leader)),
                       .element_bytes = 0,
                       .input_bytes = static_cast<int>(element_bytes(leader)),
                       .state_bytes = state_bytes(problem, false),
                       // A batch of every input of an expression would not fit in registers.
                       .line = problem.values ? 0 : line_of(leader),
                       .safe_state_bytes = may_refold(problem) ? state_bytes(problem, true) : 0};
  Footprint element;
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    const Operand& operand = problem.inputs[i];
    element.append(element_type(operand));
    traits.run = std::min(traits.run, operand.kept.inner().size);
    if (operand.is_windowed) {
      // These two kernels take a sequence's layout to be that of its walk.
      traits.dense = {};
      traits.line = 0;
    }
    if (follows_leader(problem, i)) {
      // It cannot be laid out in runs, nor with gaps.
      if (traits.dense.run > 1 || traits.dense.gap > 0) traits.dense = {};
      continue;
    }
    traits.input_bytes = std::max(traits.input_bytes, static_cast<int>(element_bytes(operand)));
    traits.step_bytes = std::max(traits.step_bytes, element_bytes(operand));
    if (dense_layout(operand, problem.length) != traits.dense) traits.dense = {};
  }
  traits.element_bytes = element.bytes;
  return traits;
}

Tuning suited_to(const Problem& problem, Tuning tuning) {
  // The addresses of a walk with several axes take registers, which would otherwise spill.
  const Walk& reduced = problem.inputs[problem.leader].reduced;
  const bool splits_vectors = reduced.inner().size * reduced.inner().stride % kLoadBytes != 0;
  if (reduced.rank() > 2 || (reduced.rank() == 2 && splits_vectors)) {
    tuning.rows.resident = std::min(tuning.rows.resident, 3);
  }
  const bool is_costly = state_bytes(problem, false) > 4 || problem.inputs.size() > 1;
  if (is_costly && problem.outputs * problem.length > tuning.small_elements)
    tuning.rows = for_costly_folds(problem, tuning.rows);
  if (!problem.values) return tuning;
  // Of the inputs that change from one position to the next.
  std::size_t all_bytes = 0;
  for (const Operand& operand : problem.inputs) {
    if (!operand.is_index && operand.reduced.inner().stride != 0)
      all_bytes += size_of(operand.dtype);
  }
  const auto step = static_cast<std::size_t>(traits_of(problem).step_bytes);
  const std::size_t code =
      problem.values->code.size() + (problem.join ? problem.join->code.size() : 0);
  const auto share = static_cast<int>(
      std::bit_ceil(std::max(ceil_div(all_bytes, step), ceil_div(code, kShortProgram))));
  tuning.rows.loads = std::max(tuning.rows.loads / share, 1);
  // The columns kernel has twice the registers.
  tuning.columns.loads = std::clamp(2 * tuning.columns.loads / share, 2, tuning.columns.loads);
  return tuning;
}

DType state_type(const Problem& problem, std::size_t operand) {
  const Instruction& source = problem.values->code[problem.values->results[operand].re];
  if (source.op == Op::input && only_chooses(*problem.join, operand)) {
    const Operand& input = problem.inputs[source.arguments[0]];
    if (input.is_index) return element_type(input);
  }
  return problem.folds[operand].accumulator;
}

}  // namespace axfold::detail::gpu
