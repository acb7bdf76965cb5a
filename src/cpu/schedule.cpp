#include "cpu/schedule.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "base/dtypes.hpp"
#include "base/fail.hpp"
#include "cpu/processors.hpp"

namespace axfold::detail::cpu {
namespace {

// Less than this is done before a sleeping thread has woken.
constexpr int64 kElementsPerThread = int64{1} << 17;
constexpr int64 kTasksPerThread = 16;

// One plane of a tile. Up to four of them and the stack's low levels share the L1 cache.
constexpr int64 kTileBytes = 8 << 10;
constexpr int64 kMaxTilePositions = 128;

// Columns are read in runs this long, so that hardware prefetch pays, if the stack then fits in L2.
constexpr int64 kStripBytes = 16 << 10;
constexpr int64 kMaxStackBytes = 384 << 10;
constexpr int64 kNarrowestSharedStrip = 64;

// A lane's share of a long row. It outweighs joining the lanes, and bounds a read past a witness.
constexpr int64 kChunkBytes = 32 << 10;
// From this length, a row outweighs joining its lanes and folding its tail in scalars.
constexpr int64 kLongRow = 2048;

// A segment reads at least this many times the bytes of the states that it leaves.
constexpr int64 kReadPerStateByte = 64;
constexpr int64 kShortestSegment = 256;
// Under this length, merging segments costs more than having half the tasks does.
constexpr int64 kCheapSegment = 2048;

int64 bit_floor(int64 x) { return static_cast<int64>(std::bit_floor(static_cast<uint64>(x))); }
int64 bit_ceil(int64 x) { return static_cast<int64>(std::bit_ceil(static_cast<uint64>(x))); }
int64 levels_for(int64 length) {
  return static_cast<int64>(std::bit_width(static_cast<uint64>(length)));
}
int64 bytes_of(DType dtype) { return static_cast<int64>(size_of(dtype)); }

bool has_same_bits(DType stored, DType lane) {
  return stored == lane ||
         (is_integral(stored) && is_integral(lane) && size_of(stored) == size_of(lane));
}

}  // namespace

int choose_threads(const Problem& problem) {
  const std::optional<int> requested = requested_threads();
  // The product is the input's size, so it fits.
  int64 threads =
      problem.outputs * problem.length / (kElementsPerThread / std::ssize(problem.folds));
  if (problem.max_threads != 0) threads = std::min<int64>(threads, problem.max_threads);
  if (threads <= 1) return 1;
  return static_cast<int>(std::min<int64>(threads, requested ? *requested : usable_processors()));
}

Schedule::Schedule(const Problem& problem, const Target& target, int threads)
    : problem(problem), target(target), threads(threads) {
  find_kernels();
  if (problem.length == 0) return;
  arrange_lanes();
  split_for_threads();
  lay_out_scratch();
  // A small job would rather take narrow strips than allocate.
  const bool small = problem.outputs * problem.length < 2 * kElementsPerThread;
  while (small && scratch_bytes > kInlineScratchBytes && strip_width > vector_lanes) {
    set_strip_width(strip_width / 2);
    lay_out_scratch();
  }
  tasks = threads == 1 ? 1 : std::min(strips * segments, threads * kTasksPerThread);
}

void Schedule::find_kernels() {
  const DType stored = problem.inputs[0].dtype;
  value_parts = is_complex(stored) ? 2 : 1;
  folds.reserve(problem.folds.size());
  for (const Fold& fold : problem.folds) {
    const DType lane = real_part_of(fold.accumulator);
    FoldKernels& kernels = folds.emplace_back();
    kernels.vector = target.leaves(fold, problem.wrapping, stored);
    kernels.scalar = scalar_leaves(fold, problem.wrapping);
    for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
      const DType part = real_part_of(problem.inputs[i].dtype);
      element_bytes[i] = bytes_of(problem.inputs[i].dtype);
      kernels.copiers[i] = target.copiers(part, lane);
      kernels.stored_as_lanes[i] = has_same_bits(part, lane);
    }
    kernels.lane_bytes = bytes_of(lane);
    kernels.vector_lanes =
        kernels.lane_bytes == 4 ? target.lanes_of_32_bits : target.lanes_of_64_bits;
    vector_lanes = std::max(vector_lanes, kernels.vector_lanes);
    stops_early = stops_early && kernels.scalar.settled != nullptr;
  }
  staging_order.resize(folds.size());
  std::iota(staging_order.begin(), staging_order.end(), 0);
  std::ranges::sort(staging_order, {}, [&](std::size_t i) { return problem.folds[i].accumulator; });
}

