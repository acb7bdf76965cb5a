// Copies a slab of a dense array to shared memory in whole, aligned vectors, wherever it starts. So
// it may read up to 15 bytes before an array that is not aligned, but none after it.
//
// In shared memory a slab has gaps (slab_layout.hpp), which cut it into stripes. Every element
// keeps its place within a vector, so a vector that holds the end of one stripe and the start of
// the next is copied twice.
#pragma once

#include "axfold/detail/core/pair.hpp"
#include "axfold/detail/gpu/job.hpp"
#include "axfold/detail/gpu/memory.hpp"

namespace axfold::detail::gpu {

// Whether a loader's elements lie in memory as they are, for the GPU to copy without registers.
template <class Loader>
concept Copyable = Loader::kIsCopyable;

// Whether its slabs may start further into a vector than their indices say.
template <class Loader>
concept Skewed = Copyable<Loader> && Loader::kAlignment < 16;

struct Slab {
  // The index in the array of its first vector, and its first element's place in that vector.
  int64 origin;
  int skew;
  // Lines of its first strip that come before it.
  int lines_before;
  // The index in shared memory after its last element.
  int end;

  // `extent` is from its first element to the end of its last, in shared memory.
  template <int kVector, class Loader>
  AXFOLD_DEVICE static Slab at(const Loader& loader, int64 first, int lines_before, int extent) {
    int64 place = first;
    if constexpr (Skewed<Loader>) place += loader.place_of_first();
    const auto skew = static_cast<int>(place & (kVector - 1));
    return {first - skew, skew, lines_before, skew + extent};
  }
};

// An index `to` is of shared memory, and `from` is of the array, counted from the slab's origin.
template <KernelShape kShape, class Job>
class SlabCopy {
 public:
  AXFOLD_DEVICE SlabCopy(const Job& job, const Slab& slab)
      : loader_(job.loader),
        tiling_(job.tiling.slab),
        slab_(slab),
        left_(static_cast<int>(
            lesser<int64>(job.tiling.slab.elements - slab.origin, kFarthestElement))) {}

  // The whole block calls it, and on return sees the slab.
  AXFOLD_DEVICE void run() const {
    if constexpr (Copyable<typename Job::Loader>) {
      copy_directly();
    } else if (is_whole(0)) {
      copy_through_registers();
    }
    if (kVector > 1 && !is_whole(source(last()))) copy_end_of_array();
    finish_copies();
    sync_block();
  }

 private:
  using Element = typename Job::Element;
  static constexpr int kVector = kShape.vector;
  static constexpr int kSize = sizeof(Element);

  AXFOLD_DEVICE static int first() { return thread_index() * kVector; }
  AXFOLD_DEVICE static int step() { return block_threads() * kVector; }
  [[nodiscard]] AXFOLD_DEVICE int last() const { return (slab_.end - 1) & -kVector; }
  [[nodiscard]] AXFOLD_DEVICE int phase() const { return slab_.lines_before * tiling_.line_pitch; }
  [[nodiscard]] AXFOLD_DEVICE Element* elements() const {
    return shared_memory<Element>(tiling_.offset);
  }

  // Unsigned, it rules out both padding and the array's last, partial vector.
  [[nodiscard]] AXFOLD_DEVICE bool is_whole(int from) const {
    return static_cast<uint32>(from) < static_cast<uint32>(greater(left_ - kVector + 1, 0));
  }

  // Moves `from` by the shift of the stripe that `place` is in, and `place` into that stripe.
  AXFOLD_DEVICE static int within(const Stripes& stripes, int& place, int from) {
    const auto [stripe, rest] = stripes.pitch.divide(place);
    place = rest;
    // Past the slab's end this may wrap, and is not used.
    const auto shift = static_cast<uint32>(stripe) * static_cast<uint32>(stripes.shift);
    const bool is_padding = rest >= static_cast<int>(stripes.width.value()) + kVector - 1;
    return is_padding ? -kFarthestElement : static_cast<int>(static_cast<uint32>(from) + shift);
  }

