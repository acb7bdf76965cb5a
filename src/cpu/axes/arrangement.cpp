// What the lanes of a schedule are, and how its strips, tiles and splits are sized.
#include <algorithm>

#include "cpu/axes/schedule.hpp"
#include "cpu/kernels/subtree_stack.hpp"

namespace axfold::detail::cpu {
namespace {

// A transposition writes this many positions at a time.
constexpr int64 kShortestTile = kTransposedBytes / sizeof(float);
constexpr int64 kMaxTilePositions = 128;
constexpr int64 kMaxExpressionPositions = 256;
// Shorter runs are usually gathered, and that much at a time. Longer ones are read in place.
constexpr int64 kLongRunBytes = 1024;
// Less is not worth a call of the leaf.
constexpr int64 kShortestStretch = 64;
constexpr int64 kSmallestSlabBytes = 2048;

// A strip reads this much in one place, so that hardware prefetch pays and its own cost does not
// show, if its stack then fits in L2.
constexpr int64 kStripBytes = 16 << 10;
constexpr int64 kMaxStackBytes = 384 << 10;
// The states of short sequences are soon finished, and should be in L1 until then.
constexpr int64 kMaxShortSequences = 512;
// A strip of narrow tables costs more to set up, which outweighs that.
constexpr int64 kMaxTableColumns = 2048;
constexpr int64 kNarrowestSharedStrip = 64;
// Nothing is prefetched between two strips, so rows that come from memory take longer ones.
constexpr int64 kLongStripBytes = 256 << 10;
constexpr int64 kMaxRowsInLongStrip = 8192;

// From this length, the hardware prefetches a run nearly as well as an endless one.
constexpr int64 kStreamBytes = 32 << 10;
constexpr int64 kLongestSubtreeBytes = 4 * kStreamBytes;
// Shorter rows are not spread, since transposing their results would show.
constexpr int64 kShortestSpreadBytes = 64;
constexpr int64 kMaxSpreadRows = 64;
// Enough to cover the time that memory takes to answer, and as much as L2 has room for.
constexpr int64 kShortestLead = 4096;
constexpr int64 kLeadBeyondRows = 8192;  // past the vector of rows that a leaf is reading
constexpr int64 kLongestLead = (256 << 10) + kLeadBeyondRows;

// A tile's ends cut two lines, which go number by number. So it has many, as far as L2 has room.
constexpr int64 kTransposedVectors = 16;
constexpr int64 kMaxTransposedBytes = 384 << 10;

// From this length, a sequence outweighs joining its lanes and folding its tail in scalars.
constexpr int64 kLongRow = 2048;
// Shorter runs of narrow columns are better taken as tables than merged.
constexpr int64 kShortestMergedRun = 256;
// From this many, the columns of a join are better folded side by side than one at a time.
constexpr int64 kMinJoinedColumns = 5;

// A split reads at least this many times the bytes of the states that it leaves.
constexpr int64 kReadPerStateByte = 64;
constexpr int64 kShortestSplit = 256;
// Under this length, merging splits costs more than having half the tasks does.
constexpr int64 kCheapSplit = 2048;

// Whether it passes over more memory than any lead covers, and then returns to where it began.
bool goes_back_far(const Walk& walk) {
  for (int axis = 1; axis < walk.rank(); ++axis) {
    const auto [size, stride] = walk[axis];
    if (size * stride - walk[axis - 1].stride > kLongestLead) return true;
  }
  return false;
}

}  // namespace

bool has_channels(const Problem& problem) {
  const Operand& leader = problem.inputs[problem.leader];
  const auto size = static_cast<int64>(size_of(leader.dtype));
  const auto [channels, stride] = leader.kept.inner();
  const auto [run, step] = leader.reduced.inner();
  return run >= 2 * kLongRow && stride == size && step >= channels * size &&
         step <= kLongestVectorStep * size;
}

int64 Schedule::largest_transposed_tile() const {
  const auto& values = kernels.values;
  const int64 buffers = std::ssize(problem.inputs) + (values ? values->program.buffers : 0);
  const int64 bytes = std::max(kernels.lane_bytes, values ? values->program.widest_bytes : 0);
  return kMaxTransposedBytes / (buffers * bytes);
}

int64 Schedule::transposed_elements() const {
  const Walk& walk = leader.reduced;
  if (!kernels.takes_lines || walk.rank() < 2 || walk[walk.rank() - 2].stride != element_bytes)
    return 0;
  const int64 run = std::min(walk.inner().size, kMaxTransposedBytes);  // so that nothing overflows
  const int64 elements = bit_floor(std::min(
      {kTransposedVectors * vector_lanes * run, largest_transposed_tile(), problem.length}));
  return elements >= kColumnBatch * run ? elements : 0;
}

void Schedule::arrange_rows() {
  const auto [neighbours, stride] = leader.kept.inner();
  const int64 run = leader.reduced.inner().size;
  const int64 run_bytes = std::min(run, kStreamBytes) * element_bytes;
  const bool has_gaps = leader.reduced.rank() > 1;
  short_runs = gathers && has_gaps && run_bytes < kLongRunBytes;
  // Other sequences lie between this one's runs, so they are best read together.
  const bool interleaved = has_gaps && run_bytes < kStripBytes && stride == run_bytes;
  const bool fills_vectors = neighbours_fill_vectors();
  if (reads_short_rows) {
    const bool is_long = tiles.prefetches && !has_gaps;
    return take_tables(is_long ? std::min(kLongStripBytes / run_bytes, kMaxRowsInLongStrip)
                               : kStripBytes / element_bytes / problem.length);
  }
  if (tiles.in_lines && has_channels(problem)) return go_along(neighbours);
  if (tiles.in_lines && transposed_elements() > tiles.max_elements) {
    tiles.max_elements = transposed_elements();
    return go_along(1);
  }
  if (problem.outputs <= ceil_div<int64>(vector_lanes, 2)) {
    short_runs |= gathers && has_gaps && run < shortest_run_in_place();
    if (!interleaved || !short_runs) return go_along(1);
    if (reading == Reading::fused) return go_along(problem.outputs);
  } else if (problem.length >= kLongRow &&
             (kernels.stops_early || (!fills_vectors && !interleaved) ||
              (whole_rows != nullptr && problem.length * element_bytes > kLongestSubtreeBytes))) {
    return go_along(1);
  }

  // Runs of whole batches have no seams, and a call of the leaf takes one of each neighbour.
  const bool is_worth_a_call = neighbours >= kSmallestSlabBytes / run_bytes;
  if (reading == Reading::fused && run % kRowBatch == 0 && is_worth_a_call) short_runs = false;

  // Strips that keep to one run of the kept axes are regular, which is worth some idle lanes.
  strips.band = fills_vectors ? neighbours : problem.outputs;
  strip_unit = vector_lanes;
  if (whole_rows == nullptr && !gathers && !reads_across_runs() &&
      !(kernels.differences && should_spread())) {
    const int64 positions = bit_ceil(std::min(problem.length, tiles.max_elements));
    set_strip_width(tiles.max_elements / std::max(positions, kShortestTile));
  } else if (reading == Reading::condensed && !has_gaps) {
    set_strip_width(std::min(8 * kStreamBytes / run_bytes, 2 * kMaxShortSequences));
  } else if (has_gaps) {
    set_strip_width(kStripBytes / run_bytes);
  } else if (whole_rows == nullptr && should_spread()) {
    // An odd distance keeps the lanes in different sets of the cache. Some rows are left over, so
    // that no lane reads past the input.
    arrangement = Arrangement::spread;
    spread = ((problem.outputs - 1) / vector_lanes - 1) | 1;
    strips.band = spread * vector_lanes;
    const DType word = kernels.folds[0].scalar.result_bytes == 4 ? DType::int32 : DType::int64;
    result_copiers = tiles.target.copiers(word, word);
    set_strip_width(vector_lanes * std::clamp<int64>(kStreamBytes / run_bytes, 2, kMaxSpreadRows));
  } else if (tiles.prefetches && reading == Reading::fused && !kernels.stops_early) {
    has_long_strips = true;
    set_strip_width(std::min(kLongStripBytes / run_bytes, kMaxRowsInLongStrip));
  } else {
    set_strip_width(std::min(kStripBytes / run_bytes, kMaxShortSequences));
  }
}

// When going along. A fused leaf's lanes all stop where any one's run ends, and again to copy its
// seam. A condenser's must all lie in one run.
int64 Schedule::shortest_run_in_place() const {
  if (reading == Reading::condensed) return 4 * vector_lanes * kLongestSubtreeBytes / element_bytes;
  return (leader.reduced.inner().size % kRowBatch == 0 ? 1 : 2) * vector_lanes * kShortestStretch;
}

// Where joins take longer than reading does, it is better to prefetch into the nearest cache.
bool Schedule::should_spread() const {
  const int64 stride = leader.kept.inner().stride;
  const int64 row_bytes = std::min(problem.length, kStreamBytes) * element_bytes;
  return has_nearly_dense_rows() && !problem.gives_states && !has_many_transposed_results() &&
         kernels.lane_state_bytes <= element_bytes && kernels.folds[0].scalar.result_bytes <= 8 &&
         row_bytes >= kShortestSpreadBytes && row_bytes < kStreamBytes &&
         problem.outputs * stride > threads * vector_lanes * 2 * kStreamBytes;
}

// A table is one run of the kept axes, at every position.
void Schedule::arrange_columns() {
  const auto [neighbours, stride] = leader.kept.inner();
  const int64 run = leader.reduced.inner().size;
  const bool has_gaps = leader.reduced.rank() > 1;
  short_runs = has_gaps && run < kColumnBatch;
  const bool narrow = 2 * neighbours <= vector_lanes;
  // A leaf that merges rows fills its vectors itself.
  const bool merges = kernels.folds.size() == 1 && kernels.folds[0].vector.merges_rows &&
                      run >= kShortestMergedRun &&
                      leader.reduced.inner().stride >= neighbours * stride &&
                      leader.reduced.inner().stride <= round_up(neighbours, vector_lanes) * stride;
  // A copy to fill the vectors costs more than idle lanes do, unless it moves single words.
  const bool packs = gathers && narrow && !merges &&
                     4 * neighbours * element_bytes <= vector_lanes * kernels.lane_bytes;
  if (problem.length >= kLongRow) {
    if (kernels.join && problem.outputs < kMinJoinedColumns) return go_along(1);
    const bool few = 2 * problem.outputs <= neighbours * vector_lanes;
    if (packs && !kernels.stops_early && !has_gaps &&
        (few || problem.length >= vector_lanes * kLongRow)) {
      short_runs = true;
      return go_along(neighbours);
    }
  }

  const int64 table = neighbours * std::min(problem.length, kStripBytes);
  const int64 tables_in_tile =
      std::min(tables_in_strip(problem.length), tiles.max_elements / table);
  const bool several =
      leader.kept.rank() > 1 && stride == element_bytes && vector_lanes > 1 && !merges;
  const bool in_place = several && gathers && !packs && kernels.folds[0].vector.takes_tables &&
                        (!has_gaps || !problem.gives_states) && !kernels.stops_early &&
                        leader.kept[leader.kept.rank() - 2].stride > 0;
  const bool can_gather =
      gathers || (reading == Reading::staged && !kernels.values && tiles.parts == 1);
  if (const int64 tables = in_place ? tables_in_place() : 0; tables > 1) {
    take_tables(tables * neighbours);
  } else if (several && !in_place && can_gather && (tables_in_tile > 1 || narrow)) {
    strips.band = problem.outputs;
    strip_unit = neighbours;
    short_runs = true;
    const int64 filling = round_up(std::max<int64>(tables_in_tile, 1), vector_lanes);
    set_strip_width((narrow ? filling : tables_in_tile) * neighbours);
  } else {
    strips.band = !narrow || problem.length >= kMaxTilePositions ? neighbours : problem.outputs;
    strip_unit = vector_lanes;
    set_strip_width(kStripBytes / element_bytes);
  }
}

int64 Schedule::tables_in_strip(int64 positions) const {
  return std::min(kStripBytes / element_bytes / positions, kMaxTableColumns) /
         leader.kept.inner().size;
}

// Where the next table lies between this one's runs, a strip reads a run of each in one place.
int64 Schedule::tables_in_place() const {
  const auto outer = [](const Walk& walk) { return std::abs(walk[walk.rank() - 2].stride); };
  const int64 whole = tables_in_strip(problem.length);
  if (leader.reduced.rank() == 1 || outer(leader.kept) > outer(leader.reduced) ||
      problem.length > longest_lane(problem)) {
    return whole;
  }
  // These strips are not split, so there must be enough for the threads.
  const int64 share = problem.outputs / leader.kept.inner().size / (threads == 1 ? 1 : 4 * threads);
  return std::max(whole, std::min(tables_in_strip(leader.reduced.inner().size), share));
}

// A strip of up to so many outputs has whole tables, or else a part of one.
void Schedule::take_tables(int64 outputs) {
  const Walk& kept = leader.kept;
  const int64 width = kept.inner().size;
  const bool has_several = kept.rank() > 1 && kept[kept.rank() - 2].stride > 0 && width <= outputs;
  arrangement = Arrangement::tables;
  strip_unit = has_several ? width : vector_lanes;
  strips.band = has_several ? width * kept[kept.rank() - 2].size : width;
  set_strip_width(outputs);
}

// Lanes are subtrees of so many neighbouring outputs.
void Schedule::go_along(int64 outputs) {
  arrangement = Arrangement::along;
  strips = {problem.outputs, problem.outputs, outputs};
  stack_lanes = tiles.lanes = vector_lanes * outputs;
  const int64 lane_share = std::max<int64>(problem.length / vector_lanes, kRowBatch);
  tiles.positions =
      std::clamp<int64>(bit_floor(std::min(tiles.max_elements / tiles.lanes, lane_share)),
                        gathers ? kRowBatch : 1, max_positions());
  if (!short_runs || !gathers) {
    // Subtrees are streams, but bound a read past a witness.
    longest_subtree = (kernels.stops_early ? kStreamBytes : kLongestSubtreeBytes) / element_bytes;
  } else if (problem.pattern == Pattern::columns) {
    longest_subtree = std::max(tiles.positions, bit_floor(kStreamBytes / outputs / element_bytes));
  } else {
    longest_subtree = tiles.positions;  // One tile, which is copied and prefetched in one piece.
  }
}

// Strips come out equal, in whole units, and no wider than `width` or than their stack may be.
void Schedule::set_strip_width(int64 width) {
  const int64 levels = levels_for(std::min(problem.length, kMaxLaneLength));
  width = std::min(width, kMaxStackBytes / (levels * kernels.lane_state_bytes + kMaxResultBytes));
  width = std::max<int64>(width / strip_unit, 1) * strip_unit;
  const int64 band = strips.band;
  strips = {problem.outputs, band, round_up(ceil_div(band, ceil_div(band, width)), strip_unit)};
  stack_lanes = round_up(strips.width, vector_lanes);
  if (arrangement == Arrangement::spread) {
    strips.count = strips.per_band + 1;
    stack_lanes =
        std::max(stack_lanes, problem.outputs - strips.band + vector_lanes - 1) & -vector_lanes;
  } else if (arrangement == Arrangement::tables) {
    stack_lanes = strips.width / strip_unit * round_up(strip_unit, vector_lanes);
  }
  shape_tile();
}

void Schedule::shape_tile() {
  const bool rows = problem.pattern == Pattern::rows;
  if (gathers && !rows && short_runs && problem.length <= tiles.max_elements / strips.width) {
    tiles.lanes = stack_lanes;
    tiles.positions = problem.length;
    return;
  }
  const int64 length = std::min(problem.length, tiles.max_elements);
  const int64 batch =
      rows && gathers ? kRowBatch : (length <= kShortestTile ? kShortestTile : kColumnBatch);
  // A tile of rows takes a few whole runs, so that it reads memory nearly in order.
  const int64 runs = std::min(4 * std::min(leader.reduced.inner().size, length), length);
  const int64 fewest = rows && gathers ? std::clamp(bit_ceil(runs), batch, max_positions()) : batch;
  tiles.lanes = std::clamp(tiles.max_elements / fewest & -vector_lanes, vector_lanes, stack_lanes);
  tiles.positions = std::min(
      {bit_floor(tiles.max_elements / tiles.lanes), max_positions(), round_up(length, batch)});
}

int64 Schedule::max_positions() const {
  if (tiles.in_lines && along() && transposed_elements() > 0) return tiles.max_elements;
  if (gathers) return kLongRunBytes / element_bytes;
  return kernels.values ? kMaxExpressionPositions : kMaxTilePositions;
}

void Schedule::split_for_threads() {
  const bool may_split = arrangement == Arrangement::across || along();
  int64 wanted = problem.length;
  if (threads > 1 && may_split && strips.count < threads * kTasksPerThread) {
    const int64 shortest = std::max(along() ? vector_lanes * kLongRow : kShortestSplit,
                                    kReadPerStateByte * kernels.scalar_state_bytes / element_bytes);
    const int64 even = problem.length / ceil_div(threads * kTasksPerThread, strips.count);
    wanted = std::max(shortest, bit_floor(even < kCheapSplit ? 2 * even : even));
  }
  split_length = bit_ceil(std::min(wanted, longest_lane(problem)));
  splits = ceil_div(problem.length, split_length);
  while (threads > 1 && !along() && strips.count * splits < threads * kTasksPerThread / 4 &&
         strips.width >= 2 * std::max(kNarrowestSharedStrip, strip_unit)) {
    set_strip_width(strips.width / 2);
  }
}

// How far ahead of its reads a strip's memory is untouched, if that memory is one dense stretch,
// followed by that of the next strip. Otherwise 0.
int64 Schedule::reach_of_reads() const {
  const bool rows = problem.pattern == Pattern::rows;
  const int64 neighbours = leader.kept.inner().size;
  const int64 tile_bytes = tiles.lanes * tiles.positions * element_bytes;
  if (rows && goes_back_far(leader.reduced)) return 0;
  if (along()) {
    const bool one_tile = short_runs && gathers && longest_subtree == tiles.positions;
    return one_tile && (!rows || strips.count == 1) ? tile_bytes : 0;
  }

  const auto [run, step] = leader.reduced.inner();
  if (rows && run == problem.length && reading == Reading::fused && gathers)
    return vector_lanes * run * element_bytes + kLeadBeyondRows;
  if (rows ? run == problem.length : strips.width > neighbours && strip_unit == neighbours) {
    return strips.width * problem.length * element_bytes;
  }
  // The strip goes through its positions, and all of its outputs at each.
  const int64 slab_bytes = rows ? neighbours * run * step : step;
  // A strip with the outputs of several slabs is in as many places, unless a tile or two is all of
  // it.
  if (rows && strips.width > neighbours && strips.band > neighbours &&
      problem.length > 2 * tiles.positions)
    return 0;
  if (strips.width < neighbours || slab_bytes > (rows ? kShortestLead : kStreamBytes)) return 0;
  if (reading == Reading::fused && !short_runs) return kColumnBatch * slab_bytes;
  return std::max(tile_bytes, tiles.positions * neighbours * element_bytes) + slab_bytes;
}

void Schedule::choose_prefetch_lead() {
  const bool dense =
      leader.extent.begin == 0 && leader.extent.end % element_bytes == 0 &&
      leader.extent.end / element_bytes == problem.outputs * positions_in(leader.reduced);
  if (!tiles.prefetches || !dense || kernels.join || tiles.in_lines || vector_lanes == 1 ||
      reading == Reading::condensed || arrangement == Arrangement::spread) {
    return;
  }
  const int64 reach = reach_of_reads();
  if (reach > 0 && reach <= kLongestLead) tiles.prefetch_lead = std::max(reach, kShortestLead);
}

}  // namespace axfold::detail::cpu