void Schedule::arrange_lanes() {
  const Operand& values = problem.inputs[0];
  const auto [neighbours, lane_stride] = values.kept.inner();
  const auto [run, position_stride] = values.reduced.inner();
  const bool rows = problem.pattern == Pattern::rows;
  const bool fills_vectors = neighbours % vector_lanes == 0 || neighbours >= 8 * vector_lanes;
  along = rows && (problem.outputs <= ceil_div<int64>(vector_lanes, 2) ||
                   (problem.length >= kLongRow && (!fills_vectors || stops_early)));
  longest_chunk = kChunkBytes / element_bytes[0];

  if (folds.size() == 1 && problem.inputs.size() == 1) {
    const VectorLeaves& leaves = folds[0].vector;
    const bool converted = folds[0].stored_as_lanes[0] && value_parts == 1;
    if (converted && vector_lanes == 1) {
      fused = leaves.fold;
    } else if (rows && position_stride == element_bytes[0] && run >= kRowBatch) {
      fused = leaves.fused_rows;
    } else if (!rows && lane_stride == element_bytes[0] &&
               (run >= kColumnBatch || run == problem.length)) {
      fused = converted ? leaves.fold : leaves.fused_columns;
    }
  }

  int64 lane_bytes = 0;
  int64 state_bytes = 0;
  for (const FoldKernels& kernels : folds) {
    lane_bytes = std::max(lane_bytes, kernels.lane_bytes);
    state_bytes += kernels.vector.state_bytes;
  }
  const int64 tile = kTileBytes / lane_bytes / value_parts;
  if (along) {
    band = problem.outputs;
    strips = strips_per_band = problem.outputs;
    stack_lanes = tile_lanes = vector_lanes;
    tile_positions = std::min(tile / tile_lanes, kMaxTilePositions);
    return;
  }

  // Strips that keep to one run of the kept axes are regular, which is worth some idle lanes.
  const bool regular =
      rows ? fills_vectors : 2 * neighbours > vector_lanes || problem.length >= kMaxTilePositions;
  band = regular ? neighbours : problem.outputs;
  const int64 positions =
      std::clamp<int64>(bit_ceil(std::min(problem.length, tile)), kColumnBatch, tile);
  const int64 levels = levels_for(std::min(problem.length, kMaxLaneLength));
  const int64 wanted = rows ? tile / positions : kStripBytes / element_bytes[0];
  const int64 widest = std::min(wanted, kMaxStackBytes / (levels * state_bytes + kMaxResultBytes));
  set_strip_width(std::max(widest / vector_lanes, int64{1}) * vector_lanes);
}

// Strips come out equal, and no wider than `width` in whole vectors.
void Schedule::set_strip_width(int64 width) {
  strip_width = round_up(ceil_div(band, ceil_div(band, width)), vector_lanes);
  strips_per_band = ceil_div(band, strip_width);
  strips = problem.outputs / band * strips_per_band;
  stack_lanes = strip_width;

  const int64 lane_bytes = std::ranges::max(folds, {}, &FoldKernels::lane_bytes).lane_bytes;
  const int64 tile = kTileBytes / lane_bytes / value_parts;
  tile_lanes = std::min(strip_width, tile / kColumnBatch);
  tile_positions = std::min({bit_floor(tile / tile_lanes), kMaxTilePositions,
                             round_up<int64>(std::min(problem.length, tile), kColumnBatch)});
}

