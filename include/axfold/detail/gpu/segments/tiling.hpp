// How the segments' kernel divides its work, and the scratch memory that takes. Allocates nothing.
//
// Only the GPU knows the offsets, so the host fixes no more than the grid and the lists' sizes.
#pragma once

#include "axfold/detail/gpu/tiler.hpp"

namespace axfold::detail::gpu {

// A segment of more nodes than one warp should fold, in one group of sequences.
struct ListedSegment {
  // Laid end to end in the order of the list, the nodes before its own.
  int64 first_node;
  // segment * groups + group
  int64 item;
};

// One word counts the list's entries and, in so many low bits, their nodes. So one addition gives
// an entry both its place and its first node, and the list is sorted without a scan.
inline constexpr int kTallyBits = 40;

struct Tally {
  uint64 counts = 0;
  // Segments that overlap can have more nodes than those bits count. The list is then junk.
  bool has_overflowed = false;
  uint64 started_blocks = 0;
  uint64 finished_blocks = 0;  // of those that list
};

// A segment has fewer than 2 to this power of nodes.
inline constexpr int kDeepestStack = 40;

// A warp folds one segment of a group of neighbouring sequences, with a team of lanes for each.
AXFOLD_INLINE constexpr KernelShape segment_shape(int warp_size, int group, int vector,
                                                  int element_bytes, int slot_bytes) {
  KernelShape shape{.kind = KernelKind::segments, .warp_size = warp_size};
  const int held = fit(Tiler::kRegisterBytes / greater(element_bytes, slot_bytes / 2), 2, 16);
  shape.team = warp_size / group;
  shape.vector = vector;
  shape.loads = fit(Tiler::kRegisterBytes / greater(vector * element_bytes, slot_bytes), 1, 8);
  if (group > 1) {
    shape.loads = fit(Tiler::kRegisterBytes / slot_bytes, 1, lesser(shape.team, held / 2));
    shape.vector = held / shape.loads;
  }
  shape.batch = greater(held, shape.vector);
  return shape;
}

struct SegmentTiling {
  int64 sequences = 0;
  Divisor groups;
  // The blocks that start first, and list long segments. The others wait for them.
  int64 listing_blocks = 0;
  // The longest segment that a warp folds by itself.
  int64 longest_unlisted = 0;
  // The list's room. Once it is full, those fold long segments too.
  int64 capacity = 0;
  // Even shares of the listed nodes, which the other blocks' warps take in turn.
  int64 tiles = 0;

  // In scratch memory; the first two start at zero.
  Tally* tally = nullptr;
  uint32* counters = nullptr;
  ListedSegment* list = nullptr;
  uint32* states = nullptr;
};

// `segments` + 1 offsets along an axis of `length`, which nobody has checked.
struct OffsetArray {
  const char* data;
  int64 stride;
  int64 segments;
  int64 length;
  bool is_wide;
};

// What the library's kernel takes beside its loader and storer.
struct SegmentsOfArray {
  SegmentTiling tiling;
  OffsetArray offsets;
};

class SegmentLaunch {
 public:
  // There is at least one sequence. Each has at most `segments`, of `positions` in all.
  AXFOLD_INLINE SegmentLaunch(const KernelShape& shape, const Hardware& hardware, int slot_bytes,
                              int64 sequences, int64 segments, int64 positions,
                              int safe_slot_bytes = 0)
      : resident_blocks(resident_blocks_for(slot_bytes)) {
    const int group = shape.warp_size / shape.team;
    const int64 groups = ceil_div<int64>(sequences, group);
    const int block_warps = kMaxBlockThreads / shape.warp_size;
    const int64 resident = int64{hardware.multiprocessors} * resident_blocks;
    const auto in_all_groups = [&](int64 each, int64 most) {
      return each > most / groups ? most : each * groups;
    };
    blocks = tiling.listing_blocks =
        ceil_div<int64>(in_all_groups(segments, resident * block_warps), block_warps);

    tiling.sequences = sequences;
    tiling.groups = Divisor(groups);
    tiling.longest_unlisted = int64{node_of(shape)} * (group == 1 ? 4 : 16);
    // Where each lane has a sequence, twice a warp's share still keeps memory busy, and a warp that
    // is left alone with it runs several times as fast.
    if (shape.team == 1) {
      const int64 share = positions / ceil_div(resident * block_warps, groups);
      tiling.longest_unlisted = greater(tiling.longest_unlisted, 2 * share);
    }
    const int64 long_segments = lesser(segments, positions / (tiling.longest_unlisted + 1));
    tiling.capacity = in_all_groups(long_segments, kMaxListed);
    if (tiling.capacity == 0) return;
    state_bytes_ = 2 * int64{group} * greater(slot_bytes, safe_slot_bytes);
    const int64 max_tiles = lesser((group == 1 ? kWaves : kWaves / 2) * resident * block_warps,
                                   kMaxPieceStateBytes / state_bytes_);
    const int64 tiles = in_all_groups(ceil_div(positions, 2 * int64{node_of(shape)}), max_tiles);
    tiling.tiles = round_up<int64>(greater<int64>(tiles, 1), block_warps);
    blocks += lesser(tiling.tiles / block_warps, resident);
  }

  AXFOLD_INLINE static constexpr int resident_blocks_for(int slot_bytes) {
    return slot_bytes <= 8 ? 4 : 2;
  }

  // Of scratch memory, which is aligned to 16 bytes.
  [[nodiscard]] AXFOLD_INLINE int64 bytes() const {
    return states_offset() + tiling.tiles * state_bytes_;
  }

  // With room to align them.
  [[nodiscard]] AXFOLD_INLINE uint64 workspace_bytes() const {
    return bytes() == 0 ? 0 : static_cast<uint64>(kLoadBytes + bytes());
  }

  // The first of those bytes, which must be zero: the tally, and a counter for each slot.
  [[nodiscard]] AXFOLD_INLINE int64 zero_bytes() const {
    return tiling.capacity == 0 ? 0
                                : kTallyBytes + round_up<int64>(2 * tiling.tiles * 4, kLoadBytes);
  }

  [[nodiscard]] AXFOLD_INLINE SegmentTiling in(char* scratch) const {
    SegmentTiling placed = tiling;
    if (tiling.capacity == 0) return placed;
    placed.tally = reinterpret_cast<Tally*>(scratch);
    placed.counters = reinterpret_cast<uint32*>(scratch + kTallyBytes);
    placed.list = reinterpret_cast<ListedSegment*>(scratch + zero_bytes());
    placed.states = reinterpret_cast<uint32*>(scratch + states_offset());
    return placed;
  }

  SegmentTiling tiling;
  int resident_blocks;
  int64 blocks = 0;
  static constexpr int kSharedBytes = sizeof(int);

 private:
  static constexpr int64 kTallyBytes = sizeof(Tally);
  static constexpr int64 kMaxListed = 1 << 20;
  static constexpr int64 kMaxPieceStateBytes = 16 << 20;
  // Tiles for each warp that the GPU holds at once. A group's tile takes longer to start and merge.
  static constexpr int64 kWaves = 8;

  [[nodiscard]] AXFOLD_INLINE int64 states_offset() const {
    return zero_bytes() + tiling.capacity * int64{sizeof(ListedSegment)};
  }

  // For each tile.
  int64 state_bytes_ = 0;
};

}  // namespace axfold::detail::gpu
