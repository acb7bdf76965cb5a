#include "cpu/axes/crossing.hpp"

#include <algorithm>

#include "cpu/axes/schedule.hpp"
#include "cpu/kernels/range_watch.hpp"
#include "cpu/kernels/subtree_stack.hpp"

namespace axfold::detail::cpu {
namespace {

// Shorter lines are better transposed whole, unless their copies would share sets of the cache.
constexpr int64 kLongLine = 1024;
constexpr int64 kAliasingLine = 128;
// With more long lines than this, lanes in step that need no skew beat any copy.
constexpr int64 kFewAlignedLines = 24;
// Other ways read a cache line several times, which costs little while it stays cached.
constexpr int64 kBeyondL2 = 2 << 20;
constexpr int64 kBeyondL3 = 32 << 20;
// Columns that fill no more of a vector are slow even then.
constexpr int64 kFewColumnsBytes = 12;
constexpr int64 kLineWorthItsNodes = 256;
constexpr int64 kMaxBroadcastElements = 1 << 24;

// The size of the axis whose elements are adjacent, or 0 if there is none.
int64 adjacent_in(const Walk& walk, int64 element_bytes) {
  for (int axis = 0; axis < walk.rank(); ++axis) {
    if (walk[axis].stride == element_bytes) return walk[axis].size;
  }
  return 0;
}

// Where the adjacent axis is kept, a fold of its columns uses a part of each cache line in turn.
bool beats_columns(const Schedule& schedule, const Crossing& stepping) {
  const int64 size = schedule.element_bytes;
  const int64 columns = adjacent_in(schedule.leader.kept, size);
  const int64 input_bytes = bytes_spanned(schedule.leader);
  if (stepping.lines * size < 2 * kCacheLine) return false;
  if (columns * schedule.kernels.lane_bytes <= kFewColumnsBytes) return input_bytes >= kBeyondL2;
  const bool reads_in_place =
      stepping.has_aligned_lines() || schedule.kernels.folds[0].values.stored_as_lanes;
  return columns * size < kCacheLine && input_bytes >= kBeyondL3 && reads_in_place &&
         stepping.line_length >= kLineWorthItsNodes;
}

// Where it is reduced, and rows that take in further axes are wider.
bool beats_one_axis(const Schedule& schedule, const Crossing& stepping, int64 adjacent) {
  const int64 axis_bytes = adjacent * schedule.element_bytes;
  return axis_bytes < kWideRowBytes &&
         stepping.lines * schedule.element_bytes > std::max(axis_bytes, kCacheLine) &&
         bytes_spanned(schedule.leader) >= (2 * axis_bytes <= kCacheLine ? kBeyondL2 : kBeyondL3);
}

}  // namespace

int64 Crossing::nodes_from(int64 position) const {
  const int64 seam = position - position % seam_spacing;
  const int64 first = round_up(seam, node_length);
  const int64 end = copied == 0 ? (seam + seam_spacing) & -node_length : first + copied;
  if (position < first) return position - first;
  return position < end ? end - position : position - round_up(seam + seam_spacing, node_length);
}

std::optional<Crossing> Crossing::of(const Schedule& schedule, int64 wanted_tasks) {
  const Problem& problem = schedule.problem;
  const Walk& walk = schedule.leader.reduced;
  const int64 size = schedule.element_bytes;
  if (problem.join || schedule.kernels.stops_early || schedule.leader.is_windowed ||
      schedule.vector_lanes == 1 || walk.rank() == 1) {
    return std::nullopt;
  }
  // Nodes are a share of the elements, of which broadcasting may make far more than memory holds.
  const int64 in_memory = bytes_spanned(schedule.leader) / size;
  if (problem.outputs * problem.length > std::max(in_memory, kMaxBroadcastElements))
    return std::nullopt;
  const bool is_plain = !problem.values && problem.inputs.size() == 1;
  const auto stepping = is_plain ? in_step(schedule, wanted_tasks) : std::nullopt;

  // Other ways read one axis at a time, which wastes the bandwidth of memory if it is short.
  const int64 adjacent = adjacent_in(walk, size);
  if (adjacent == 0)
    return stepping && beats_columns(schedule, *stepping) ? stepping : std::nullopt;
  if (stepping && beats_one_axis(schedule, *stepping, adjacent)) return stepping;

  const int64 run = walk.inner().size;
  const bool is_short = schedule.transposed_elements() > 0 && run <= kLongLine;
  const bool is_wide =
      stepping && (adjacent * size >= kWideRowBytes ||
                   (adjacent > kFewAlignedLines && run >= kLongLine &&
                    stepping->has_aligned_lines() && walk.inner().stride == adjacent * size));
  if (is_wide && (!is_short || run % kAliasingLine == 0)) return stepping;
  if (is_short || walk[0].stride != size) return std::nullopt;
  if (const auto dense = is_plain ? in_dense_blocks(schedule, wanted_tasks) : std::nullopt)
    return dense;
  if (schedule.transposed_elements() >= 2 * schedule.vector_lanes * run) return stepping;
  const auto loaded = in_loaded_blocks(schedule, wanted_tasks);
  return loaded ? loaded : stepping;
}

int64 shortest_node(const Schedule& schedule) {
  // A node reads at least this many times the bytes of its state.
  constexpr int64 kReadPerNodeByte = 32;
  return bit_ceil(
      ceil_div(kReadPerNodeByte * schedule.kernels.scalar_state_bytes, schedule.element_bytes));
}

void write_nodes(const Schedule& schedule, const Call& call, std::byte* shared, int worker,
                 int64 task) {
  const RangeWatch range(call);
  const Crossing& crossing = *schedule.crossing;  // NOLINT(bugprone-unchecked-optional-access)
  std::byte* own = shared + worker * schedule.scratch.worker_bytes;
  (crossing.copied == 0 ? write_nodes_in_step : write_nodes_of_blocks)(schedule, call, shared, own,
                                                                       task);
}

std::byte* node_at(const Schedule& schedule, const FoldKernels& kernels, std::byte* shared,
                   int64 output, int64 position) {
  const Crossing& crossing = *schedule.crossing;  // NOLINT(bugprone-unchecked-optional-access)
  const int64 shift = levels_for(crossing.node_length) - 1;
  const int64 node = output * (schedule.problem.length >> shift) + (position >> shift);
  return shared + kernels.nodes + node * kernels.scalar.state_bytes;
}

}  // namespace axfold::detail::cpu
