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

// The kernel finds it zero, and leaves it so.
struct Tally {
  uint64 counts = 0;
  // Segments that overlap can have more nodes than those bits count. The list is then junk.
  bool has_overflowed = false;
  uint32 ended_blocks = 0;
  uint64 taken_shares = 0;
  uint64 finished_shares = 0;
};

// So many short segments fill a warp of 32.
inline constexpr int kSmallTeams = 4;

// A crew would fold more nodes no faster than the list's warps do.
inline constexpr int kMaxCrewNodes = 64;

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
  // Of the segments. A block folds the short ones of a share, and lists the long ones.
  int shares = 0;
  // The segments that a warp looks at together.
  int at_a_time = 1;
  // If warps outnumber segments, the power of two of them that each segment has. Else 0.
  int crew = 0;
  // The longest segment that a warp or a crew folds by itself.
  int64 longest_unlisted = 0;
  // The list's room. Once it is full, those fold long segments too.
  int64 capacity = 0;
  // Even parts of the listed nodes, which all warps then take in turn.
  int64 tiles = 0;

  // In scratch memory. There are two counters for each tile.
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
      : resident_threads(resident_threads_for(slot_bytes)) {
    const int group = shape.warp_size / shape.team;
    const int64 groups = ceil_div<int64>(sequences, group);
    const int64 warps = int64{hardware.multiprocessors} * resident_threads / shape.warp_size;
    const int merged_bytes = greater(slot_bytes, safe_slot_bytes);
    const auto in_all_groups = [&](int64 each, int64 most) {
      return each > most / groups ? most : each * groups;
    };
    const int64 items = in_all_groups(segments, 4 * warps * shape.team);
    tiling.sequences = sequences;
    tiling.groups = Divisor(groups);
    if (items == 0) return;
    if (group == 1 && items <= warps && merged_bytes <= kMaxCrewSlotBytes) {
      give_crews(shape, items, warps, merged_bytes);
    } else {
      give_turns(shape, items, warps);
    }
    const int block_warps = threads / shape.warp_size;
    blocks = tiling.shares;

    // Where each lane has a sequence, twice a warp's share still keeps memory busy, and a warp that
    // is left alone with it runs several times as fast.
    if (shape.team == 1) {
      const int64 share = positions / ceil_div(warps, groups);
      tiling.longest_unlisted = greater(tiling.longest_unlisted, 2 * share);
    }
    const int64 long_segments = lesser(segments, positions / (tiling.longest_unlisted + 1));
    tiling.capacity = in_all_groups(long_segments, kMaxListed);
    if (tiling.capacity == 0) return;
    state_bytes_ = 2 * int64{group} * merged_bytes;
    const int64 max_tiles =
        lesser((group == 1 ? kWaves : kWaves / 2) * warps, kMaxPieceStateBytes / state_bytes_);
    const int64 tiles = in_all_groups(ceil_div(positions, 2 * int64{node_of(shape)}), max_tiles);
    tiling.tiles = round_up<int64>(greater<int64>(tiles, 1), 2);
    // Each share also clears a part of the counters.
    tiling.shares = static_cast<int>(greater(blocks, ceil_div(tiling.tiles, kTilesToClear)));
    blocks =
        greater<int64>(tiling.shares, ceil_div<int64>(lesser(tiling.tiles, warps), block_warps));
  }

  // Of a multiprocessor. The kernel is compiled for one block of so many, which caps its registers.
  AXFOLD_INLINE static constexpr int resident_threads_for(int slot_bytes) {
    return slot_bytes <= 8 ? 1024 : 512;
  }

  // Of scratch memory, which is aligned to 16 bytes.
  [[nodiscard]] AXFOLD_INLINE int64 bytes() const {
    return tiling.capacity == 0 ? 0 : states_offset() + tiling.tiles * state_bytes_;
  }

  // With room to align them.
  [[nodiscard]] AXFOLD_INLINE uint64 workspace_bytes() const {
    return bytes() == 0 ? 0 : static_cast<uint64>(kLoadBytes + bytes());
  }

  // The first of those bytes, which are the tally's.
  [[nodiscard]] AXFOLD_INLINE int64 zero_bytes() const {
    return tiling.capacity == 0 ? 0 : kTallyBytes;
  }

  [[nodiscard]] AXFOLD_INLINE SegmentTiling in(char* scratch) const {
    SegmentTiling placed = tiling;
    if (tiling.capacity == 0) return placed;
    placed.tally = reinterpret_cast<Tally*>(scratch);
    placed.counters = reinterpret_cast<uint32*>(scratch + kTallyBytes);
    placed.list = reinterpret_cast<ListedSegment*>(scratch + list_offset());
    placed.states = reinterpret_cast<uint32*>(scratch + states_offset());
    return placed;
  }

  SegmentTiling tiling;
  int resident_threads;
  int64 blocks = 0;
  int threads = kMaxBlockThreads;
  // The number of a block's share, and then its crews' states.
  int shared_bytes = sizeof(int);

 private:
  static constexpr int64 kTallyBytes = sizeof(Tally);
  static constexpr int64 kMaxListed = 1 << 20;
  static constexpr int64 kMaxPieceStateBytes = 16 << 20;
  // So a block's crews need at most 32 KiB for their states.
  static constexpr int kMaxCrewSlotBytes = 64;
  static constexpr int kNodesForEachWarp = 16;
  // For each share, at most.
  static constexpr int64 kTilesToClear = 2048;
  // Tiles for each warp that the GPU holds at once. A group's tile takes longer to start and merge.
  static constexpr int64 kWaves = 8;

  // One block fills a multiprocessor, so that a crew can too.
  AXFOLD_INLINE void give_crews(const KernelShape& shape, int64 items, int64 warps,
                                int slot_bytes) {
    threads = resident_threads;
    const int block_warps = threads / shape.warp_size;
    tiling.shares = static_cast<int>(lesser(items, warps / block_warps));
    tiling.at_a_time = kSmallTeams;
    tiling.crew = fit(warps / items, 1, block_warps);
    const int nodes = lesser(tiling.crew * kNodesForEachWarp, kMaxCrewNodes);
    tiling.longest_unlisted = int64{node_of(shape)} * nodes;
    shared_bytes += block_warps / tiling.crew * nodes * slot_bytes;
  }

  // Four turns or more even out the warps' work, unless they would leave small teams idle.
  AXFOLD_INLINE void give_turns(const KernelShape& shape, int64 items, int64 warps) {
    const int64 each = ceil_div(items, warps);
    const auto fewest = static_cast<int>(even_part(each, lesser(kSmallTeams, shape.team)));
    tiling.shares =
        static_cast<int>(ceil_div<int64>(lesser(items, warps), threads / shape.warp_size));
    tiling.at_a_time = greater(fit(items / (4 * warps), 1, shape.team), fewest);
    tiling.longest_unlisted =
        int64{node_of(shape)} * (shape.team == shape.warp_size ? 4 : kNodesForEachWarp);
  }

  [[nodiscard]] AXFOLD_INLINE int64 list_offset() const { return kTallyBytes + 8 * tiling.tiles; }
  [[nodiscard]] AXFOLD_INLINE int64 states_offset() const {
    return list_offset() + tiling.capacity * int64{sizeof(ListedSegment)};
  }

  // For each tile.
  int64 state_bytes_ = 0;
};

}  // namespace axfold::detail::gpu
