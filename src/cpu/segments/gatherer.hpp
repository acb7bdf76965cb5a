// Brings the scattered ranges of a batch into tiles that stay in the L1 cache. It knows no reducer.
#pragma once

#include <optional>

#include "cpu/segments/batch.hpp"

namespace axfold::detail::cpu {

// The sizes of a plan's batches and tiles, and where the gatherer works.
struct BatchTiles {
  BatchTiles(const Problem& problem, const Target& target, const Division& division,
             ScratchArena& arena);

  // Room for a tile of numbers of `bytes` each.
  [[nodiscard]] int64 take_tile(ScratchArena& arena, int64 bytes) const {
    return arena.take(elements * bytes);
  }

  const Problem& problem;
  bool by_rows;  // whether a range has one lane, and is gathered as a line; else a position is
  bool dense = false;  // whether a strip of the leading input has no gaps
  int64 max_ranges;
  int64 max_lanes;  // in whole steps
  int64 elements;
  std::optional<ValueKernels> values;
  int64 raw;
  int64 converted;
};

// A tile's numbers, in its own order. With a step of 0 they are all the same.
struct Numbers {
  const std::byte* data;
  int64 step;
};

class Gatherer {
 public:
  Gatherer(const BatchTiles& layout, const Call& call, std::byte* scratch);

  // Moves to the tile that starts `done` positions into the batch, and computes any expression's
  // values. Returns how many positions it has: all that are left, or a power of two.
  int64 move_to(const Batch& batch, int64 done);

  // An input's elements as they are stored, until the next call.
  [[nodiscard]] Numbers elements(std::size_t input) const;
  // Each part of each of the expression's results has an index.
  [[nodiscard]] Numbers computed(std::size_t index) const;

  // One part of the numbers, converted and with adjacent lanes. `tile` takes them.
  [[nodiscard]] Plane lanes(Numbers numbers, int64 part, const LaneConversion& conversion,
                            std::byte* tile) const;
  // The same of an input's elements, with one copy less where they need no conversion.
  [[nodiscard]] Plane lanes_of(std::size_t input, const LaneConversion& conversion,
                               std::byte* tile) const;

  // Batches read out of order, which the hardware does not prefetch. So each fetches as many bytes
  // of a dense leading input as it reads, in order and ahead of all so far. This says from where,
  // or gives null. `move_to` does it by itself.
  [[nodiscard]] const std::byte* to_prefetch(const Batch& batch);

  // Of a tile by rows, in elements.
  [[nodiscard]] int64 row_pitch() const { return pitch_; }

 private:
  void evaluate() const;
  void gather(std::size_t input, std::byte* to) const;
  void gather_listed(std::size_t input, std::byte* tile) const;
  void convert(Numbers numbers, int64 part, const LaneConversion& conversion, std::byte* to) const;

  const BatchTiles& layout_;
  const Call& call_;
  std::byte* scratch_;
  std::optional<Interpreter> interpreter_;

  // Offsets in the leading input.
  int64 reached_ = 0;
  int64 prefetched_ = 0;

  const Batch* batch_ = nullptr;
  int64 done_ = 0;
  int64 positions_ = 0;
  int64 pitch_ = 0;  // elements from one line to the next
  int64 count_ = 0;  // in all lines
};

}  // namespace axfold::detail::cpu
