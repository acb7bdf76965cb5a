// How one warp folds segments. Each function gives the states of a group of sequences, in the first
// lane of each one's team, and the whole warp calls it unless it says otherwise.
#pragma once

#include "axfold/detail/gpu/rows.hpp"
#include "axfold/detail/gpu/segments/tiling.hpp"
#include "axfold/detail/gpu/thread.hpp"

namespace axfold::detail::gpu {

template <class Index>
struct Segment {
  Index begin;
  Index length;
};

// Cuts has count(), and at(segment), which gives a Segment<Index>. A loader whose elements know
// their positions has segment(sequence, begin) in place of sequence. A reducer needs empty() only
// if segments can be empty.
template <KernelShape kShapeOf, class IndexType, class Cuts, class Loader, class AnyReducer,
          class Storer>
struct SegmentJob {
  using Index = IndexType;
  using Reducer = AnyReducer;
  using State = typename Reducer::State;
  using Element = typename Loader::Element;
  static constexpr KernelShape kShape = kShapeOf;
  static constexpr int kTeam = kShape.team;
  static constexpr int kGroup = kShape.warp_size / kTeam;
  static constexpr int kNode = node_of(kShape);

  const SegmentTiling& tiling;
  const Cuts& cuts;
  const Loader& loader;
  const Reducer& reducer;
  const Storer& storer;

  // Recomputed, or all that follows from them would be kept through the kernel's loops, and spill.
  AXFOLD_DEVICE static int lane() { return recomputed(thread_index()) % kShape.warp_size; }
  AXFOLD_DEVICE static int place_in_team() { return recomputed(thread_index()) % kTeam; }
  AXFOLD_DEVICE static uint64 vote(bool is_true) { return gpu::vote<kShape.warp_size>(is_true); }

  // This thread's in a group. The last group may have none for it.
  AXFOLD_DEVICE static int64 sequence_in(int64 group) { return group * kGroup + lane() / kTeam; }

  // A thread that has none reads the last.
  [[nodiscard]] AXFOLD_DEVICE int64 read_sequence(int64 group) const {
    return lesser(sequence_in(group), tiling.sequences - 1);
  }

  [[nodiscard]] AXFOLD_DEVICE auto open(int64 group, Index begin) const {
    const int64 sequence = read_sequence(group);
    if constexpr (requires { loader.segment(sequence, begin); }) {
      return loader.segment(sequence, begin);
    } else {
      return loader.sequence(sequence);
    }
  }

  template <class Result>
  AXFOLD_DEVICE void put(int64 segment, int64 group, const Result& result) const {
    const int64 sequence = sequence_in(group);
    if (sequence < tiling.sequences) storer.put(segment * tiling.sequences + sequence, result);
  }

  // For a segment that one thread can refold.
  AXFOLD_DEVICE void finish(int64 segment, int64 group, const Segment<Index>& range,
                            const State& state) const {
    put(segment, group,
        gpu::finish_in_range(reducer, state, read_sequence(group), range.begin, range.length));
  }

  // The job that takes what fold_long_range_safely gives.
  [[nodiscard]] AXFOLD_DEVICE auto range_safe() const {
    if constexpr (CanRefold<Reducer>) {
      using Safe = SegmentJob<kShape, Index, Cuts, Loader, typename Reducer::Safe, Storer>;
      return Safe{tiling, cuts, loader, reducer.safe, storer};
    } else {
      return *this;
    }
  }

