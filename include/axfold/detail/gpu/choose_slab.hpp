// Whether the slab kernel serves a reduction, and how the array is cut into slabs.
#pragma once

#include "axfold/detail/gpu/slab_layout.hpp"

// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result): a block's counts are small
namespace axfold::detail::gpu {

class SlabChooser : Tiler {
 public:
  AXFOLD_INLINE static bool suits(const Tiler& tiler) {
    const ProblemTraits& traits = tiler.traits;
    const SlabTuning& limits = tiler.tuning.slab;
    const auto [columns, run, gap] = traits.dense;
    if (columns == 0) return false;
    if (run > 1) return run <= kLongestRun && run * traits.input_bytes <= limits.run_bytes;
    // Several inputs pass through registers, so a slab gains only where lines are very short.
    if (columns == 1) {
      const int64 bytes = traits.length * traits.input_bytes;
      if (!traits.has_one_input) return bytes <= limits.row_bytes / 4;
      // The rows kernel idles no lane on a power of two. That gains 3 to 10%, which repays
      // compiling it only for a large array.
      if (bytes == power_of_two_floor(bytes) && bytes >= (tiler.slot_bytes() <= 8 ? 64 : 256) &&
          traits.outputs * traits.length >= 1 << 24)
        return false;
      return bytes <= limits.row_bytes || (bytes <= limits.ragged_row_bytes && bytes % 4096 != 0);
    }
    const int64 line_bytes = columns * traits.input_bytes;
    if (!traits.has_one_input) return line_bytes < lesser(limits.line_bytes, 64);
    // The columns kernel passes each state through shared memory, which shows where they are large.
    const bool has_bulky_states = tiler.slot_bytes() >= 4 * traits.input_bytes;
    return line_bytes < limits.line_bytes ||
           (has_bulky_states && traits.has_small_states() && traits.length <= limits.bulky_length);
  }

  AXFOLD_INLINE explicit SlabChooser(const Tiler& tiler)
      : Tiler(tiler),
        vector_(fit(kLoadBytes / traits.input_bytes, 1, kLoadBytes)),
        batch_(fit(512 / slot_bytes(), 8, is_small() ? 8 : kLongestBatch)) {}

  // Has no blocks if no slab fits in shared memory beside its nodes.
  [[nodiscard]] AXFOLD_INLINE Launch choose() const {
    const int64 even_share = traits.outputs * traits.length / blocks_wanted();
    int64 room = lesser<int64>(tuning.slab.bytes / traits.element_bytes,
                               greater<int64>(even_share, 2 * tuning.threads * vector_));
    room = room * traits.dense.columns / (traits.dense.columns + traits.dense.gap);
    for (; room >= kLongestBatch; room = room * 3 / 4) {
      if (const Launch launch = launch_for(cut_of(room)); launch.blocks != 0) return launch;
    }
    return {};
  }

 private:
  static constexpr int kLongestBatch = 32;
  // Slabs for each multiprocessor, before a split has more than one.
  static constexpr int kSlabsToFill = 8;

  [[nodiscard]] AXFOLD_INLINE int64 window_width(int64 room) const {
    const auto [columns, run, gap] = traits.dense;
    const int64 window = tuning.slab.window_bytes / traits.input_bytes;
    if (columns * run <= 2 * window && columns * kLongestBatch <= room) return columns;
    // A window is wider where that lets it hold whole sequences, and narrower too, within reason.
    const int64 whole = room / traits.length;
    const int64 usual = lesser(window / run, room / kLongestBatch);
    const int64 most = greater<int64>(2 * whole >= usual && whole > 0 ? whole : usual, 1);
    // Windows that end on whole sectors of memory share none.
    const int64 sector = run == 1 && most >= 4 * vector_ ? 2 * vector_ : 1;
    return lesser(round_up(even_part(columns, most / sector * sector), sector), columns);
  }

  // For a slab of at most `room` elements.
  [[nodiscard]] AXFOLD_INLINE SlabCut cut_of(int64 room) const {
    const SlabTuning& tuned = tuning.slab;
    const int64 columns = traits.dense.columns;
    const int64 length = traits.length;
    SlabCut cut{traits.dense, length, 1, columns, length, length, batch_ << kSlabDepth};
    if (columns * length <= room) {
      // A round number of units makes blocks read and write whole lines of the cache.
      const int64 most = room / (columns * length);
      cut.units = lesser(most - most % fit(most / 8, 1, 64), traits.outputs / columns);
    } else {
      cut.width = window_width(room);
    }

    // With outputs enough for the threads, each folds a whole sequence and nothing is left to join.
    const int64 max_positions = lesser(length, room / cut.outputs());
    const bool has_enough = 2 * cut.outputs() >= tuned.nodes || compiled_length() != 0;
    if (max_positions < length || length > cut.node || !has_enough) {
      const int64 even_node = cut.outputs() * max_positions / tuned.nodes;
      cut.node = fit(lesser(even_node * 3 / 2, max_positions), batch_, cut.node);
    }
    if (max_positions == length) return cut;

    // A split of several slabs spreads the cost of a merge, while there are blocks enough.
    const int64 slabs = traits.outputs * length / (room * blocks_wanted() * kSlabsToFill);
    const int64 slab_nodes = max_positions / cut.node;
    const int64 wanted = slab_nodes * lesser<int64>(greater<int64>(slabs / 2, 1), tuned.rounds);
    const int64 max_nodes = greater(slab_nodes, tuned.node_bytes / (cut.outputs() * slot_bytes()));
    const int64 all_nodes = ceil_div<int64>(length, cut.node);
    const int64 nodes = all_nodes <= lesser(2 * wanted, max_nodes)
                            ? all_nodes
                            : power_of_two_floor(lesser(wanted * 4 / 3, max_nodes));
    cut.split = nodes * cut.node;
    cut.positions = even_part(nodes, slab_nodes) * cut.node;
    return cut;
  }