void Schedule::split_for_threads() {
  int64 wanted = problem.length;
  if (threads > 1 && strips < threads * kTasksPerThread) {
    int64 state_bytes = 0;
    for (const FoldKernels& kernels : folds) state_bytes += kernels.scalar.state_bytes;
    const int64 shortest = std::max(along ? vector_lanes * kLongRow : kShortestSegment,
                                    kReadPerStateByte * state_bytes / element_bytes[0]);
    const int64 even = problem.length / ceil_div(threads * kTasksPerThread, strips);
    wanted = std::max(shortest, bit_floor(even < kCheapSegment ? 2 * even : even));
  }
  segment_length = bit_ceil(std::min(wanted, kMaxLaneLength));
  segments = ceil_div(problem.length, segment_length);
  while (threads > 1 && strips * segments < threads * kTasksPerThread / 4 &&
         strip_width >= 2 * kNarrowestSharedStrip) {
    set_strip_width(strip_width / 2);
  }
}

void Schedule::lay_out_scratch() {
  int64 end = 0;
  const auto take = [&](int64 bytes) {
    return std::exchange(end, end + round_up(bytes, kCacheLine));
  };

  // Conversions write whole vectors, so each line of a tile has one to spare.
  const int64 lane_bytes = std::ranges::max(folds, {}, &FoldKernels::lane_bytes).lane_bytes;
  const int64 line = along ? kMaxScalarLength + vector_lanes : 0;
  const int64 plane = std::max((tile_lanes + vector_lanes) * tile_positions, line);
  plane_bytes = round_up(plane * lane_bytes, kCacheLine);
  take(plane_bytes * (value_parts + std::ssize(problem.inputs) - 1));
  row_buffer = take(tile_lanes * (tile_positions + vector_lanes) * lane_bytes);

  const int64 length = std::min(problem.length, segment_length);
  const int64 levels = levels_for(along ? std::min(length, longest_chunk) : length);
  int64 result_bytes = 0;
  for (FoldKernels& kernels : folds) {
    kernels.stack = take(levels * stack_lanes * kernels.vector.state_bytes);
    kernels.states =
        take(along ? (levels_for(length) + vector_lanes) * kernels.scalar.state_bytes : 0);
    result_bytes = std::max(result_bytes, kernels.scalar.result_bytes);
  }
  results = take(strip_width * result_bytes);
  worker_bytes = end;
  scratch_bytes = partials = worker_bytes * threads;
  if (segments == 1) return;

  end = 0;
  for (FoldKernels& kernels : folds) {
    kernels.partials = take(problem.outputs * kernels.scalar.state_bytes);
  }
  segment_bytes = end;
  witnesses = partials + segments * segment_bytes;
  scratch_bytes = witnesses + (stops_early ? strips * int64{sizeof(int64)} : 0);
}

Strip Schedule::strip(int64 index) const {
  if (along) return {index, 1};
  const int64 in_band = index % strips_per_band * strip_width;
  return {index / strips_per_band * band + in_band, std::min(strip_width, band - in_band)};
}

int64 Schedule::strip_of(int64 output) const {
  return output / band * strips_per_band + output % band / strip_width;
}

std::string Schedule::describe() const {
  if (problem.length == 0) return text("path: empty, 1 thread\ntarget: ", target.name, '\n');
  const bool scalar = along && problem.length < vector_lanes * kRowBatch;
  const char* arrangement = along ? "long rows" : "rows";
  if (problem.pattern == Pattern::columns) arrangement = "columns";
  return text(
      "path: ", scalar ? "scalar" : text(arrangement, fused != nullptr ? ", fused" : ", staged"),
      segments > 1 ? ", split, " : ", whole, ", threads, threads == 1 ? " thread" : " threads",
      stops_early ? ", stops early" : "", "\ntarget: ", target.name, "\nwork: ", strips,
      " strips of ", strip_width, " by ", segments, " segments of ",
      std::min(segment_length, problem.length), ", in ", tasks, " tasks\n");
}

}  // namespace axfold::detail::cpu