  AXFOLD_DEVICE void put_empty(int64 segment, int64 group) const {
    if constexpr (requires { reducer.empty(); }) put(segment, group, reducer.empty());
  }
};

// One thread folds up to a batch of positions, which it loads all at once.
template <class Job, class Cursor, class Index>
AXFOLD_DEVICE typename Job::State fold_short_segment(const Job& job, const Cursor& cursor,
                                                     Index begin, int length) {
  constexpr int kBatch = Job::kShape.batch;
  Vector<typename Job::Element, kBatch> elements{};
  AXFOLD_UNROLL
  for (int i = 0; i < kBatch; ++i) {
    if (i < length) elements[i] = job.loader.one(cursor, begin + i);
  }
  return fold_up_to<kBatch>(
      job.reducer, [&](int i) { return job.reducer.lift(elements[i]); }, 0, 1, length);
}

// Node by node, for any length. A range shorter than a vector must have one before it.
template <class Job, class Cursor, class Index>
AXFOLD_DEVICE typename Job::State fold_long_range(const Job& job, const Cursor& cursor, Index begin,
                                                  Index length) {
  using State = typename Job::State;
  constexpr int kNode = Job::kNode;
  const int place = job.place_in_team();
  // A binary counter of subtrees. It is in local memory, so only the lanes that matter use it.
  State waiting[sizeof(Index) == 4 ? 31 : kDeepestStack];
  State state{};
  Index nodes = 0;
  Index rest = length;
  AXFOLD_KEEP_LOOP
  for (;; ++nodes, rest -= kNode) {
    const Index first = begin + nodes * kNode;
    state = fold_next_node<Job::kShape>(job, cursor, first,
                                        static_cast<int>(lesser<Index>(rest, kNode)), place);
    if (rest <= kNode) break;
    if (place != 0) continue;
    int level = 0;
    for (; (nodes >> level & 1) != 0; ++level) {
      state = detail::combine(job.reducer, waiting[level], state,
                              EqualSizes<Index>{Index{kNode} << level});
    }
    waiting[level] = state;
  }

  AXFOLD_KEEP_LOOP
  for (int level = 0; place == 0 && nodes >> level != 0; ++level) {
    if ((nodes >> level & 1) == 0) continue;
    const Index size = Index{kNode} << level;
    state = detail::combine(job.reducer, waiting[level], state, Sizes<Index>{size, rest});
    rest += size;
  }
  return state;
}

// The same as a range-safe state, if the reducer has those. A team shares the work of refolding.
template <class Job, class Cursor, class Index>
AXFOLD_DEVICE auto fold_long_range_safely(const Job& job, [[maybe_unused]] int64 group,
                                          const Cursor& cursor, Index begin, Index length) {
  const auto folded = fold_long_range(job, cursor, begin, length);
  if constexpr (CanRefold<typename Job::Reducer>) {
    using Safe = typename Job::Reducer::Safe::State;
    const auto& reducer = job.reducer;
    const int place = job.place_in_team();
    const int64 sequence = job.read_sequence(group);
    const auto state = gpu::exchange(folded, place);
    const bool is_out = !is_in_range(reducer, state);
    const uint64 nans =
        Job::vote(is_out && all_have_nan(reducer, state) &&
                  finds_nan(reducer, sequence, begin + place, begin + length, Job::kTeam));
    const uint64 team = ~uint64{0} >> (64 - Job::kTeam) << (job.lane() - place);
    if (Job::vote(is_out && (nans & team) == 0) == 0) return as_safe(reducer.safe, state);

    const auto span = static_cast<Index>(power_of_two_ceil(ceil_div<int64>(length, Job::kTeam)));
    Safe own{};
    if (const Index rest = length - place * span; rest > 0) {
      own = refold(reducer, sequence, begin + place * span, lesser(rest, span));
    }
    const auto join = [&](const Safe& left, const Safe& right, int first, int count) {
      return combine_up_to(reducer.safe, left, right, count * span,
                           length - (first + count) * span);
    };
    return fold_team<Job::kTeam>(Vector<Safe, 1>{{own}}, place, join);
  } else {
    return folded;
  }
}

template <class State>
using SlotWords = Vector<uint32, sizeof(Slot<State>) / 4>;

// Folds `count` subtrees of `span` positions, `positions` in all. A lane reads up to kEach of them.
template <int kEach, class Job, class Read>
AXFOLD_DEVICE typename Job::State fold_slots(const Job& job, const Read& read, int count,
                                             int64 span, int64 positions) {
  using State = typename Job::State;
  const int place = job.place_in_team();
  const auto states = vector_of<kEach>([&](int i) {
    return detail::bit_cast<Slot<State>>(read(lesser(place * kEach + i, count - 1))).state;
  });
  const auto join = [&](const State& left, const State& right, int first, int lanes) {
    return combine_up_to(job.reducer, left, right, lanes * kEach * span,
                         positions - (first + lanes) * kEach * span);
  };
  const State own = fold_up_to<kEach>(
      job.reducer, [&](int i) { return states[i]; }, 0, span, positions - place * kEach * span);
  return fold_team<Job::kTeam>(Vector<State, 1>{{own}}, place, join);
}

// A segment that is folded in pieces of `span` positions. Their states take slots from
// `first_slot`.
struct Pieces {
  int64 first_slot;
  int count;
  int64 span;
  int64 length;
};

// Each warp publishes its piece's state, and the last of a family of neighbours to do so folds all
// of theirs and goes round again, one level up. True in the warp that ends with the whole segment.
template <class Job>
AXFOLD_DEVICE bool merge_pieces(const Job& job, const Pieces& pieces, int piece,
                                typename Job::State& state) {
  using State = typename Job::State;
  constexpr int kEach = sizeof(State) <= 16 ? 8 : 4;
  constexpr int kFamily = kEach * Job::kTeam;
  const int place = job.place_in_team();
  const auto slot_of = [&](int number) {
    const int64 slot = (pieces.first_slot + number) * Job::kGroup + job.lane() / Job::kTeam;
    return reinterpret_cast<SlotWords<State>*>(job.tiling.states) + slot;
  };

  AXFOLD_KEEP_LOOP
  for (int step = 1; step < pieces.count; step *= kFamily) {
    const int eldest = piece & -(step * kFamily);
    const int members = lesser(ceil_div_by_power(pieces.count - eldest, step), kFamily);
    const int published = piece;
    piece = eldest;
    if (members == 1) continue;
    if (place == 0) *slot_of(published) = detail::bit_cast<SlotWords<State>>(Slot<State>{state});
    // A family counts in its second member's slot, which is second in no other.
    if (!is_last_warp_to_arrive<Job::kShape.warp_size>(
            job.tiling.counters + pieces.first_slot + eldest + step, members)) {
      return false;
    }

    const auto read = [&](int member) {
      const SlotWords<State>& slot = *slot_of(eldest + member * step);
      return vector_of<sizeof(slot) / 4>([&](int i) { return load_published<4>(&slot[i]); });
    };
    const int64 span = pieces.span * step;
    state = fold_slots<kEach>(job, read, members, span,
                              lesser<int64>(pieces.length - eldest * pieces.span, kFamily * span));
  }
  return true;
}

}  // namespace axfold::detail::gpu
