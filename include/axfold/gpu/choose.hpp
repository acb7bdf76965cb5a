// Which kernel serves a reduction, and with what tiling. Allocates nothing.
//
//   empty     no positions
//   slab      a dense array of short rows, or of narrow columns
//   transposed  the nearest neighbour in memory is along an outer reduced axis
//   columns   neighbouring sequences are nearer in memory than neighbouring positions
//   rows      the rest, whatever its strides
#pragma once

#include "axfold/gpu/tiling.hpp"
#include "axfold/gpu/tuning.hpp"

// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result): a block's counts are small
namespace axfold::detail::gpu {

// What the choice depends on. Addresses are not among it, so neither is the workspace's size.
struct Demand {
  int64 outputs;
  int64 length;
  bool prefers_columns;
  // Neighbouring outputs that are evenly spaced in every input.
  int64 run;
  // If every input is a dense [unit][position][run] array, its run; else 0.
  int64 dense_run;
  // Bytes from one element to the next in the preferred direction, in the widest input.
  int64 step_bytes;
  // One element of every input together, as a loader gives it.
  int element_bytes;
  // The same without padding or broadcast copies: what the workspace is measured against.
  int input_bytes;
  int state_bytes;
  // If the nearest neighbour in memory is this many positions on, that number; else 0.
  int64 line = 0;
};

struct Hardware {
  int warp_size;
  int multiprocessors;
};

struct Launch {
  KernelShape shape;
  Tiling tiling;
  int64 blocks = 0;
  int threads = 0;
  int shared_bytes = 0;
  // Blocks that must fit on a multiprocessor, which caps a thread's registers.
  int resident_blocks = 1;
  int merge_levels = 0;
  int64 counters = 0;
  int64 scratch_state_bytes = 0;
  // transposed: the launch that comes first, and the scratch memory for its nodes.
  int64 node_blocks = 0;
  int node_shared_bytes = 0;
  int64 scratch_node_bytes = 0;
};

inline constexpr int kSharedBytes = 48 * 1024;
inline constexpr int kLoadBytes = 16;
// The most positions that the transposed kernel loads at once; every run must be as long.
inline constexpr int kLineLoads = 32;

class Chooser {
 public:
  AXFOLD_INLINE Chooser(const Demand& demand, const Hardware& hardware, const Tuning& tuning)
      : demand_(demand),
        hardware_(hardware),
        tuning_(tuning),
        slot_bytes_(4 * state_words(demand.state_bytes)) {}

  // The tiling for a kernel that is already compiled: rows or columns, of no compiled length. Its
  // vector must fit in the length or the run, and a team narrower than a warp cover the length.
  [[nodiscard]] AXFOLD_INLINE Launch choose_for(const KernelShape& shape) const {
    Chooser fixed = *this;
    fixed.compiled_ = shape;
    fixed.demand_.prefers_columns = shape.kind == KernelKind::columns;
    fixed.demand_.dense_run = 0;
    fixed.demand_.line = 0;
    return fixed.choose();
  }

  [[nodiscard]] AXFOLD_INLINE Launch choose() const {
    if (demand_.length == 0) return empty();
    for (int depth = 1; demand_.line != 0 && depth <= 4; ++depth) {
      const Launch launch = transposed(depth);
      if (scratch_is_small(launch) && launch.node_shared_bytes <= kSharedBytes) return launch;
    }
    // Chunks grow until their states are a small part of the input.
    for (int64 least_chunk = 1;; least_chunk *= 2) {
      Launch launch = suits_slab() ? slab() : Launch{};
      if (launch.blocks == 0 || !scratch_is_small(launch)) {
        launch = demand_.prefers_columns ? columns(least_chunk) : rows(least_chunk);
      }
      if (scratch_is_small(launch) || launch.tiling.chunk < least_chunk) return launch;
    }
  }

 private:
  AXFOLD_INLINE static int64 power_of_two_floor(int64 x) {
    int64 power = 1;
    while (2 * power <= x) power *= 2;
    return power;
  }

