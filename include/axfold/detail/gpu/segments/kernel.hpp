// Sequences cut into segments of any lengths. A segment's length decides how many lanes fold it:
//
//   up to a batch       one thread
//   up to a small node  a quarter of a warp, or less
//   up to a few nodes   a warp, or where segments are few a crew of warps
//   longer              it is listed, and in the end all warps share such segments evenly
#pragma once

#include "axfold/detail/gpu/segments/fold.hpp"
#include "axfold/detail/gpu/segments/listed.hpp"

namespace axfold::detail::gpu {

// Whatever the offsets are, a segment lies within the axis.
template <class Index>
struct ClampedOffsets : OffsetArray {
  [[nodiscard]] AXFOLD_DEVICE int64 count() const { return segments; }

  [[nodiscard]] AXFOLD_DEVICE Segment<Index> at(int64 segment) const {
    const char* const first = data + segment * stride;
    const auto read = [&]<class T>(T /*type*/) -> Segment<Index> {
      const auto clamped = [&](const char* address) {
        return static_cast<Index>(
            lesser<int64>(greater<T>(load_input<T, sizeof(T)>(address), 0), length));
      };
      const Index begin = clamped(first);
      return {begin, greater<Index>(clamped(first + stride) - begin, 0)};
    };
    return is_wide ? read(int64{}) : read(int32{});
  }
};

// Of a team that is narrower than the warp.
template <KernelShape kShape>
inline constexpr KernelShape kSmallShape{
    .warp_size = kShape.warp_size, .vector = kShape.vector, .loads = kShape.loads, .team = 8};

template <class Job, class Index>
AXFOLD_DEVICE bool is_for_a_crew(const Job& job, Index length) {
  return job.tiling.crew != 0 && length > node_of(kSmallShape<Job::kShape>) &&
         length <= job.tiling.longest_unlisted;
}

// Teams of a few lanes each take one of the warp's segments that are `wanted`, until none is left.
template <KernelShape kSmall, class Job, class Index>
AXFOLD_DEVICE void fold_by_small_teams(const Job& job, int64 first_segment, int64 group,
                                       const Segment<Index>& own, uint64 wanted) {
  constexpr int kTeams = kSmall.warp_size / kSmall.team;
  const int place = job.lane() % kSmall.team;
  AXFOLD_KEEP_LOOP
  while (wanted != 0) {
    // A team that is left over repeats the first's.
    int owner = lowest_bit(wanted);
    bool is_idle = true;
    AXFOLD_UNROLL
    for (int team = 0; team < kTeams; ++team) {
      if (team == job.lane() / kSmall.team && wanted != 0) {
        owner = lowest_bit(wanted);
        is_idle = false;
      }
      wanted &= wanted - 1;
    }
    const Index begin = gpu::exchange(own.begin, owner ^ job.lane());
    const int length = gpu::exchange(static_cast<int>(own.length), owner ^ job.lane());
    const auto state =
        fold_row_node<kSmall, true>(job, job.open(group, begin), begin, length, place);
    if (place == 0 && !is_idle) {
      job.finish(first_segment + owner, group, {begin, length}, state);
    }
  }
}

// Lists the segments of the lanes that have `nodes`. True in those for which there was room.
template <class Job>
AXFOLD_DEVICE bool list_segments(const Job& job, int64 item, uint64 nodes) {
  constexpr int kLast = Job::kShape.warp_size - 1;
  const SegmentTiling& tiling = job.tiling;
  const uint64 own = nodes == 0 ? 0 : uint64{1} << kTallyBits | nodes;
  const uint64 through = sum_through_lane<kLast + 1>(own, job.lane());
  uint64 before = 0;
  if (job.lane() == kLast) {
    // Adding to a full list for ever would overflow its count.
    before = load_latest(&tiling.tally->counts);
    if (static_cast<int64>(before >> kTallyBits) < tiling.capacity)
      before = add_at_once(&tiling.tally->counts, through);
  }
  before = gpu::exchange(before, kLast ^ job.lane()) + through - own;
  const auto entry = static_cast<int64>(before >> kTallyBits);
  const uint64 first_node = before % (uint64{1} << kTallyBits);
  if ((first_node + nodes) >> kTallyBits != 0) tiling.tally->has_overflowed = true;
  if (nodes == 0 || entry >= tiling.capacity) return false;
  tiling.list[entry] = {static_cast<int64>(first_node), item};
  return true;
}

// The warp has a segment in each place of its teams; a length of -1 stands for none.
template <class Job, class Index>
AXFOLD_DEVICE void fold_or_list(const Job& job, int64 first_segment, int64 group,
                                const Segment<Index>& own, bool may_list) {
  constexpr KernelShape kShape = Job::kShape;
  const int64 segment = first_segment + job.place_in_team();
  if (own.length == 0) {
    job.put_empty(segment, group);
  } else if (own.length > 0 && own.length <= kShape.batch) {
    const auto state = fold_short_segment(job, job.open(group, own.begin), own.begin,
                                          static_cast<int>(own.length));
    job.finish(segment, group, own, state);
  }

  bool is_left = own.length > kShape.batch && job.lane() < Job::kTeam;
  if (Job::vote(is_left) == 0) return;
  if constexpr (Job::kGroup == 1) {
    constexpr KernelShape kSmall = kSmallShape<kShape>;
    const bool is_small = is_left && own.length <= node_of(kSmall);
    fold_by_small_teams<kSmall>(job, first_segment, group, own, Job::vote(is_small));
    is_left = is_left && !is_small && !is_for_a_crew(job, own.length);
  }
  if (const bool is_long = may_list && is_left && own.length > job.tiling.longest_unlisted;
      Job::vote(is_long) != 0) {
    const auto nodes = static_cast<uint64>(is_long ? ceil_div<int64>(own.length, Job::kNode) : 0);
    if (list_segments(job, segment * job.tiling.groups.value() + group, nodes)) is_left = false;
  }
  AXFOLD_KEEP_LOOP
  for (uint64 left = Job::vote(is_left); left != 0; left &= left - 1) {
    const int owner = lowest_bit(left);
    const Segment<Index> taken = gpu::exchange(own, owner ^ job.lane());
    const auto state =
        fold_long_range_safely(job, group, job.open(group, taken.begin), taken.begin, taken.length);
    if (job.place_in_team() == 0)
      job.range_safe().finish(first_segment + owner, group, taken, state);
  }
}

// Each warp goes on to further segments, since the host may not know their number.
template <class Job>
AXFOLD_DEVICE void fold_unlisted(const Job& job, int64 warp, int64 warps, bool may_list) {
  using Index = typename Job::Index;
  const Divisor& groups = job.tiling.groups;
  const int64 segments = job.cuts.count();
  const int at_a_time = job.tiling.at_a_time;

  const auto segment_for = [&](int64 turn) -> Segment<Index> {
    const int64 segment = groups.divide(turn).quotient * at_a_time + job.place_in_team();
    if (job.place_in_team() >= at_a_time || segment >= segments) return {0, -1};
    return job.cuts.at(segment);
  };
  Segment<Index> next = segment_for(warp);
  AXFOLD_KEEP_LOOP
  for (int64 turn = warp;; turn += warps) {
    const auto [batch, group] = groups.divide(turn);
    if (batch * at_a_time >= segments) break;
    const Segment<Index> own = next;
    next = segment_for(turn + warps);
    fold_or_list(job, batch * at_a_time, group, own, may_list);
  }
}

// A crew's warps take turns at the nodes of its segment, and the first then folds their states.
// The whole block calls it.
template <class Job>
AXFOLD_DEVICE void fold_by_crews(const Job& job, int share, int warp) {
  using Index = typename Job::Index;
  constexpr int kNode = Job::kNode;
  const SegmentTiling& tiling = job.tiling;
  const auto safe = job.range_safe();
  using State = typename decltype(safe)::State;
  const int crew = warp >> lowest_bit(static_cast<uint32>(tiling.crew));
  const int member = warp & (tiling.crew - 1);
  const auto [segment, group] = tiling.groups.divide(crew * tiling.shares + share);
  const auto whole = segment < job.cuts.count() ? job.cuts.at(segment) : Segment<Index>{};
  const int length = is_for_a_crew(job, whole.length) ? static_cast<int>(whole.length) : 0;
  const int nodes = ceil_div(length, kNode);
  auto* const slots = shared_memory<SlotWords<State>>(sizeof(int)) +
                      crew * (static_cast<int>(tiling.longest_unlisted) / kNode);

  AXFOLD_KEEP_LOOP
  for (int node = member; node < nodes; node += tiling.crew) {
    const State state =
        fold_long_range_safely(job, group, job.open(group, whole.begin), whole.begin + node * kNode,
                               Index{lesser(length - node * kNode, kNode)});
    if (job.lane() == 0) slots[node] = detail::bit_cast<SlotWords<State>>(Slot<State>{state});
  }
  sync_block();
  if (nodes == 0 || member != 0) return;
  const State state = fold_slots<kMaxCrewNodes / Job::kTeam>(
      safe, [&](int node) { return slots[node]; }, nodes, kNode, length);
  if (job.lane() == 0) safe.finish(segment, group, whole, state);
}

// The whole block calls it.
template <class Job>
AXFOLD_DEVICE void fold_share(const Job& job, int share, bool may_list) {
  const SegmentTiling& tiling = job.tiling;
  const int warps = block_threads() / Job::kShape.warp_size;
  const int warp = thread_index() / Job::kShape.warp_size;
  int number = share * warps + warp;
  if constexpr (Job::kGroup == 1) {
    if (tiling.crew != 0) {
      fold_by_crews(job, share, warp);
      // The short segments go to every block's last warps, since its first have crews to lead.
      number = (warps - 1 - warp) * tiling.shares + share;
    }
  }
  fold_unlisted(job, number, tiling.shares * warps, may_list);
}

// Where segments are few, each block looks at all of them, which is quicker than asking the others.
template <class Job>
AXFOLD_DEVICE bool may_need_list(const Job& job) {
  constexpr int kLoads = 4;
  if (job.tiling.capacity == 0) return false;
  if (job.tiling.crew == 0) return true;
  const auto segments = static_cast<int>(job.cuts.count());
  bool is_any_long = false;
  AXFOLD_KEEP_LOOP
  for (int first = thread_index(); first < segments; first += kLoads * block_threads()) {
    AXFOLD_UNROLL
    for (int i = 0; i < kLoads; ++i) {
      const int segment = lesser(first + i * block_threads(), segments - 1);
      is_any_long |= job.cuts.at(segment).length > job.tiling.longest_unlisted;
    }
  }
  return any_in_block(is_any_long);
}

AXFOLD_DEVICE void clear_counters(const SegmentTiling& tiling, int share) {
  AXFOLD_KEEP_LOOP
  for (int i = share * block_threads() + thread_index(); i < tiling.tiles / 2;
       i += tiling.shares * block_threads()) {
    store<16>(tiling.counters + 4 * i, Word<16>{});
  }
}

// The last entry that starts at or before a node. Each round, every lane tries one.
template <class Job>
AXFOLD_DEVICE int entry_with(const Job& job, int entries, int64 node) {
  constexpr int kLanes = Job::kShape.warp_size;
  int first = 0;
  AXFOLD_KEEP_LOOP
  while (entries > 1) {
    const int step = ceil_div(entries, kLanes);
    const int tried = job.lane() * step;
    const bool is_before = tried < entries && job.tiling.list[first + tried].first_node <= node;
    const int passed = greater(count_bits(Job::vote(is_before)) - 1, 0) * step;
    first += passed;
    entries = lesser(step, entries - passed);
  }
  return first;
}

// The listed nodes are cut into tiles, and each segment into pieces of a tile's
// size. A warp folds the pieces that start in its tile. False if the nodes end before it.
template <class Job>
AXFOLD_DEVICE bool fold_listed(const Job& job, int64 tile) {
  using Index = typename Job::Index;
  const SegmentTiling& tiling = job.tiling;
  const uint64 tally = tiling.tally->counts;
  const auto all_nodes = static_cast<int64>(tally % (uint64{1} << kTallyBits));
  const auto entries =
      static_cast<int>(lesser(static_cast<int64>(tally >> kTallyBits), tiling.capacity));
  int bits = 0;
  while (tiling.tiles << bits < all_nodes) ++bits;
  const int64 tile_start = tile << bits;
  if (tile_start >= all_nodes) return false;
  const int64 span = int64{Job::kNode} << bits;

  AXFOLD_KEEP_LOOP
  for (int entry = entry_with(job, entries, tile_start); entry < entries; ++entry) {
    const auto [first_node, item] = tiling.list[entry];
    if (first_node >> bits > tile) break;
    const auto [segment, group] = tiling.groups.divide(item);
    const Segment<Index> whole = job.cuts.at(segment);
    const auto nodes = ceil_div<int64>(whole.length, Job::kNode);
    const int64 piece = tile - (first_node >> bits);
    // Another stream may have rewritten the offsets since they were listed.
    if (whole.length <= tiling.longest_unlisted || first_node + nodes > all_nodes) continue;
    if (piece << bits >= nodes) continue;

    const auto done = static_cast<Index>(piece * span);
    auto state =
        fold_long_range_safely(job, group, job.open(group, whole.begin), whole.begin + done,
                               static_cast<Index>(lesser<int64>(whole.length - done, span)));
    // Twice as many slots as tiles leave room for each segment's short last piece.
    const Pieces pieces{2 * (first_node >> bits), static_cast<int>((nodes - 1) >> bits) + 1, span,
                        whole.length};
    const auto safe = job.range_safe();
    if (merge_pieces(safe, pieces, static_cast<int>(piece), state) && job.place_in_team() == 0) {
      safe.finish(segment, group, whole, state);
    }
  }
  return true;
}

template <KernelShape kShape, class Index, class Cuts, class Loader, class Reducer, class Storer>
AXFOLD_DEVICE void reduce_segments(const SegmentTiling& tiling, const Cuts& cuts,
                                   const Loader& loader, const Reducer& reducer,
                                   const Storer& storer) {
  const SegmentJob<kShape, Index, Cuts, Loader, Reducer, Storer> job{tiling, cuts, loader, reducer,
                                                                     storer};
  Tally* const tally = tiling.tally;
  const bool has_list = may_need_list(job);

  // To list, blocks take shares until none is left. So they wait only for blocks that have started.
  AXFOLD_KEEP_LOOP
  for (bool is_listing = has_list;;) {
    int share = block_index();
    if (is_listing) {
      const int next = number_in_starting_order(&tally->taken_shares, *shared_memory<int>(0));
      is_listing = next < tiling.shares;
      if (is_listing) {
        share = next;
        clear_counters(tiling, share);
      } else {
        wait_for_finished(&tally->finished_shares, tiling.shares);
        // If the tally has overflowed, all start over, and list nothing.
        if (!tally->has_overflowed) break;
      }
    }
    if (share < tiling.shares) fold_share(job, share, is_listing);
    if (!is_listing) break;
    count_as_finished(&tally->finished_shares);
  }
  if (!has_list) return;

  // Neighbouring tiles go to different blocks, since there may be only a few.
  const int warps = grid_blocks() * block_threads() / kShape.warp_size;
  int64 tile = thread_index() / kShape.warp_size * grid_blocks() + block_index();
  AXFOLD_KEEP_LOOP
  while (!tally->has_overflowed && fold_listed(job, tile)) tile += warps;
  if (is_last_to_arrive(&tally->ended_blocks, grid_blocks()) && thread_index() == 0) *tally = {};
}

}  // namespace axfold::detail::gpu
