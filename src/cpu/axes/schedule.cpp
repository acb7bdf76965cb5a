#include "cpu/axes/schedule.hpp"

#include <algorithm>

#include "base/dtypes.hpp"
#include "base/fail.hpp"
#include "cpu/kernels/statistics.hpp"
#include "cpu/kernels/subtree_stack.hpp"
#include "cpu/tasks/aligned_scratch.hpp"
#include "plan/typing.hpp"

namespace axfold::detail::cpu {
namespace {

// One plane of a tile. Up to four of them and the stack's low levels share the L1 cache.
constexpr int64 kTileBytes = 8 << 10;

// A tile that is not copied may be larger, and so cost fewer calls.
constexpr int64 kGrowthInPlace = 8;
// An expression's tile outweighs the calls of its primitives, unless its buffers would outgrow L2.
constexpr int64 kExpressionElements = 2048;
constexpr int64 kMinElements = kStepElements * kColumnBatch;
constexpr int64 kMinElementsInLines = kLongestVectorStep * kLineBatch;  // a batch of each channel
constexpr int64 kMaxExpressionBytes = 384 << 10;

// Shorter runs that alternate with their neighbours' are not gathered into lines. The second holds
// where a transposed tile is cheap.
constexpr int64 kShortestRunInLines = 32;
constexpr int64 kShortestRunBesideTiles = 128;

// Little of what is prefetched past the end of a row of this length is wasted.
constexpr int64 kLongStream = 1 << 15;

// A fused leaf is faster on shorter rows, and smaller tables are not worth a call each.
constexpr int64 kShortestCondensedRowBesideALeaf = 64;
constexpr int64 kSmallestCondensedTable = 640;
constexpr int64 kSmallestCondensedTableBesideALeaf = 2048;

}  // namespace

Schedule::Schedule(const Problem& problem, const Target& target, int threads)
    : problem(problem),
      leader(problem.inputs[problem.leader]),
      element_bytes(static_cast<int64>(size_of(leader.dtype))),
      kernels(problem, target),
      tiles{target, problem.inputs, leader, problem.pattern,
            !problem.join && (is_complex(kernels.stored) || kernels.has_factors) ? 2 : 1},
      threads(threads) {
  if (problem.length == 0) {
    if (kernels.values) lay_out_scratch();
    return;
  }
  const int64 elements = problem.outputs * problem.length;
  // A piece of a chunk is no likelier to be cached than the chunk is.
  tiles.prefetches = elements > kBytesInCache / element_bytes || problem.gives_states;
  crossing = Crossing::of(*this, threads == 1 ? 1 : threads * kTasksPerThread);
  if (!crossing) choose_reading();
  tiles.in_lines = should_read_lines();
  if (tiles.in_lines && reading == Reading::condensed) reading = Reading::staged;
  size_tiles();
  if (crossing) {
    go_along(1);
    if (crossing->is_loaded) {
      tiles.positions = crossing->block + crossing->node_length;
      tiles.line_length = crossing->line_length;
    }
  } else {
    problem.pattern == Pattern::rows ? arrange_rows() : arrange_columns();
  }
  const bool transposes = has_many_transposed_results() && !along();
  if (transposes) align_strips_with_sheets();
  split_for_threads();
  if (transposes && splits == 1) choose_sheets_together();
  bypasses_caches = should_bypass_caches();
  lay_out_scratch();
  if (elements < kSmallJob && !along()) fit_scratch_inline();
  choose_prefetch_lead();
  tiles.strip_width = strips.width;
  tiles.lanes_are_subtrees = along();
  tasks = threads == 1 ? 1 : std::min(strips.count * splits, threads * kTasksPerThread);
  if (sheets_together != 0) {
    const int64 collected = sheets_together * std::min(strips.width, problem.sheet_outputs);
    tasks = std::min(tasks, std::max<int64>(problem.outputs / collected, threads));
  }
}

// Bypassing saves reading the results' memory first, but they leave in a burst which nothing
// overlaps. It pays where reading the input takes most of the time.
bool Schedule::should_bypass_caches() const {
  int64 bytes = 0;  // for each output
  for (const Fold& fold : problem.folds) bytes += static_cast<int64>(size_of(fold.result));
  return sheets_together == 0 && !problem.gives_states && !problem.join &&
         strips.width >= kShortestStreamedLine && problem.outputs >= kStreamedBytes / bytes &&
         problem.length >= ceil_div(2 * bytes, element_bytes);
}

// A small job would rather take narrow strips than allocate.
void Schedule::fit_scratch_inline() {
  const int64 usual = strips.width;
  while (scratch.bytes > kInlineScratchBytes) {
    const bool is_narrowest = strips.width < 2 * strip_unit;
    set_strip_width(is_narrowest ? usual : strips.width / 2);
    lay_out_scratch();
    if (is_narrowest) return;
  }
}

bool Schedule::neighbours_fill_vectors() const {
  const int64 neighbours = leader.kept.inner().size;
  return neighbours % vector_lanes == 0 || neighbours >= 8 * vector_lanes;
}

// Whether such short runs of many neighbours lie side by side.
bool Schedule::interleaves_runs_under(int64 length) const {
  const int64 run = leader.reduced.inner().size;
  const auto [neighbours, stride] = leader.kept.inner();
  return leader.reduced.rank() > 1 && run < length && stride == run * element_bytes &&
         neighbours >= vector_lanes && vector_lanes > 1 && tiles.parts == 1;
}

// A line would take a short piece from each of many places. Idle lanes can cost more than that,
// and so can converting before transposing.
bool Schedule::reads_across_runs() const {
  const bool transposes_well =
      neighbours_fill_vectors() && !kernels.stops_early && element_bytes == kernels.lane_bytes;
  return problem.length >= kLineBatch &&
         interleaves_runs_under(transposes_well ? kShortestRunBesideTiles : kShortestRunInLines);
}

// Whole sequences, or as in pooling a few runs of each, which must then be subtrees.
bool Schedule::has_short_rows() const {
  const auto [run, step] = leader.reduced.inner();
  const auto [neighbours, stride] = leader.kept.inner();
  return std::ranges::count(kShortRowLengths, run) != 0 && step == element_bytes &&
         stride == run * step && 4 * neighbours >= vector_lanes && problem.length <= kLineBatch &&
         (run == problem.length || run == bit_floor(run));
}

void Schedule::choose_reading() {
  if (kernels.folds.size() != 1 || problem.options() > 0) return;
  const bool rows = problem.pattern == Pattern::rows;
  const FoldKernels& fold = kernels.folds[0];
  if (rows && fold.vector.short_rows != nullptr && !kernels.values && !problem.gives_states &&
      has_short_rows()) {
    reads_short_rows = true;
    fused = fold.vector.short_rows;
    return;
  }
  // As in pooling. Runs of two or three can be taken apart into columns.
  if (rows && interleaves_runs_under(kLongestVectorStep) && problem.length < kLineBatch) return;
  if (kernels.values) {
    if (!rows || tiles.parts == 2) return;
  } else if (vector_lanes == 1 && fold.values.stored_as_lanes && tiles.parts == 1) {
    reading = Reading::fused;  // with one lane, any strides will do
    fused = fold.vector.fold;
    return;
  } else if ((rows ? leader.reduced : leader.kept).inner().stride != element_bytes) {
    return;
  }

  if (choose_condenser()) {
    reading = Reading::condensed;
    tiles.granule = std::max<int64>(tiles.target.lanes_of_32_bits * 4 / element_bytes, 1);
  } else {
    fused = rows ? fold.vector.fused_rows : fold.in_place_columns();
    if (fused == nullptr) return;
    reading = Reading::fused;
    tiles.granule = rows ? kTransposedBytes / element_bytes : 1;
  }
  gathers = !kernels.values && (rows || reading == Reading::fused);
  if (rows && reading == Reading::fused && tiles.prefetches && prefers_one_stream())
    choose_whole_rows();
}

bool Schedule::has_nearly_dense_rows() const {
  const int64 gap = leader.kept.inner().stride - problem.length * element_bytes;
  return leader.kept.rank() == 1 && gap >= 0 && gap <= 4 * kCacheLine;
}

void Schedule::choose_whole_rows() {
  const int64 shortest = (element_bytes == 2 ? 8 : 2) * vector_lanes;
  const bool is_a_stream = has_nearly_dense_rows() || problem.length >= kLongStream;
  if (leader.reduced.rank() > 1 || problem.length < shortest || !is_a_stream) return;
  const VectorLeaves& leaves = kernels.folds[0].vector;
  if (!kernels.values) whole_rows = leaves.whole_rows;
  if (kernels.differences) whole_rows = leaves.whole_differences;
  if (whole_rows != nullptr) tiles.granule = std::max(tiles.granule, vector_lanes);
}

bool Schedule::should_read_lines() const {
  return problem.pattern == Pattern::rows && problem.length >= kLineBatch && !gathers &&
         !reads_short_rows && !kernels.differences && kernels.takes_lines && !reads_across_runs();
}

bool Schedule::choose_condenser() {
  const Fold& fold = problem.folds[0];
  const Condensed goal = kCpuRules[fold.reducer].condensed;
  const bool squares = goal == Condensed::to_sum_of_squares;
  const bool rounds = (goal == Condensed::to_sum || squares) &&
                      !sums_exactly(fold, kernels.stored, problem.length, squares ? 2 : 1);
  if (problem.wrapping != Wrapping::plain || rounds || (squares && fold.is_range_safe))
    return false;

  const int64 run = leader.reduced.inner().size;
  const Condenser found = tiles.target.condenser(goal, kernels.stored);
  if (problem.pattern == Pattern::rows) {
    const bool has_leaf = kernels.folds[0].vector.fused_rows != nullptr;
    if (!has_leaf || problem.length >= kShortestCondensedRowBesideALeaf)
      condensing.kernel = found.rows;
  } else {
    const bool has_leaf = kernels.folds[0].in_place_columns() != nullptr;
    // Narrow numbers are worth it even for a few positions, since fewer are then widened.
    const bool is_deep_enough =
        run >= kColumnBatch || (!has_leaf && element_bytes <= 2 && run == problem.length);
    const int64 table = run * leader.kept.inner().size;
    if (is_deep_enough &&
        table >= (has_leaf ? kSmallestCondensedTableBesideALeaf : kSmallestCondensedTable))
      condensing.kernel = found.columns;
  }
  if (condensing.kernel.condense == nullptr) return false;
  condensing.conversion = LaneConversion(tiles.target, condensing.kernel.yields, fold.accumulator);
  // A norm's own leaf would square them again.
  const Fold sum{kSumReducer, fold.accumulator, fold.result};
  condensing.fold = squares ? tiles.target.leaves(sum, Wrapping::plain, fold.accumulator).fold
                            : kernels.folds[0].vector.fold;
  return true;
}

// Whether a tile needs no copy, but for one number a line.
bool Schedule::reads_in_place() const {
  const bool rows = problem.pattern == Pattern::rows;
  const auto is_ready = [&](const Operand& input) {
    const Walk& along = rows ? input.reduced : input.kept;
    const int64 stride = along.inner().stride;
    return input.reduced.rank() == 1 && !input.is_index &&
           (stride == 0 ||
            (input.dtype == problem.folds[0].accumulator && stride == kernels.lane_bytes));
  };
  return reading == Reading::staged && kernels.folds.size() == 1 && (!rows || tiles.in_lines) &&
         (!kernels.values || kernels.values->program.operations.empty()) &&
         std::ranges::all_of(problem.inputs, is_ready);
}

void Schedule::size_tiles() {
  tiles.max_elements =
      kernels.join ? kExpressionElements
                   : kTileBytes / kernels.lane_bytes / (kernels.has_factors ? 1 : tiles.parts);
  if (gathers) {
    // It is the only plane, and a tile of rows takes more calls to fill.
    tiles.max_elements = (problem.pattern == Pattern::rows ? 2 : 1) * kTileBytes / element_bytes;
  }
  if (!crossing && tiles.prefetches && reads_in_place()) {
    tiles.max_elements *= kGrowthInPlace;
    return;
  }
  const auto& values = kernels.values;
  const auto& join = kernels.join;
  if (!values) return;
  // An input's buffer has room for padding, which is seldom more than twice its elements.
  int64 bytes =
      (values->program.buffers + 3 * std::ssize(values->inputs)) * values->program.widest_bytes;
  if (join) bytes += join->program.buffers * join->program.widest_bytes / 2;
  tiles.max_elements =
      std::clamp(bit_floor(kMaxExpressionBytes / std::max<int64>(bytes, 1)),
                 tiles.in_lines ? kMinElementsInLines : kMinElements, tiles.max_elements);
}

// Large states are slow to join, so a few for each lane repay a tile. A fused leaf needs a batch.
int64 Schedule::shortest_vector_piece() const {
  const bool has_large_states = kernels.lane_state_bytes >= 3 * kernels.lane_bytes;
  const bool is_staged = reading == Reading::staged && vector_lanes > 1;
  return vector_lanes * (has_large_states && is_staged ? kRowBatch / 4 : kRowBatch);
}

Strip Schedule::strip(int64 index) const {
  if (arrangement == Arrangement::spread) {
    const int64 rows = strips.width / vector_lanes;
    if (index == strips.per_band) return {strips.band, problem.outputs - strips.band};
    return {index * rows, std::min(rows, spread - index * rows)};
  }
  return strips[index];
}

std::string Schedule::describe() const {
  if (problem.length == 0) return text("path: empty, 1 thread\ntarget: ", tiles.target.name, '\n');
  const bool scalar = along() && !kernels.join && problem.length < shortest_vector_piece();
  const bool rows = problem.pattern == Pattern::rows || (along() && strips.width == 1);
  std::string lanes = text(along() ? "long " : "", rows ? "rows" : "columns");
  if (arrangement == Arrangement::spread) lanes = "spread rows";
  if (crossing) lanes = "crossing lines";
  const char* how = gathers && short_runs ? ", gathered" : ", fused";
  if (tiles.in_lines && !crossing) lanes += " in lines";
  if (reading != Reading::fused) how = reading == Reading::staged ? ", staged" : ", condensed";
  if (arrangement == Arrangement::tables) {
    lanes = reads_short_rows ? "short rows" : "tables";
    how = ", fused";
  }
  if (whole_rows != nullptr) lanes += " in turn";
  std::string steps;
  if (kernels.values) {
    how = kernels.join ? ", joined" : (kernels.differences ? ", subtracted" : ", evaluated");
    steps = text(
        "tiles: ", tiles.lanes, " lanes by ", tiles.positions, " positions; the values take ",
        kernels.values->program.operations.size(), " steps",
        kernels.join ? text(", the join ", kernels.join->program.operations.size()) : "", '\n');
  }
  return text("path: ", scalar ? "scalar" : lanes + how, splits > 1 ? ", split, " : ", whole, ",
              threads, threads == 1 ? " thread" : " threads",
              kernels.stops_early ? ", stops early" : "",
              sheets_together != 0 ? ", transposes results" : "",
              bypasses_caches ? ", bypasses caches" : "", "\ntarget: ", tiles.target.name,
              "\nwork: ", strips.count, " strips of ", strips.width, " by ", splits, " splits of ",
              std::min(split_length, problem.length), ", in ", tasks, " tasks\n", steps);
}

}  // namespace axfold::detail::cpu