  AXFOLD_INLINE static int64 power_of_two_ceil(int64 x) { return power_of_two_floor(2 * x - 1); }

  // The power of two at or below x, kept between two others.
  AXFOLD_INLINE static int fit(int64 x, int64 low, int64 high) {
    return static_cast<int>(power_of_two_floor(greater(low, lesser(x, high))));
  }

  [[nodiscard]] AXFOLD_INLINE int64 blocks_wanted() const {
    return int64{hardware_.multiprocessors} * tuning_.fill_blocks;
  }

  [[nodiscard]] AXFOLD_INLINE int whole_warps(int64 threads) const {
    return static_cast<int>(
        round_up<int64>(lesser<int64>(threads, tuning_.threads), hardware_.warp_size));
  }

  // Elements for one load, of `available` neighbours.
  [[nodiscard]] AXFOLD_INLINE int vector_of(int64 available) const {
    return fit(kLoadBytes / demand_.step_bytes, 1, available);
  }

  [[nodiscard]] AXFOLD_INLINE int compiled_length() const {
    return demand_.length <= kLongestCompiledLength ? static_cast<int>(demand_.length) : 0;
  }

  [[nodiscard]] AXFOLD_INLINE bool scratch_is_small(const Launch& launch) const {
    const int64 allowed = demand_.outputs * demand_.length / 25 * demand_.input_bytes + (512 << 10);
    return launch.scratch_state_bytes + launch.scratch_node_bytes + 4 * launch.counters <= allowed;
  }

  [[nodiscard]] AXFOLD_INLINE Launch start(KernelKind kind) const {
    Launch launch;
    launch.shape.kind = kind;
    launch.shape.warp_size = hardware_.warp_size;
    // Sixteen elements to a load take more registers to unpack.
    const int resident =
        tuning_.resident_blocks - (demand_.step_bytes == 1 && kind == KernelKind::rows ? 1 : 0);
    launch.resident_blocks = slot_bytes_ <= kSmallStateBytes ? greater(resident, 1) : 2;
    launch.tiling.outputs = demand_.outputs;
    launch.tiling.length = demand_.length;
    return launch;
  }

  // Sets the grid, the shared memory and the merge, once the kernel's own part is known.
  AXFOLD_INLINE void divide(Launch& launch, int64 groups, int64 group, int64 chunk) const {
    Tiling& tiling = launch.tiling;
    tiling.chunk = lesser(chunk, demand_.length);
    const int64 chunks = ceil_div(demand_.length, tiling.chunk);
    tiling.groups = Divisor(groups);
    tiling.group = Divisor(group);
    tiling.chunks = Divisor(chunks);
    launch.blocks = groups * chunks;

    const int64 row_bytes = group * slot_bytes_;
    int64 rows = ceil_div<int64>(tiling.chunk, tiling.node);
    if (chunks > 1) {
      // Room for more states saves levels, but beside a slab it would cost resident blocks.
      const int64 spare = launch.shape.kind == KernelKind::slab
                              ? lesser(16 * tuning_.threads, kSharedBytes - tiling.nodes_offset)
                              : tuning_.merge_bytes;
      const int64 fan_in = fit(greater(rows, spare / row_bytes), 2, power_of_two_ceil(chunks));
      while (int64{1} << tiling.fan_in_bits < fan_in) ++tiling.fan_in_bits;
      rows = greater(rows, fan_in);
      for (int64 peers = chunks; peers > 1; ++launch.merge_levels) {
        const int64 family_bytes =
            4 * int64{family_words(static_cast<int>(lesser(peers, fan_in)), tiling.fan_in_bits,
                                   static_cast<int>(row_bytes / 4))};
        peers = ceil_div(peers, fan_in);
        launch.scratch_state_bytes += groups * peers * family_bytes;
        launch.counters += groups * peers;
      }
    }
    launch.shared_bytes = tiling.nodes_offset + static_cast<int>(rows * row_bytes);
  }