  // Negative for a vector of padding. A vector belongs to the stripe that its last element is in,
  // or in the gap after.
  [[nodiscard]] AXFOLD_DEVICE int source(int to) const {
    int place = to + (kVector - 1 - slab_.skew + phase());
    if constexpr (kShape.has_outer_stripes) {
      // Only a window has lines before it here, and its inner stripes are lines.
      const int from = within(tiling_.outer, place, to - slab_.lines_before * tiling_.inner.shift);
      return within(tiling_.inner, place, from);
    } else {
      return within(tiling_.inner, place, to);
    }
  }

  // route(index) gives the `to` and `from` of each vector's index below `end`.
  template <class Route>
  AXFOLD_DEVICE void start_copies(int end, const Route& route) const {
    constexpr int kTogether = 4;
    const char* const origin = loader_.origin(slab_.origin);
    AXFOLD_KEEP_LOOP
    for (int next = first(); next < end; next += kTogether * step()) {
      AXFOLD_UNROLL
      for (int i = 0; i < kTogether; ++i) {
        const int index = next + i * step();
        const auto [to, from] = route(index);
        const bool is_wanted = is_whole(from) && index < end;
        start_copy(is_wanted, tiling_.offset + to * kSize,
                   origin + uint64{static_cast<uint32>(from)} * kSize);
      }
    }
  }

  AXFOLD_DEVICE void copy_directly() const {
    using Route = Pair<int, int>;
    const Stripes& stripes = tiling_.inner;
    const bool is_one_range = !kShape.has_outer_stripes && tiling_.windows.value() == 1;
    const bool cuts_no_vector =
        ((slab_.skew | phase() | static_cast<int>(stripes.width.value())) & (kVector - 1)) == 0;
    if (is_one_range && stripes.shift == 0) {
      start_copies(slab_.end, [](int index) { return Route{index, index}; });
    } else if (is_one_range && cuts_no_vector) {
      // Going by the array's vectors keeps a warp's in as few sectors as can be.
      start_copies(source(last()) + 1, [&](int from) {
        return Route{from - stripes.width.divide(from + phase()).quotient * stripes.shift, from};
      });
    } else {
      start_copies(slab_.end, [&](int to) { return Route{to, source(to)}; });
    }
  }

  AXFOLD_DEVICE void copy_through_registers() const {
    const auto origin = loader_.origin(slab_.origin);
    AXFOLD_KEEP_LOOP
    for (int to = first(); to < slab_.end; to += kShape.loads * step()) {
      Vector<Vector<Element, kVector>, kShape.loads> vectors;
      AXFOLD_UNROLL
      for (int i = 0; i < kShape.loads; ++i) {
        // What is not needed repeats another vector, so that no load is in a branch.
        const int from = source(lesser(to + i * step(), last()));
        vectors[i] = loader_.template dense<kVector>(origin, is_whole(from) ? from : 0);
      }
      AXFOLD_UNROLL
      for (int i = 0; i < kShape.loads; ++i) {
        if (to + i * step() < slab_.end) store<16>(elements() + to + i * step(), vectors[i]);
      }
    }
  }

  AXFOLD_DEVICE void copy_end_of_array() const {
    const auto origin = loader_.origin(slab_.origin);
    AXFOLD_KEEP_LOOP
    for (int to = first(); to < slab_.end; to += step()) {
      const int from = source(to);
      if (from < 0 || is_whole(from)) continue;
      AXFOLD_UNROLL
      for (int i = 0; i < kVector - 1; ++i) {
        if (from + i < left_) elements()[to + i] = loader_.template dense<1>(origin, from + i)[0];
      }
    }
  }

  const typename Job::Loader& loader_;
  const SlabTiling& tiling_;
  Slab slab_;
  // Elements from the slab's origin to the array's end.
  int left_;
};

}  // namespace axfold::detail::gpu
