// Which kernel serves a reduction, and with what tiling. Allocates nothing.
//
//   empty       no positions
//   transposed  the nearest neighbour in memory is along an outer reduced axis
//   slab        a dense array of short rows, narrow columns or short runs
//   columns     neighbouring sequences are nearer in memory than neighbouring positions
//   rows        the rest, whatever its strides
#pragma once

#include "axfold/detail/gpu/choose_slab.hpp"
#include "axfold/detail/gpu/tiler.hpp"

// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result): a block's counts are small
namespace axfold::detail::gpu {

class Chooser : Tiler {
 public:
  AXFOLD_INLINE Chooser(const ProblemTraits& given, const Hardware& card, const Tuning& numbers)
      : Tiler{given, card, numbers} {}

  [[nodiscard]] AXFOLD_INLINE Launch choose() const {
    if (traits.length == 0) return empty();
    for (int depth = tuning.transposed.depth; traits.line != 0 && depth <= 4; ++depth) {
      const Launch launch = transposed(depth);
      if (scratch_is_small(launch) && launch.node_shared_bytes <= kSharedBytes) return launch;
    }
    if (SlabChooser::suits(*this)) {
      const Launch launch = SlabChooser(*this).choose();
      if (launch.blocks != 0 && scratch_is_small(launch)) return launch;
    }
    return rows_or_columns();
  }

  // The tiling for a kernel that is already compiled: rows or columns, of no compiled length. Its
  // vector must fit in the length or the run, and a team narrower than a warp cover the length.
  [[nodiscard]] AXFOLD_INLINE Launch choose_for(const KernelShape& shape) const {
    if (traits.length == 0) return empty();
    Chooser fixed = *this;
    fixed.compiled_ = shape;
    fixed.traits.prefers_columns = shape.kind == KernelKind::columns;
    return fixed.rows_or_columns();
  }

 private:
  // Every length of a shorter tail has code of its own.
  static constexpr int kLongestVector = 32;

  // Elements for one load, of `available` neighbours.
  [[nodiscard]] AXFOLD_INLINE int load_of(int64 available) const {
    return fit(kLoadBytes / traits.step_bytes, 1, available);
  }

  [[nodiscard]] AXFOLD_INLINE bool scratch_is_small(const Launch& launch) const {
    const int64 allowed = traits.outputs * traits.length / 25 * traits.input_bytes + (512 << 10);
    return launch.scratch_state_bytes + launch.scratch_node_bytes + 4 * launch.counters <= allowed;
  }

  // Splits grow until their states are a small part of the input.
  [[nodiscard]] AXFOLD_INLINE Launch rows_or_columns() const {
    for (int64 least_split = 1;; least_split *= 2) {
      const Launch launch = traits.prefers_columns ? columns(least_split) : rows(least_split);
      if (scratch_is_small(launch) || launch.tiling.split < least_split) return launch;
    }
  }

  [[nodiscard]] AXFOLD_INLINE Launch empty() const {
    Launch launch = start(KernelKind::empty, 1, 0);
    launch.threads = whole_warps(traits.outputs);
    launch.blocks = ceil_div<int64>(traits.outputs, launch.threads);
    return launch;
  }

  [[nodiscard]] AXFOLD_INLINE Launch rows(int64 least_split) const {
    const RowTuning& tuned = tuning.rows;
    Launch launch = start(KernelKind::rows, tuned.resident, tuned.persistent);
    KernelShape& shape = launch.shape;
    shape.vector = load_of(traits.length);
    // A short sequence is one node, about as many lanes wide as it is loads deep.
    const int64 vectors = power_of_two_ceil(ceil_div<int64>(traits.length, shape.vector));
    const int max_loads = fit(kRegisterBytes / slot_bytes(), 1, tuned.loads);
    while (shape.loads < max_loads && 4 * shape.loads * shape.loads <= vectors) shape.loads *= 2;
    shape.team = fit(vectors / shape.loads, 1, hardware.warp_size);
    if (shape.team == hardware.warp_size) {
      const int adjacent = fit(tuned.adjacent, 1,
                               lesser<int64>(kLongestVector / shape.vector, vectors / shape.team));
      shape.vector *= adjacent;
      shape.loads =
          fit(lesser<int64>(tuned.loads, vectors / shape.team) / adjacent, 1, shape.loads);
    }
    if (compiled_.kind == shape.kind) shape = compiled_;

    launch.tiling.node = node_of(shape);

    const int64 row_nodes = ceil_div<int64>(traits.length, launch.tiling.node);
    const int teams = tuning.threads / shape.team;
    const int rounds = fit(traits.outputs * row_nodes / (teams * blocks_wanted()), 1, tuned.nodes);
    const int64 block_nodes = fit(greater<int64>(teams * rounds, least_split / launch.tiling.node),
                                  1, kSharedBytes / (2 * slot_bytes()));
    // A sequence a little over a block's share is not worth a merge.
    const int64 split_nodes = row_nodes < 2 * block_nodes ? row_nodes : block_nodes;
    const int64 group = greater<int64>(1, lesser(block_nodes / split_nodes, traits.outputs));
    launch.tiling.split_nodes = Divisor(split_nodes);
    launch.threads = whole_warps(group * split_nodes * shape.team);
    divide(launch, ceil_div(traits.outputs, group), group, split_nodes * launch.tiling.node);
    return launch;
  }