  [[nodiscard]] AXFOLD_INLINE Launch empty() const {
    Launch launch = start(KernelKind::empty);
    launch.threads = whole_warps(demand_.outputs);
    launch.blocks = ceil_div<int64>(demand_.outputs, launch.threads);
    return launch;
  }

  [[nodiscard]] AXFOLD_INLINE Launch rows(int64 least_chunk) const {
    Launch launch = start(KernelKind::rows);
    KernelShape& shape = launch.shape;
    shape.vector = vector_of(demand_.length);
    // A short sequence is one node, about as many lanes wide as it is loads deep.
    const int64 vectors = power_of_two_ceil(ceil_div<int64>(demand_.length, shape.vector));
    const int most_loads = fit(kRegisterBytes / slot_bytes_, 1, tuning_.row_loads);
    while (shape.loads < most_loads && 4 * shape.loads * shape.loads <= vectors) shape.loads *= 2;
    shape.team = fit(vectors / shape.loads, 1, hardware_.warp_size);
    if (compiled_.kind == shape.kind) shape = compiled_;
    launch.tiling.node = shape.vector * shape.loads * shape.team;

    const int64 row_nodes = ceil_div<int64>(demand_.length, launch.tiling.node);
    const int teams = tuning_.threads / shape.team;
    const int rounds =
        fit(demand_.outputs * row_nodes / (teams * blocks_wanted()), 1, tuning_.row_nodes);
    const int64 block_nodes = fit(greater<int64>(teams * rounds, least_chunk / launch.tiling.node),
                                  1, kSharedBytes / (2 * slot_bytes_));
    // A sequence a little over a block's share is not worth a merge.
    const int64 chunk_nodes = row_nodes < 2 * block_nodes ? row_nodes : block_nodes;
    const int64 group = greater<int64>(1, lesser(block_nodes / chunk_nodes, demand_.outputs));
    launch.tiling.chunk_nodes = Divisor(chunk_nodes);
    launch.threads = whole_warps(group * chunk_nodes * shape.team);
    divide(launch, ceil_div(demand_.outputs, group), group, chunk_nodes * launch.tiling.node);
    return launch;
  }

  [[nodiscard]] AXFOLD_INLINE Launch columns(int64 least_chunk) const {
    Launch launch = start(KernelKind::columns);
    KernelShape& shape = launch.shape;
    Tiling& tiling = launch.tiling;
    shape.length = compiled_length();
    // A short sequence needs no stack, which leaves registers for a wider vector and more blocks.
    const int state_room = shape.length == 0 ? tuning_.column_state_bytes : kRegisterBytes;
    shape.vector = fit(state_room / slot_bytes_, 1, vector_of(demand_.run));
    if (shape.length == 0 || shape.length > kLongestCompiledLength / 2) {
      launch.resident_blocks = tuning_.column_resident_blocks;
    }
    if (shape.length == 0) {
      // Narrow loads come in greater numbers, to keep as many bytes in flight.
      const bool narrow =
          shape.vector * demand_.step_bytes < kLoadBytes && slot_bytes_ <= kSmallStateBytes;
      shape.loads = tuning_.column_loads * (narrow ? 2 : 1);
      shape.depth =
          lesser(greater(tuning_.column_stack_bytes / (shape.vector * slot_bytes_), 2), 4);
    }
    if (compiled_.kind == shape.kind) shape = compiled_;
    tiling.run = Divisor(demand_.run);
    tiling.run_vectors = Divisor(ceil_div<int64>(demand_.run, shape.vector));

    const int64 vectors = demand_.outputs / demand_.run * tiling.run_vectors.value();
    const int threads =
        fit(kSharedBytes / (2 * shape.vector * slot_bytes_) * 2, 2, tuning_.threads);
    const int longest_node = shape.loads << shape.depth;
    // Slightly more vectors than the usual width go in one block, not in a full and an idle one.
    const int64 least_width = vectors < 2 * tuning_.column_width ? vectors : tuning_.column_width;
    int64 deepest = fit(threads / least_width, 1, threads);
    int64 depth = 1;
    tiling.node = kLongestCompiledLength;
    if (shape.length == 0) {
      const int64 even_share = vectors * demand_.length / (threads * blocks_wanted());
      tiling.node =
          fit(greater(lesser<int64>(even_share, tuning_.column_node), least_chunk / deepest),
              shape.loads, longest_node);
      deepest = fit(greater<int64>(deepest, least_chunk / tiling.node), 2, threads);
      depth = lesser(deepest, ceil_div<int64>(demand_.length, tiling.node));
    }
    const int64 width = lesser<int64>(vectors, threads / power_of_two_ceil(depth));
    tiling.width = Divisor(width);
    launch.threads = whole_warps(width * depth);
    divide(launch, ceil_div(vectors, width), width * shape.vector, depth * tiling.node);
    return launch;
  }

