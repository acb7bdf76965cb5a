#include "cpu/axes/schedule.hpp"

#include <algorithm>
#include <numeric>

#include "base/dtypes.hpp"
#include "base/fail.hpp"
#include "cpu/kernels/bits.hpp"
#include "cpu/kernels/squares.hpp"
#include "cpu/kernels/target.hpp"
#include "plan/reducer_table.hpp"

namespace axfold::detail::cpu {
namespace {

// Under this many elements, allocating scratch memory would show.
constexpr int64 kSmallJob = int64{1} << 18;
// Up to this size, an input is likely to be in the caches.
constexpr int64 kCachedBytes = 512 << 10;

// One plane of a tile. Up to four of them and the stack's low levels share the L1 cache.
constexpr int64 kTileBytes = 8 << 10;

// An expression's tile outweighs the calls of its primitives, unless its buffers would outgrow L2.
constexpr int64 kExpressionElements = 2048;
constexpr int64 kMinElements = kStepElements * kColumnBatch;
constexpr int64 kMaxExpressionBytes = 384 << 10;

// Shorter rows are not worth joining the lanes of a vector for, nor smaller tables a call each.
constexpr int64 kShortestCondensedRow = 16;
constexpr int64 kSmallestCondensedTable = 2048;

}  // namespace

Schedule::Schedule(const Problem& problem, const Target& target, int threads)
    : problem(problem), target(target), leader(problem.inputs[problem.leader]), threads(threads) {
  find_kernels();
  if (problem.length == 0) {
    if (values) lay_out_scratch();
    return;
  }
  const int64 elements = problem.outputs * problem.length;
  // A piece of a chunk is no likelier to be cached than the chunk is.
  prefetches = elements > kCachedBytes / element_bytes || problem.gives_states;
  crossing = Crossing::of(*this, threads == 1 ? 1 : threads * kTasksPerThread);
  if (!crossing) choose_reading();
  size_tiles();
  if (crossing) {
    go_along(1);
  } else {
    problem.pattern == Pattern::rows ? arrange_rows() : arrange_columns();
  }
  split_for_threads();
  lay_out_scratch();
  // A small job would rather take narrow strips than allocate.
  while (elements < kSmallJob && scratch_bytes > kInlineScratchBytes && !along() &&
         strip_width >= 2 * strip_unit) {
    set_strip_width(strip_width / 2);
    lay_out_scratch();
  }
  choose_prefetch_lead();
  tasks = threads == 1 ? 1 : std::min(strips * splits, threads * kTasksPerThread);
}

void Schedule::find_kernels() {
  stored = leader.dtype;
  element_bytes = static_cast<int64>(size_of(stored));
  const std::optional<Program> roots = without_last_square(problem);
  if (problem.values) values.emplace(problem, roots ? *roots : *problem.values, target);
  if (problem.join) {
    join.emplace(problem, target);
    vector_lanes = kStepElements;
    lane_state_bytes = scalar_state_bytes = join->state_bytes;
    stops_early = false;
    return;
  }
  if (problem.values) stored = held_as(problem.values->results[0].dtype);
  value_parts = is_complex(stored) ? 2 : 1;
  folds.reserve(problem.folds.size());
  for (const Fold& fold : problem.folds) {
    const DType lane = real_part_of(fold.accumulator);
    FoldKernels& kernels = folds.emplace_back();
    kernels.vector = target.leaves(fold, problem.wrapping, stored);
    kernels.scalar = scalar_leaves(fold, problem.wrapping);
    if (fold.accumulator == DType::float32) kernels.narrow = target.narrower(fold.result);
    kernels.finishes_in_place =
        !is_complex(fold.result) &&
        static_cast<int64>(size_of(fold.result)) == kernels.scalar.result_bytes;
    if (roots) square_on_loading(target, fold, kernels);
    kernels.values = LaneConversion(target, values ? real_part_of(stored) : stored, lane);
    for (std::size_t i = problem.value_inputs(); i < problem.inputs.size(); ++i) {
      kernels.others[i - problem.value_inputs()] =
          LaneConversion(target, problem.inputs[i].dtype, problem.option_type(fold, i));
    }
    vector_lanes = std::max(vector_lanes, kernels.values.vector_lanes);
    lane_bytes = std::max(lane_bytes, kernels.values.lane_bytes);
    lane_state_bytes += kernels.vector.state_bytes;
    scalar_state_bytes += kernels.scalar.state_bytes;
    stops_early = stops_early && kernels.scalar.settled != nullptr;
  }
  differences = values && folds.size() == 1 && folds[0].vector.fused_differences != nullptr &&
                leader.reduced.inner().stride == element_bytes &&
                problem.pattern == Pattern::rows &&
                is_plain_difference(problem, roots ? *roots : *problem.values);
  staging_order.resize(folds.size());
  std::iota(staging_order.begin(), staging_order.end(), 0);
  std::ranges::sort(staging_order, {}, [&](std::size_t i) { return problem.folds[i].accumulator; });
}

void Schedule::choose_reading() {
  if (folds.size() != 1 || problem.inputs.size() != problem.value_inputs()) return;
  const bool rows = problem.pattern == Pattern::rows;
  const FoldKernels& kernels = folds[0];
  if (values) {
    if (!rows || value_parts == 2) return;
  } else if (vector_lanes == 1 && kernels.values.stored_as_lanes && value_parts == 1) {
    reading = Reading::fused;  // with one lane, any strides will do
    fused = kernels.vector.fold;
    return;
  } else if ((rows ? leader.reduced : leader.kept).inner().stride != element_bytes) {
    return;
  }

  if (choose_condenser()) {
    reading = Reading::condensed;
    granule = std::max<int64>(target.lanes_of_32_bits * 4 / element_bytes, 1);
  } else {
    fused = rows ? kernels.vector.fused_rows : kernels.in_place_columns();
    if (fused == nullptr) return;
    reading = Reading::fused;
    granule = rows ? kTransposedBytes / element_bytes : 1;
  }
  gathers = !values && (rows || reading == Reading::fused);
}

bool Schedule::choose_condenser() {
  const Fold& fold = problem.folds[0];
  const Stat stat = kReducerRules[fold.reducer].stat;
  const bool rounds = stat == Stat::sum && !is_integral(fold.accumulator);
  if (problem.wrapping != Wrapping::plain || rounds) return false;

  const int64 run = leader.reduced.inner().size;
  const Condenser found = target.condenser(stat, stored);
  if (problem.pattern == Pattern::rows) {
    if (problem.length >= kShortestCondensedRow) condenser = found.rows;
  } else if (run >= kColumnBatch && run * leader.kept.inner().size >= kSmallestCondensedTable) {
    condenser = found.columns;
  }
  if (condenser.condense == nullptr) return false;
  condensed = LaneConversion(target, condenser.yields, fold.accumulator);
  return true;
}

void Schedule::size_tiles() {
  tile_elements = join ? kExpressionElements : kTileBytes / lane_bytes / value_parts;
  if (gathers) {
    // It is the only plane, and a tile of rows takes more calls to fill.
    tile_elements = (problem.pattern == Pattern::rows ? 2 : 1) * kTileBytes / element_bytes;
  }
  if (!values) return;
  // An input's buffer has room for padding, which is at most twice its elements.
  int64 bytes =
      (values->program.buffers + 3 * std::ssize(values->inputs)) * values->program.widest_bytes;
  if (join) bytes += join->program.buffers * join->program.widest_bytes / 2;
  tile_elements = std::clamp(bit_floor(kMaxExpressionBytes / bytes), kMinElements, tile_elements);
}

Strip Schedule::strip(int64 index) const {
  if (arrangement == Arrangement::spread) {
    const int64 rows = strip_width / vector_lanes;
    if (index == strips_per_band) return {band, problem.outputs - band};
    return {index * rows, std::min(rows, spread - index * rows)};
  }
  const int64 in_band = index % strips_per_band * strip_width;
  return {index / strips_per_band * band + in_band, std::min(strip_width, band - in_band)};
}

int64 Schedule::strip_of(int64 output) const {
  return output / band * strips_per_band + output % band / strip_width;
}

std::string Schedule::describe() const {
  if (problem.length == 0) return text("path: empty, 1 thread\ntarget: ", target.name, '\n');
  const bool scalar = along() && !join && problem.length < vector_lanes * kRowBatch;
  const bool rows = problem.pattern == Pattern::rows || (along() && strip_width == 1);
  std::string lanes = text(along() ? "long " : "", rows ? "rows" : "columns");
  if (arrangement == Arrangement::spread) lanes = "spread rows";
  if (arrangement == Arrangement::tables) lanes = "tables";
  if (crossing) lanes = "crossing lines";
  const char* how = gathers && short_runs ? ", gathered" : ", fused";
  if (reading != Reading::fused) how = reading == Reading::staged ? ", staged" : ", condensed";
  std::string tiles;
  if (values) {
    how = join ? ", joined" : (differences ? ", subtracted" : ", evaluated");
    tiles = text("tiles: ", tile_lanes, " lanes by ", tile_positions,
                 " positions; the values take ", values->program.operations.size(), " steps",
                 join ? text(", the join ", join->program.operations.size()) : "", '\n');
  }
  return text("path: ", scalar ? "scalar" : lanes + how, splits > 1 ? ", split, " : ", whole, ",
              threads, threads == 1 ? " thread" : " threads", stops_early ? ", stops early" : "",
              "\ntarget: ", target.name, "\nwork: ", strips, " strips of ", strip_width, " by ",
              splits, " splits of ", std::min(split_length, problem.length), ", in ", tasks,
              " tasks\n", tiles);
}

}  // namespace axfold::detail::cpu
