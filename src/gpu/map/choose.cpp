#include "gpu/map/choose.hpp"

#include <algorithm>
#include <bit>

#include "gpu/input_access.hpp"

namespace axfold::detail::gpu {
namespace {

// Memory gives whole sectors.
constexpr int kSector = 32;
// What a row may take of a block, and of a thread's registers.
constexpr int kMaxRowThreads = 512;
constexpr int kMaxRowBytes = 256;
// Of inputs that differ both along a row and from row to row.
constexpr int kMaxHeldArrays = 4;
// Bytes of a row for each lane of a warp, above which a team is the whole warp, as realigning
// needs.
constexpr int kShortestRealigned = 64;
// Of a multiprocessor, and the most that a thread gets. They come in steps of 16.
constexpr int kRegisters = 65536;
constexpr int kMaxRegisters = 128;
// Beside a realigned row, weights take a load and a register for each element.
constexpr int kRealigningRegisters = 80;
// A longest share of 16-bit floats fits these, which lets in one more small block: 7 to 12% faster.
constexpr int kNarrowRealigningRegisters = 96;
// Shorter rows of 16-bit floats that lie side by side are 15% faster in registers.
constexpr int kLongestUnpacked = 4096;
// Enough for all the threads whose packed rows fit a multiprocessor.
constexpr int kPackedRegisters = 80;
constexpr int kPackedSoftmaxRegisters = 56;  // which gives it code that is 4% faster
// Of a row in a band, for each thread, unless it is too long for a block then.
constexpr int kBandElements = 16;
// With fewer threads on each multiprocessor, a call's time is that of one thread.
constexpr int kBusyThreads = 512;
// Longer programs take too long to compile for every element of a thread.
constexpr int kMaxUnrolledOperations = 512;

// A row, as the registers hold it.
struct HeldRow {
  const MapProblem& map;
  int number_bytes;  // of what its folds give
  // Positions for each thread: as many as leave room for other threads, and at most.
  int easy;
  int most;
  bool fills_clusters = false;  // whether the threads of a cluster take all that they can
  int slot_numbers = MapShape{}.slot_numbers;
  int paired_warps = 4;  // up to so many of a cluster's block come in twos, and more in fours
};

int bytes_of(const Operand& operand) { return static_cast<int>(size_of(operand.dtype)); }

int power_of_two_within(int64 wanted, int lowest, int highest) {
  return static_cast<int>(
      std::bit_ceil(static_cast<uint64>(std::clamp<int64>(wanted, lowest, highest))));
}

// Elements for each thread, a power of two up to `most`.
int elements_that_fill(const MapProblem& problem, const Card& card, int most) {
  const int64 each = problem.rows * problem.length / (int64{kBusyThreads} * card.multiprocessors);
  return power_of_two_within(each, 1, most);
}

// Rounded up, so that few kernels serve all lengths.
int few_lengths(int64 length) {
  return static_cast<int>(length <= 8 ? length : round_up<int64>(length, 4));
}

// A lane takes about `elements`, unless the team can then take a whole row with up to `most`.
MapShape along_rows(const MapProblem& problem, const Card& card, int vector, int elements,
                    int most) {
  MapShape shape{
      .warp_size = card.warp_size, .vector = vector, .vectors = std::max(elements / vector, 1)};
  const int64 vectors = ceil_div<int64>(problem.length, vector);
  const int64 sector_lanes = std::min<int64>(kSector / (vector * bytes_of(problem.out)), vectors);
  shape.team = power_of_two_within(std::max(ceil_div<int64>(vectors, shape.vectors), sector_lanes),
                                   1, card.warp_size);
  const int64 whole_row = ceil_div<int64>(vectors, shape.team);
  if (whole_row <= std::max(most / vector, 1)) {
    shape.vectors = few_lengths(whole_row);
  }
  return shape;
}

MapLaunch launch_of(const MapProblem& problem, const MapShape& shape, int64 nodes, int warps) {
  const int64 all_warps = ceil_div<int64>(problem.rows, shape.teams()) * nodes;
  return {shape,
          {problem.rows, problem.length, Divisor(nodes)},
          ceil_div<int64>(all_warps, warps),
          warps};
}

// Small blocks spread a small call over the multiprocessors.
MapLaunch of_independent_warps(const MapProblem& problem, const MapShape& shape, const Card& card,
                               const MapTuning& tuning) {
  const int64 nodes = ceil_div<int64>(problem.length, shape.node());
  const int64 all_warps = ceil_div<int64>(problem.rows, shape.teams()) * nodes;
  const int most = std::min(tuning.warps, kMaxRowThreads / card.warp_size);
  return launch_of(problem, shape, nodes,
                   power_of_two_within(all_warps / card.multiprocessors, 1, most));
}

// Null if its nodes are too many for `most_blocks` of `most_warps` each.
std::optional<MapLaunch> of_shared_rows(const HeldRow& row, MapShape shape, int most_blocks,
                                        int most_warps) {
  const int64 nodes = ceil_div<int64>(row.map.length, shape.node());
  if (nodes > int64{most_blocks} * most_warps) return std::nullopt;
  int64 warps = ceil_div<int64>(nodes, most_blocks);
  // A warp with many rows has too many numbers to send them all.
  if (most_blocks > 1 && shape.teams() > 1)
    warps = std::min<int64>(round_up<int64>(warps, warps > row.paired_warps ? 4 : 2), most_warps);
  const int64 blocks = ceil_div(nodes, warps);
  shape.nodes = static_cast<int>(std::bit_ceil(static_cast<uint64>(blocks * warps)));
  shape.is_clustered = blocks > 1;
  shape.slot_numbers = row.slot_numbers;
  if (shape.teams() > 1) shape.local_nodes = static_cast<int>(warps & -warps);
  if (blocks == 1) shape.local_nodes = shape.nodes;
  MapLaunch launch = launch_of(row.map, shape, blocks * warps, static_cast<int>(warps));
  launch.cluster = static_cast<int>(blocks);
  const auto slots = static_cast<int>(2 * (warps + blocks * warps / shape.local_nodes));
  launch.shared_bytes = kMailboxBytes + slots * shape.teams() * row.slot_numbers * row.number_bytes;
  if (launch.shared_bytes > kSharedBytes) return std::nullopt;
  return launch;
}

// In order of preference, with `elements` to `most` for each lane. A warp's teams share sectors.
std::vector<MapShape> shapes_across(const MapProblem& problem, const Card& card,
                                    const MapTuning& tuning, int vector, int elements, int most) {
  const int widest = power_of_two_within(problem.rows, 1, card.warp_size);
  const int narrowest =
      std::min(widest, std::max(tuning.column_bytes / bytes_of(problem.inputs[problem.leader]), 1));
  std::vector<MapShape> shapes;
  if (2 * problem.length <= most && widest == card.warp_size) {
    shapes.push_back({card.warp_size, 1, 1, few_lengths(problem.length), true});
  }
  for (int each = std::min(std::max(elements, 8), power_of_two_within(problem.length, 1, most));
       each <= most; each *= 2) {
    for (int teams = widest; teams >= narrowest; teams /= 2) {
      const int rows = std::min({vector, teams, each});
      shapes.push_back({card.warp_size, card.warp_size / teams, rows, each / rows, true});
    }
  }
  return shapes;
}

std::vector<MapShape> shapes_along(const HeldRow& row, const Card& card, const MapTuning& tuning,
                                   int vector, int elements) {
  const MapProblem& problem = row.map;
  const int of_short_rows =
      std::min(elements, tuning.short_bytes / bytes_of(problem.inputs[problem.leader]));
  const MapShape single =
      along_rows(problem, card, vector, of_short_rows, std::min(elements + elements / 2, row.easy));
  std::vector<MapShape> shapes;
  if (single.node() >= problem.length) shapes.push_back(single);
  for (int each = elements; each <= row.most; each *= 2)
    shapes.push_back({card.warp_size, card.warp_size, vector, each / vector});
  return shapes;
}

// A row goes to the fewest of lanes, a block and a cluster that hold it without strain.
std::optional<MapLaunch> launch_for_rows(const HeldRow& row, int vector, const Card& card,
                                         const MapTuning& tuning) {
  const MapProblem& map = row.map;
  const int most = row.most;
  const int usual = std::min(tuning.bytes / bytes_of(map.inputs[map.leader]), row.easy);
  const int elements = std::max(elements_that_fill(map, card, usual), vector);
  const std::vector<MapShape> shapes =
      map.pattern == Pattern::columns ? shapes_across(map, card, tuning, vector, elements, most)
                                      : shapes_along(row, card, tuning, vector, elements);
  if (shapes[0].node() >= map.length) return of_independent_warps(map, shapes[0], card, tuning);

  struct Limits {
    int blocks;
    int warps;
    int fewest_elements;
    int most_elements;
  };
  const int all_warps = kMaxRowThreads / card.warp_size;
  const int of_full_cluster = row.fills_clusters ? most : std::min(tuning.cluster_elements, most);
  const int of_cluster = elements < usual ? 1 : of_full_cluster;
  for (const Limits limits : {Limits{1, all_warps / 2, 1, row.easy},
                              Limits{card.cluster_blocks, all_warps / 2, of_cluster, most},
                              Limits{card.cluster_blocks, all_warps, 1, most}}) {
    for (const MapShape& shape : shapes) {
      const int each = shape.vectors * shape.vector;
      if (each < limits.fewest_elements || each > limits.most_elements) continue;
      const int64 wanted = ceil_div<int64>(map.length, int64{shape.node()} * tuning.warps);
      if (auto launch = of_shared_rows(
              row, shape, static_cast<int>(std::min<int64>(wanted, limits.blocks)), limits.warps))
        return launch;
    }
  }
  return std::nullopt;
}

void spill(int values, int value_bytes, MapLaunch& launch) {
  launch.shape.spilled = values;
  launch.geometry.spill_offset = launch.shared_bytes;
  launch.shared_bytes += values * value_bytes * launch.warps * launch.shape.warp_size;
}

// For threads with many elements. Two blocks on a multiprocessor let one compute while the other
// waits for memory.
void fit_two_blocks(const HeldRow& row, MapLaunch& launch) {
  const MapShape& shape = launch.shape;
  const int threads = launch.warps * shape.warp_size;
  const int for_two = std::min(kRegisters / (2 * threads) / 16 * 16, kMaxRegisters);
  const int for_others = shape.is_across ? 40 : (row.map.inputs.size() > 1 ? 32 : 16);
  const int excess_bytes =
      shape.vectors * shape.vector * row.number_bytes - 4 * (for_two - for_others);
  launch.registers = for_two;
  if (shape.realigns && bytes_of(row.map.out) == 2 && launch.warps < 8)
    launch.registers = kNarrowRealigningRegisters;
  if (excess_bytes <= 0) return;
  if (shape.is_across && launch.shared_bytes + excess_bytes * threads <= kSharedBytes) {
    spill(excess_bytes / row.number_bytes, row.number_bytes, launch);
  } else {
    launch.registers = kMaxRegisters;
  }
}

// Rows that follow each other are fetched in order, and those that lie side by side in bands.
Lookahead lookahead_of(const MapProblem& problem, int64 blocks, const MapTuning& tuning) {
  constexpr int64 kPiece = Lookahead::kPieceBytes;
  const Operand& leader = problem.inputs[problem.leader];
  const int64 size = bytes_of(leader);
  const int64 along = leader.reduced.inner().stride;
  const int64 across = leader.kept.inner().stride;
  const bool is_in_rows = along == size && across == problem.length * size;
  const int64 pieces =
      is_in_rows ? problem.rows * across / kPiece : problem.rows * size / kPiece * problem.length;
  if (leader.is_index || leader.kept.rank() > 1 || leader.reduced.rank() > 1 ||
      (!is_in_rows && across != size) || pieces > INT32_MAX || tuning.lead == 0)
    return {};
  return {.offsets = is_in_rows ? IndexMap<2>{0, Divisor(1), {kPiece}}
                                : IndexMap<2>{along, Divisor(problem.length), {kPiece}},
          .pieces = static_cast<int32>(pieces),
          .for_each_block =
              static_cast<int32>(ceil_div(problem.rows * problem.length * size, blocks * kPiece)),
          .lead = int64{tuning.lead} * 1024 / kPiece};
}

// Whether its vectors are adjacent elements, and aligned if the first is.
bool has_vectors(const Operand& array, int vector, bool is_across) {
  const Walk& walk = is_across ? array.kept : array.reduced;
  const Walk& other = is_across ? array.reduced : array.kept;
  const int bytes = vector * bytes_of(array);
  return walk.inner().stride == bytes_of(array) &&
         alignment_of(other, other.rank(), alignment_of(walk, walk.rank() - 1, bytes)) == bytes;
}

// The most elements that each of its stores can have, at an aligned address.
int widest_vector(const MapProblem& problem, bool is_across = false) {
  const Operand& out = problem.out;
  const Operand& leader = problem.inputs[problem.leader];
  const int vector = kLoadBytes / std::max(bytes_of(out), leader.is_index ? 1 : bytes_of(leader));
  const int64 run = out.reduced.inner().size;
  const auto divides = [&](const Operand& each) { return each.kept.inner().size % vector == 0; };
  const bool fits = is_across ? divides(out) && std::ranges::all_of(problem.inputs, divides)
                              : run >= vector && (out.reduced.rank() == 1 || run % vector == 0);
  return fits && has_vectors(out, vector, is_across) ? vector : 1;
}

// Null unless packed_rows.hpp can take the rows, and is the faster for them.
std::optional<MapLaunch> of_packed_rows(const RowProblem& problem, HeldRow row, int vector,
                                        const Card& card) {
  const MapProblem& map = problem.map;
  const Operand& input = map.inputs[0];
  const MapShape shape{.team = 2, .vector = 8, .vectors = 16, .is_across = true};
  const bool is_narrow = problem.only_scales && bytes_of(input) == 2 && row.number_bytes == 4;
  const bool is_copyable = map.pattern == Pattern::columns && vector == shape.vector &&
                           has_vectors(input, vector, true) && input.reduced.rank() == 1 &&
                           map.out.reduced.rank() == 1;
  const bool is_large =
      map.length > kLongestUnpacked && elements_that_fill(map, card, row.most) == row.most;
  if (!is_narrow || !is_copyable || !is_large || card.cluster_blocks == 1) return std::nullopt;
  row.paired_warps = 6;  // four such blocks fit a multiprocessor
  std::optional<MapLaunch> launch =
      of_shared_rows(row, shape, card.cluster_blocks, kMaxRowThreads / card.warp_size);
  if (!launch) return launch;
  spill(shape.vectors * shape.vector, 2, *launch);
  launch->is_packed = true;
  launch->registers =
      problem.operation == RowOperation::softmax ? kPackedSoftmaxRegisters : kPackedRegisters;
  launch->geometry.eps = problem.eps;
  return launch->shared_bytes <= card.shared_bytes ? launch : std::nullopt;
}

}  // namespace

MapLaunch choose_launch(const MapProblem& problem, bool is_elementwise, const Card& card,
                        const MapTuning& tuning) {
  const int vector = is_elementwise ? 1 : widest_vector(problem);
  // Between them, a thread's inputs fill as many registers as two leading ones would.
  int64 bytes = 0;
  for (const Operand& input : problem.inputs) bytes += input.is_index ? 0 : bytes_of(input);
  const int64 affordable = std::min(int64{tuning.bytes} * 2 / std::max<int64>(bytes, 4),
                                    kMaxUnrolledOperations / cost_of(problem.values));
  const int most =
      static_cast<int>(std::bit_floor(static_cast<uint64>(std::max<int64>(affordable, 1))));
  const int elements = elements_that_fill(problem, card, most);
  MapShape shape = along_rows(problem, card, vector, elements, elements);
  if (problem.pattern == Pattern::columns) {
    shape.team = std::min(shape.team, std::max(2 * kSector / (vector * bytes_of(problem.out)), 1));
  }
  shape.has_tail = problem.length % vector != 0;
  MapLaunch launch = of_independent_warps(problem, shape, card, tuning);
  launch.registers = kMaxRegisters;
  return launch;
}

std::optional<MapLaunch> choose_launch(const RowProblem& problem, bool is_elementwise,
                                       const Card& card, const MapTuning& tuning) {
  const MapProblem& map = problem.map;
  const Operand& out = map.out;
  const int size = bytes_of(out);
  // Long rows keep their vectors whatever their length.
  const bool realigns = !is_elementwise &&
                        (widest_vector(map) == 1 || map.length % widest_vector(map) != 0) &&
                        out.reduced.rank() == 1 && out.reduced.inner().stride == size &&
                        alignment_of(out.kept, out.kept.rank(), size) == size &&
                        bytes_of(map.inputs[map.leader]) <= size &&
                        map.length * size > int64{kShortestRealigned} * card.warp_size &&
                        map.pattern == Pattern::rows;
  const bool is_across = map.pattern == Pattern::columns;
  int vector = realigns ? kLoadBytes / size : widest_vector(map, is_across);
  if (is_elementwise || (!is_across && !realigns && map.length % vector != 0)) vector = 1;
  const bool has_others = map.inputs.size() > 1;
  const auto wide = static_cast<int>(size_of(problem.accumulator()));
  const int most = kMaxRowBytes / wide;
  // Realigning has much to do for each warp, and beside other inputs leaves room for few.
  const bool fills_clusters = realigns && (has_others || size == 2);
  const HeldRow row{map, wide, most / 2, most, fills_clusters};
  if (auto packed = of_packed_rows(problem, row, vector, card)) return packed;
  std::optional<MapLaunch> launch = launch_for_rows(row, vector, card, tuning);
  if (!launch) return launch;
  if (is_across && launch->cluster > 1) {
    // The L2 cache's rate of requests limits these, so wider ones are 15% faster.
    MapTuning wider = tuning;
    wider.column_bytes *= 2;
    const std::optional<MapLaunch> other = launch_for_rows(row, vector, card, wider);
    if (other && other->warps * card.warp_size < kMaxRowThreads) launch = other;
  }
  launch->shape.realigns = realigns;
  launch->shape.has_tail = map.length % launch->shape.positions() != 0;
  launch->geometry.eps = problem.eps;
  if (launch->cluster > 1) launch->geometry.ahead = lookahead_of(map, launch->blocks, tuning);
  if (realigns && has_others) launch->registers = kRealigningRegisters;
  if (launch->shape.vectors * launch->shape.vector > row.easy) fit_two_blocks(row, *launch);
  return launch;
}

std::optional<MapLaunch> choose_launch(const StepsProblem& problem, bool is_elementwise,
                                       const Card& card, const MapTuning& tuning) {
  const MapProblem& map = problem.map;
  const auto is_full = [](const Operand& input) {
    return input.kept.inner().stride != 0 && input.reduced.inner().stride != 0;
  };
  const int64 arrays = std::ranges::count_if(map.inputs, is_full);
  int64 cost = cost_of(map.values);
  for (const StepsProblem::Step& step : problem.steps) cost += step.fold ? cost_of(step.values) : 0;
  if (map.pattern == Pattern::columns || arrays > kMaxHeldArrays || cost > kMaxUnrolledOperations)
    return std::nullopt;
  const int wide = bytes_of(problem.numbers);
  const int vector =
      is_elementwise || map.length % widest_vector(map) != 0 ? 1 : widest_vector(map);
  const int most =
      std::max(kMaxRowBytes / wide / power_of_two_within(arrays, 2, kMaxHeldArrays), vector);
  MapProblem of_bands = map;
  of_bands.rows = problem.bands();
  MapTuning suited = tuning;
  if (problem.band_levels > 0)
    suited.bytes = std::min(tuning.bytes, kBandElements * bytes_of(map.inputs[map.leader]));
  const HeldRow row{.map = of_bands,
                    .number_bytes = wide,
                    .easy = most,
                    .most = most,
                    .slot_numbers = StepsProblem::kMaxSums};
  std::optional<MapLaunch> launch = launch_for_rows(row, vector, card, suited);
  if (!launch) return launch;
  MapShape& shape = launch->shape;
  launch->geometry.rows = map.rows;
  shape.band_levels = problem.band_levels;
  shape.is_full = map.length == shape.node() * launch->geometry.nodes.value() &&
                  map.rows == problem.bands() << problem.band_levels;
  const int threads = launch->warps * shape.warp_size;
  const int sums = problem.column_sums() * shape.vectors * shape.vector;
  // Shared memory leaves room for only a few threads with so many sums.
  launch->registers =
      sums > 2 * kBandElements ? std::min(2 * kMaxRegisters, kRegisters / threads) : kMaxRegisters;
  const int room = (card.shared_bytes - launch->shared_bytes) / threads / wide;
  spill(std::min(shape.band_levels * sums, room), wide, *launch);
  return launch;
}

}  // namespace axfold::detail::gpu