  [[nodiscard]] AXFOLD_INLINE Launch transposed(int depth) const {
    Launch launch = start(KernelKind::transposed);
    Tiling& tiling = launch.tiling;
    launch.shape.vector = slot_bytes_ <= kSmallStateBytes ? tuning_.line_loads : 8;
    launch.shape.depth = depth + (launch.shape.vector < kLineLoads ? 1 : 0);
    launch.resident_blocks = tuning_.line_resident_blocks;
    tiling.node = launch.shape.vector << launch.shape.depth;

    // A thread reads up to a node past its segment, so segments are long if threads abound.
    const int64 even_share = demand_.outputs * demand_.length /
                             (int64{hardware_.multiprocessors} * tuning_.line_threads);
    launch.threads = whole_warps(fit(kSharedBytes / (2 * slot_bytes_), 1, tuning_.threads));
    const int most_nodes =
        lesser(tuning_.line_nodes, kSharedBytes / (launch.threads * slot_bytes_));
    const int64 wanted =
        int64{tiling.node} *
        lesser<int64>(greater<int64>(even_share / tiling.node, 1), greater(most_nodes, 1));
    tiling.line = demand_.line;
    tiling.segment =
        round_up<int64>(ceil_div(demand_.line, ceil_div(demand_.line, wanted)), tiling.node);
    tiling.lines = Divisor(demand_.length / demand_.line);
    tiling.segments = Divisor(ceil_div(demand_.line, tiling.segment));
    tiling.sequence_nodes = round_up<int64>(ceil_div<int64>(demand_.length, tiling.node), 4);
    launch.node_blocks = ceil_div<int64>(
        demand_.outputs * tiling.lines.value() * tiling.segments.value(), launch.threads);
    launch.node_shared_bytes =
        static_cast<int>(tiling.segment / tiling.node) * launch.threads * slot_bytes_;
    launch.scratch_node_bytes = demand_.outputs * tiling.sequence_nodes * slot_bytes_;
    divide(launch, demand_.outputs, 1,
           fit(tuning_.merge_bytes / 2 / slot_bytes_, 4, 4096) * int64{tiling.node});
    return launch;
  }

  [[nodiscard]] AXFOLD_INLINE bool suits_slab() const {
    if (demand_.dense_run == 0) return false;
    if (demand_.dense_run > 1)
      return demand_.dense_run * demand_.step_bytes < tuning_.slab_run_bytes;
    // Narrow elements leave less time to spare for the rows kernel's ragged last node.
    const int64 bytes = demand_.length * demand_.step_bytes;
    const bool ragged = demand_.step_bytes <= 2 && bytes % 4096 != 0;
    return bytes <= tuning_.slab_row_bytes * (ragged ? 2 : 1);
  }

