#include "cpu/scan/state_tiling.hpp"

#include "cpu/kernels/target.hpp"
#include "cpu/tasks/aligned_scratch.hpp"
#include "plan/reducer_table.hpp"
#include "plan/states.hpp"

namespace axfold::detail::cpu {
namespace {

constexpr int64 kPieceElements = 4096;

// Vectors run along whichever way fills them.
Pattern pattern_of_lines(const Problem& problem) {
  const int64 neighbours = problem.inputs[problem.leader].kept.inner().size;
  if (problem.length < kStepElements && problem.outputs >= kStepElements) return Pattern::columns;
  return neighbours >= kStepElements ? problem.pattern : Pattern::rows;
}

bool outgrows_lanes(const Problem& problem, const Fold& fold, int64 longest) {
  if (problem.join || size_of(real_part_of(fold.accumulator)) == 8) return false;
  const ReducerRules& rules = kReducerRules[fold.reducer];
  if (fold.is_range_safe && rules.stat == Stat::prod) return longest > kMaxRangeSafeLaneLength;
  // Those that take an initial value have it for their state, which counts nothing.
  return longest > kMaxLaneLength &&
         (problem.wrapping != Wrapping::plain || !rules.has(kTakesInitial));
}

}  // namespace

StateTiling::StateTiling(const Problem& problem, int64 longest, int64 results)
    : problem(problem),
      spec{.target = chosen_target(),
           .inputs = problem.inputs,
           .leader = problem.inputs[problem.leader],
           .pattern = pattern_of_lines(problem)} {
  spec.in_lines = has_rows();
  spec.prefetches = bytes_spanned(spec.leader) > kBytesInCache;
  DType stored = spec.leader.dtype;
  if (problem.values) {
    values.emplace(problem.inputs, *problem.values, spec.target, spec.pattern, true);
    stored = held_as(problem.values->results[0].dtype);
  }
  spec.parts = is_complex(stored) ? 2 : 1;
  for (const Fold& fold : problem.folds) {
    if (outgrows_lanes(problem, fold, longest)) step = 1;
    if (problem.outputs * results >= kStreamedBytes / static_cast<int64>(size_of(fold.result)))
      bypasses_caches = true;
  }
  if (problem.join) {
    for (const JoinKernels::Part& part : join.emplace(problem, spec.target).parts)
      add_field(part.bytes);
    return;
  }

  for (const Fold& fold : problem.folds) {
    Statistic& added = statistics.emplace_back(
        Statistic{{problem, fold, spec.target, stored}, fields.size(), fields.size()});
    const int64 field_bytes =
        step == 1 ? added.kernels.scalar.state_bytes : added.kernels.values.lane_bytes;
    const int64 bytes = step == 1 ? field_bytes : added.kernels.vector.state_bytes;
    for (int64 done = 0; done < bytes; done += field_bytes) add_field(field_bytes);
    if (problem.wrapping == Wrapping::plain) continue;
    const StateKind kind = state_kind(fold, problem.wrapping);
    if (step == 1) added.count_offset = kind.count.offset;
    for (const StateKind::Field& field : kind.fields) {
      if (step != 1 && field.offset < kind.count.offset) ++added.count_field;
    }
  }
}

void StateTiling::add_field(int64 bytes) {
  fields.push_back({0, bytes});
  state_bytes += bytes;
}

int64 StateTiling::interleaved() const {
  return problem.pattern == Pattern::columns ? spec.leader.kept.inner().size : 1;
}

int64 StateTiling::neighbours() const {
  const int64 run = spec.leader.kept.inner().size;
  return run >= kStepElements && run * problem.length >= kPieceElements / 4 ? run : problem.outputs;
}

void StateTiling::lay_out(int64 lanes, int64 positions, int64 states) {
  const int64 run = spec.leader.kept.inner().size;
  strips = {problem.outputs, run >= lanes ? run : problem.outputs, lanes};
  spec.lanes = spec.strip_width = lanes;
  spec.positions = std::min(
      positions, round_up(ceil_div(kPieceElements, lanes), has_rows() ? kStepElements : 1));

  // A piece is read and written in whole steps, and transposed in whole blocks.
  const int64 lines = has_rows() ? lanes : round_up(spec.positions, kTransposedBytes / 4);
  const int64 count = round_up(has_rows() ? spec.positions : lanes, kStepElements);
  const int64 padded = lines * (count + kStepElements) + kStepElements;
  int64 widest = values ? values->program.widest_bytes : 0;
  int64 result_bytes = 0;
  for (const Statistic& statistic : statistics) {
    widest = std::max(widest, statistic.kernels.values.lane_bytes);
    result_bytes = std::max(result_bytes, statistic.kernels.scalar.result_bytes);
  }
  spec.plane_bytes = round_up(padded * widest, kCacheLine);
  if (!join)
    reserve(worker_bytes, spec.plane_bytes * (spec.parts + static_cast<int64>(problem.options())));
  if (!has_rows())
    spec.row_buffer = reserve(worker_bytes, count * (lines + kStepElements) * widest);
  results = reserve(worker_bytes, padded * result_bytes);
  interleaved_results = reserve(worker_bytes, padded * std::max(widest, result_bytes));
  if (values) {
    values->elements = lines * count;
    values->interpreter = reserve(worker_bytes, values->program.scratch_bytes(values->elements));
    for (auto& [conversion, buffer] : values->inputs)
      buffer = reserve(worker_bytes, padded * conversion.lane_bytes);
  }
  if (join) {
    join->elements = std::min(round_up(states, kStepElements), kPieceElements / 4);
    join->interpreter = reserve(worker_bytes, join->program.scratch_bytes(join->elements));
    join->initial = reserve(worker_bytes, std::ssize(fields) * kMaxStepBytes);
    repeated_states =
        reserve(worker_bytes, std::ssize(fields) * join->elements * int64{sizeof(int64)});
  }
  // A load waits for recent stores at its place in another page. With fields whole pages apart,
  // those are all behind it.
  const int64 page = kPageBytes / fields[0].bytes;
  room = round_up(states + kStepElements, states > page && step > 1 ? page : kStepElements);
  for (Field& field : fields) field.offset = reserve(worker_bytes, room * field.bytes);
  is_cleared = reserve(worker_bytes, 1);
}

}  // namespace axfold::detail::cpu