  [[nodiscard]] AXFOLD_INLINE Launch columns(int64 least_split) const {
    const ColumnTuning& tuned = tuning.columns;
    // A short sequence needs no stack, which leaves registers for a wider vector and more blocks.
    const int length = compiled_length();
    const bool is_tiny = length != 0 && length <= kLongestCompiledLength / 2;
    Launch launch =
        start(KernelKind::columns, tuned.resident * (is_tiny ? 2 : 1), tuned.persistent);
    KernelShape& shape = launch.shape;
    Tiling& tiling = launch.tiling;
    shape.length = length;
    const int state_room = length == 0 ? tuned.state_bytes : kRegisterBytes;
    shape.vector = fit(state_room / slot_bytes(), 1, load_of(traits.run));
    if (length == 0) {
      // Narrow loads come in greater numbers, to keep as many bytes in flight.
      const int most = traits.has_one_input ? 4 : (traits.has_small_states() ? 2 : 1);
      shape.loads = tuned.loads * fit(kLoadBytes / (shape.vector * traits.step_bytes), 1, most);
      shape.depth = lesser(greater(tuned.stack_bytes / (shape.vector * slot_bytes()), 2), 4);
    }
    if (compiled_.kind == shape.kind) shape = compiled_;
    tiling.run = Divisor(traits.run);
    tiling.run_vectors = Divisor(ceil_div<int64>(traits.run, shape.vector));

    const int64 vectors = traits.outputs / traits.run * tiling.run_vectors.value();
    const int slot = shape.length == 0 ? merged_slot_bytes() : slot_bytes();
    const int threads = fit(kSharedBytes / (2 * shape.vector * slot) * 2, 2, tuning.threads);
    const int longest_node = shape.loads << shape.depth;
    // Slightly more vectors than the usual width go in one block, not in a full and an idle one.
    const int64 least_width = vectors < 2 * tuned.width ? vectors : tuned.width;
    int64 deepest = fit(threads / least_width, 1, threads);
    int64 depth = 1;
    tiling.node = kLongestCompiledLength;
    if (shape.length == 0) {
      const int64 even_share = vectors * traits.length / (threads * blocks_wanted());
      tiling.node = fit(greater(lesser<int64>(even_share, tuned.node), least_split / deepest),
                        shape.loads, longest_node);
      deepest = fit(greater<int64>(deepest, least_split / tiling.node), 2, threads);
      depth = lesser(deepest, ceil_div<int64>(traits.length, tiling.node));
    }
    const int64 width = lesser<int64>(vectors, threads / power_of_two_ceil(depth));
    tiling.width = Divisor(width);
    launch.threads = whole_warps(width * depth);
    divide(launch, ceil_div(vectors, width), width * shape.vector, depth * tiling.node);
    return launch;
  }

  [[nodiscard]] AXFOLD_INLINE Launch transposed(int depth) const {
    const TransposedTuning& tuned = tuning.transposed;
    Launch launch = start(KernelKind::transposed, tuned.resident, 0);
    Tiling& tiling = launch.tiling;
    launch.threads = whole_warps(fit(kSharedBytes / (2 * slot_bytes()), 1, tuning.threads));
    const int64 lines = traits.length / traits.line;
    if (traits.has_one_input && traits.has_small_states() && lines <= tuned.few_lines) {
      deal_nodes_to_warps(launch);
    } else {
      deal_pieces_to_threads(launch, depth);
    }
    tiling.line = traits.line;
    tiling.lines = Divisor(lines);
    tiling.pieces = Divisor(ceil_div(traits.line, tiling.piece));
    tiling.sequence_nodes = round_up<int64>(ceil_div<int64>(traits.length, tiling.node), 4);
    launch.node_blocks = ceil_div<int64>(
        traits.outputs * lines * tiling.pieces.value() * launch.shape.team, launch.threads);
    launch.scratch_node_bytes = traits.outputs * tiling.sequence_nodes * slot_bytes();
    divide(launch, traits.outputs, 1,
           fit(tuning.merge_bytes / slot_bytes(), 4, 8192) * int64{tiling.node});
    return launch;
  }

  AXFOLD_INLINE void deal_nodes_to_warps(Launch& launch) const {
    launch.shape.vector = fit(8 / traits.input_bytes, 2, 4);
    launch.shape.loads = tuning.rows.loads;
    launch.shape.team = hardware.warp_size;
    launch.tiling.piece = launch.tiling.node = node_of(launch.shape);
  }

  AXFOLD_INLINE void deal_pieces_to_threads(Launch& launch, int depth) const {
    const TransposedTuning& tuned = tuning.transposed;
    Tiling& tiling = launch.tiling;
    launch.shape.vector = traits.has_small_states() ? tuned.loads : (slot_bytes() <= 24 ? 16 : 8);
    launch.shape.depth = depth + (launch.shape.vector < kLineLoads ? 1 : 0);
    tiling.node = node_of(launch.shape);

    // A thread reads up to a node past its piece, so pieces are long. Their number fills whole
    // waves of threads.
    const int64 line_nodes = ceil_div<int64>(traits.line, tiling.node);
    const int64 max_nodes =
        greater(lesser(tuned.nodes, kSharedBytes / (launch.threads * slot_bytes())), 1);
    const int64 wave = int64{hardware.multiprocessors} * launch.resident_blocks * kMaxBlockThreads;
    const int64 all_lines = traits.outputs * (traits.length / traits.line);
    const int64 waves = ceil_div(all_lines * ceil_div(line_nodes, max_nodes), wave);
    tiling.piece = ceil_div(line_nodes, waves * wave / all_lines) * tiling.node;
    launch.node_shared_bytes =
        static_cast<int>(tiling.piece / tiling.node) * launch.threads * slot_bytes();
  }

  KernelShape compiled_;
};

}  // namespace axfold::detail::gpu
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)