  // Has no blocks if the slab and its nodes do not fit in shared memory.
  [[nodiscard]] AXFOLD_INLINE Launch slab() const {
    Launch launch = start(KernelKind::slab);
    KernelShape& shape = launch.shape;
    Tiling& tiling = launch.tiling;
    const int64 run = demand_.dense_run;
    const int64 unit = run * demand_.length;
    const int64 all_units = demand_.outputs / run;
    const int vector = vector_of(kLoadBytes);
    shape.vector = vector;
    shape.loads = tuning_.slab_loads;
    shape.length = compiled_length();
    shape.run = run == 1 ? 1 : 0;
    shape.whole_vectors = run == 1 && unit % vector == 0;
    tiling.run = Divisor(run);
    tiling.node = kSlabNode;
    tiling.node_pitch = static_cast<int>(kSlabNode * run);

    const int64 node_bytes =
        kSlabNode * demand_.element_bytes + (shape.length != 0 ? 0 : 2 * slot_bytes_);
    const int64 most = lesser<int64>(tuning_.slab_bytes / demand_.element_bytes,
                                     kSharedBytes * 7 / 8 * kSlabNode / node_bytes);
    const int64 even_share = unit * all_units / blocks_wanted();
    const int64 room = lesser(most, greater<int64>(even_share, tuning_.threads * vector * 2));

    // Threads of a warp read the same place of different units or nodes. Where those are a whole
    // number of vectors apart, padding spreads them over the banks of shared memory.
    const auto pad = [&](int64 elements) {
      const int64 run_vectors = shape.run != 0 ? 1 : ceil_div<int64>(run, vector);
      const int64 period = elements / vector;
      tiling.period = Divisor(period);
      const int64 wanted = run_vectors == 1 ? 1 - period % 2 : ((run_vectors - period) % 8 + 8) % 8;
      tiling.padding = static_cast<int>(run_vectors == 1 || 8 * wanted <= period ? wanted : 0);
      return static_cast<int>(elements + tiling.padding * vector);
    };

    int64 units = 1;
    int64 chunk = demand_.length;
    int64 slab_elements = 0;
    if (const int64 whole_units = lesser(greater<int64>(room / unit, 8), most / unit);
        shape.length != 0 ? whole_units > 0 : whole_units > 1 && whole_units * run >= 7) {
      tiling.unit_pitch = unit % vector == 0 ? pad(unit) : static_cast<int>(unit);
      units = greater<int64>(1, lesser(whole_units, most / tiling.unit_pitch));
      // A multiple of the vector keeps every slab as well aligned as the first.
      if (unit % vector != 0 && units >= vector) units -= units % vector;
      units = lesser(units, all_units);
      slab_elements = units * tiling.unit_pitch;
    } else {
      const bool narrow = demand_.element_bytes <= 2 && run <= 4 && slot_bytes_ <= kSmallStateBytes;
      if (narrow && shape.length == 0) shape.run = static_cast<int>(run);
      tiling.node_pitch = pad(tiling.node_pitch);
      if (unit > most) chunk = fit(room / run, kSlabNode, demand_.length);
      slab_elements = ceil_div<int64>(chunk, kSlabNode) * tiling.node_pitch;
    }

    tiling.nodes_offset =
        static_cast<int>(round_up<int64>(slab_elements * demand_.element_bytes, 16));
    const int64 slab_vectors = ceil_div<int64>(units * run * chunk, vector);
    const bool is_small = room < most;
    launch.threads =
        whole_warps(is_small ? slab_vectors : ceil_div<int64>(slab_vectors, shape.loads));
    // Its threads take more registers, which must not cost resident slabs.
    if (shape.run > 1) launch.threads = lesser(launch.threads, whole_warps(tuning_.threads / 2));
    divide(launch, ceil_div(all_units, units), units * run, chunk);
    if (shape.length != 0) launch.shared_bytes = tiling.nodes_offset;
    return launch.shared_bytes <= kSharedBytes ? launch : Launch{};
  }

  // The states that one thread holds side by side, before they spill from its registers.
  static constexpr int kRegisterBytes = 128;
  static constexpr int kSmallStateBytes = 16;

  Demand demand_;
  Hardware hardware_;
  Tuning tuning_;
  int slot_bytes_;
  KernelShape compiled_;
};

}  // namespace axfold::detail::gpu
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)
