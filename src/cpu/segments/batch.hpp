// What passes between the worker, which sorts segments into batches, and the folders of batches.
//
// A folder has
//   Kernels                       what it needs of a plan, with state_bytes(): a list of parts
//   fold(batch)                   after which it holds a state for each lane
//   finish(batch)                 writes their results; each target is a segment
//   save(batch, slots)          or else writes the states; each target is a slot
//   merge(merges, width, slots) any that needs another's result has a span of at least its length
//   finish(totals, width, slots)
#pragma once

#include <span>

#include "cpu/kernels/kernels.hpp"
#include "cpu/kernels/value.hpp"
#include "cpu/segments/division.hpp"
#include "cpu/tasks/aligned_scratch.hpp"

namespace axfold::detail::cpu {

// The most ranges in a batch, and totals to finish at once.
inline constexpr int64 kMaxRanges = 64;

// Positions of a strip that starts at `output`.
struct Range {
  int64 output;
  int64 position;
  int64 target;
};

// Ranges of one length. Each has `width` lanes, one for each output of its strip.
struct Batch {
  [[nodiscard]] int64 lanes() const { return std::ssize(ranges) * width; }

  std::span<const Range> ranges;
  int64 width;
  int64 length;
};

// Joins the states in adjacent slots into the first. Each but the last is a subtree of `span`.
struct Merge {
  int64 slot;
  int64 span;
  int64 length;
};

// A segment whose state is in a slot.
struct Total {
  int64 output;
  int64 target;
  int64 slot;
  int64 length;
};

// One part of a state: that of one statistic, or of one number of a join.
struct StatePart {
  int64 bytes;
  int64 before;  // the bytes of the parts before it
};

// An array of slots for each part. A slot has a state for each output of a strip.
struct StateSlots {
  [[nodiscard]] std::byte* at(const StatePart& part, int64 slot) const {
    return data + (part.before * count + slot * part.bytes) * width;
  }

  std::byte* data;
  int64 count;
  int64 width;
};

// Lays out scratch memory. Whole vectors may be read and written past the end of each piece.
struct ScratchArena {
  int64 take(int64 size) { return reserve(bytes, size + 4 * kCacheLine); }

  int64 bytes = 0;
};

// Calls body(size), where a common size is a constant, so that a copy of it is one move.
template <class Body>
AXFOLD_INLINE void with_size(int64 bytes, const Body& body) {
  switch (bytes) {
    case 1: return body(std::integral_constant<std::size_t, 1>{});
    case 2: return body(std::integral_constant<std::size_t, 2>{});
    case 4: return body(std::integral_constant<std::size_t, 4>{});
    case 8: return body(std::integral_constant<std::size_t, 8>{});
    case 16: return body(std::integral_constant<std::size_t, 16>{});
    default: return body(static_cast<std::size_t>(bytes));
  }
}

// Copies the adjacent states of a batch's lanes to their slots.
inline void save_to_slots(const Batch& batch, const std::byte* states, const StateSlots& slots,
                          const StatePart& part) {
  std::byte* const first = slots.at(part, 0);
  const int64 stride = part.bytes * slots.width;
  with_size(batch.width * part.bytes, [&](auto size) {
    for (const Range& range : batch.ranges) {
      std::memcpy(first + range.target * stride, states, size);
      states += size;
    }
  });
}

// Copies adjacent results of `bytes` each, `width` for each of some Ranges or Totals, to their
// places. `data` is the destination's, or its imaginary parts'.
template <class Owner>
void scatter(std::span<const Owner> owners, int64 width, const std::byte* results, int64 bytes,
             const Destination& destination, std::byte* data) {
  const Walk& walk = destination.walk;
  const auto [run, stride] = walk.inner();
  const int64 slice_stride = destination.slice_stride;
  if (walk.rank() == 1 && (width == 1 || stride == bytes)) {
    return with_size(width * bytes, [&, step = stride](auto size) {
      for (const Owner& owner : owners) {
        std::memcpy(data + owner.output * step + owner.target * slice_stride, results, size);
        results += size;
      }
    });
  }
  with_size(bytes, [&, run = run, stride = stride](auto size) {
    for (const Owner& owner : owners) {
      for (int64 output = owner.output, end = output + width; output < end;) {
        std::byte* to = data + walk.offset(output) + owner.target * slice_stride;
        const int64 count = std::min(end - output, run - output % run);
        for (int64 i = 0; i < count; ++i, results += size)
          std::memcpy(to + i * stride, results, size);
        output += count;
      }
    }
  });
}

}  // namespace axfold::detail::cpu