  [[nodiscard]] AXFOLD_INLINE KernelShape shape_of(const SlabCut& cut, KernelShape shape) const {
    const auto [columns, run, gap] = traits.dense;
    const auto alignment_of = [&](int64 step) { return fit(step & -step, 1, vector_); };
    shape.vector = vector_;
    shape.loads = tuning.slab.loads;
    shape.batch = batch_;
    shape.length = compiled_length();
    shape.alignment = 1;
    shape.interleaving = run > 1       ? Interleaving::runs
                         : columns > 1 ? Interleaving::columns
                                       : Interleaving::rows;
    if (run > 1) {
      shape.alignment = alignment_of(run);
    } else if (columns == 1) {
      // Rows of no compiled length share two kernels, and small inputs one.
      if (shape.length != 0 || (cut.length % vector_ == 0 && !is_small()))
        shape.alignment = alignment_of(cut.length);
    } else if (traits.element_bytes == 1 && columns <= 4 && gap == 0 && cut.outputs() == columns &&
               traits.has_small_states() && cut.length > cut.node) {
      shape.interleaving = Interleaving::pixels;
      shape.channels = static_cast<int>(columns);
      if (traits.outputs == columns || cut.length * columns % vector_ == 0)
        shape.alignment = vector_;
    }
    return shape;
  }

  [[nodiscard]] AXFOLD_INLINE Launch launch_for(const SlabCut& cut) const {
    Launch launch = start(KernelKind::slab, tuning.slab.resident, tuning.slab.persistent);
    launch.shape = shape_of(cut, launch.shape);
    const SlabLayout layout = is_small() ? SlabLayout(cut, launch.shape, 0, 0)
                                         : SlabLayout::of(cut, launch.shape, traits.element_bytes);
    launch.shape.has_outer_stripes = layout.has_outer_stripes();

    const int64 nodes = cut.length <= cut.node ? 0 : ceil_div<int64>(cut.split, cut.node);
    const auto offset = round_up<int64>(nodes * cut.outputs() * slot_bytes(), kLoadBytes);
    // The slab starts anywhere in its first vector, and reads go up to a word past its last.
    const int64 vectors = ceil_div<int64>(layout.elements(), vector_) + 2;
    const int64 bytes = offset + vectors * vector_ * traits.element_bytes;
    if (bytes > kSharedBytes || layout.reach() > kFarthestElement) return {};

    const auto [columns, run, gap] = traits.dense;
    SlabTiling& tiling = launch.tiling.slab;
    launch.tiling.node = cut.node;
    tiling.columns = columns;
    tiling.line = cut.line();
    tiling.unit = traits.length / run * tiling.line;
    tiling.elements = traits.outputs / columns * tiling.unit - gap;
    tiling.run = Divisor(run);
    tiling.run_reciprocal = static_cast<int>(ceil_div(int64{1} << kReciprocalBits, run));
    tiling.units = static_cast<int>(cut.units);
    tiling.width = Divisor(cut.width);
    tiling.windows = Divisor(ceil_div(columns, cut.width));
    tiling.positions = static_cast<int>(cut.positions);
    tiling.offset = static_cast<int>(offset);
    layout.describe(tiling);

    const int64 stacks = ceil_div(traits.outputs / columns, cut.units);
    const int64 items = cut.outputs() / greater(launch.shape.channels, 1) *
                        ceil_div<int64>(cut.positions, cut.node);
    // Where slabs abound, few threads leave registers for more of them. Else many copy sooner.
    const bool are_few = traits.outputs * traits.length * traits.element_bytes <
                         blocks_wanted() * tuning.slab.bytes * 2;
    launch.threads =
        whole_warps(are_few ? greater(items, vectors / 2)
                            : greater(even_part(items, tuning.slab.threads), vectors / 20));
    divide(launch, stacks * tiling.windows.value(), cut.outputs(), cut.split);
    // A merge or a refold comes after the last slab, and takes its place.
    const int merge_bytes = nodes > 0 ? launch.shared_bytes : 0;
    launch.shared_bytes = greater(static_cast<int>(bytes), merge_bytes);
    return launch.shared_bytes <= kSharedBytes ? launch : Launch{};
  }

  int vector_;
  int batch_;
};

}  // namespace axfold::detail::gpu
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)
