// A fold's leaves on the CPU: the loops that are compiled with the user's types.
#pragma once

#include <bit>

#include "axfold/detail/core/tree.hpp"
#include "axfold/detail/functor/simd.hpp"
#include "axfold/detail/functor/tiling.hpp"

namespace axfold::detail::cpu {
namespace {

// The nodes of one sequence of a block: its elements, lifted.
template <class Inputs, class Reducer, bool kUsesTable>
struct Elements {
  const Inputs& mapped;
  const Reducer& reducer;
  const int64* table;
  int64 first_position;
  int64 offsets[Inputs::kOperands];

  AXFOLD_INLINE Elements(const Inputs& mapped_, const Reducer& reducer_, const FoldBlock& block)
      : mapped(mapped_),
        reducer(reducer_),
        table(block.table),
        first_position(block.first_position) {
    for (std::size_t i = 0; i < Inputs::kOperands; ++i) offsets[i] = block.offsets[i];
  }

  AXFOLD_INLINE void next_sequence(const FoldBlock& block) {
    for (std::size_t i = 0; i < Inputs::kOperands; ++i) offsets[i] += block.strides[i];
  }

  // The element that lies `steps` after this position's in memory.
  [[nodiscard]] AXFOLD_INLINE auto read(int64 position, int64 steps) const {
    if constexpr (kUsesTable) {
      return mapped.read(offsets, table + position * int64{Inputs::kOperands}, steps);
    } else {
      const int64 none[Inputs::kOperands]{};
      return mapped.read(offsets, none, position + steps);
    }
  }

  AXFOLD_INLINE auto operator()(int64 position, int64 steps = 0) const {
    return reducer.lift_at(read(position, steps), first_position + position);
  }
};

// The nodes of the sequence that lies `steps` after the first one in memory.
template <class Nodes>
struct Column {
  const Nodes& nodes;
  int64 steps;

  AXFOLD_INLINE auto operator()(int64 position) const { return nodes(position, steps); }
};

template <unsigned kCount>
constexpr int kPowerBelow = static_cast<int>(std::bit_floor(kCount - 1));

// Folds kCount nodes, of any number, in straight-line code.
template <int kCount, class Reducer, class Node>
AXFOLD_INLINE typename Reducer::State fold_exactly(const Reducer& reducer, const Node& node,
                                                   int first = 0) {
  if constexpr (kCount == 1) {
    return node(first);
  } else {
    constexpr int kLeft = kPowerBelow<kCount>;
    return reducer.join(cpu::fold_exactly<kLeft>(reducer, node, first),
                        cpu::fold_exactly<kCount - kLeft>(reducer, node, first + kLeft));
  }
}

template <bool kVectorized, class Inputs, class Reducer, class Sink>
struct TypedLeaves {
  using State = typename Reducer::State;
  static constexpr bool kSimd = kVectorized && kHasVectors;
  // Enough independent joins to hide their latency; more of a large state would only spill.
  static constexpr int kBatch = sizeof(State) <= 16 ? 16 : 4;

  const Inputs& mapped;
  const Reducer& reducer;
  const Sink& sink;

  static const TypedLeaves& from(const void* context) {
    return *static_cast<const TypedLeaves*>(context);
  }

  // In rows this short, finding the tree's shape would take longer than folding it.
  template <int kLength>
  static void short_rows(const void* context, const FoldBlock& block, void* __restrict states) {
    if constexpr (kLength > 1) {
      if (block.positions < kLength) return short_rows<kLength - 1>(context, block, states);
    }
    const Reducer& reducer = from(context).reducer;
    Elements<Inputs, Reducer, false> row(from(context).mapped, reducer, block);
    for (int64 i = 0; i < block.sequences; ++i, row.next_sequence(block)) {
      static_cast<State*>(states)[i] = cpu::fold_exactly<kLength>(reducer, row);
    }
  }

  static void rows(const void* context, const FoldBlock& block, void* __restrict states) {
    if (block.positions <= kBatch / 2) return short_rows<kBatch / 2>(context, block, states);
    const Reducer& reducer = from(context).reducer;
    Elements<Inputs, Reducer, false> row(from(context).mapped, reducer, block);
    const int64 positions = block.positions;
    for (int64 i = 0; i < block.sequences; ++i, row.next_sequence(block)) {
      State& state = static_cast<State*>(states)[i];
      if constexpr (kSimd) {
        state = Simd<Reducer, typename Inputs::Element>{reducer}.fold_row(row, positions);
      } else {
        state = detail::fold_many<kBatch, kLongestRowBits>(reducer, row, positions);
      }
    }
  }

  static void columns(const void* context, const FoldBlock& block, void* __restrict states) {
    const Reducer& reducer = from(context).reducer;
    const Elements<Inputs, Reducer, true> first(from(context).mapped, reducer, block);
    int64 i = 0;
    if constexpr (kSimd) {
      i = Simd<Reducer, typename Inputs::Element>{reducer}.fold_columns(
          first, block.sequences, static_cast<State*>(states));
    }
    for (const int64 end = block.sequences; i < end; ++i) {
      static_cast<State*>(states)[i] =
          detail::fold_subtree<kColumnPositions>(reducer, Column<decltype(first)>{first, i}, 0, 1);
    }
  }

  static void general(const void* context, const FoldBlock& block, void* __restrict states) {
    const Reducer& reducer = from(context).reducer;
    Elements<Inputs, Reducer, true> sequence(from(context).mapped, reducer, block);
    for (int64 i = 0; i < block.sequences; ++i, sequence.next_sequence(block)) {
      static_cast<State*>(states)[i] =
          detail::fold_many<kBatch / 2, kLongestTableBits>(reducer, sequence, block.positions);
    }
  }

  static void join(const void* context, void* __restrict left, const void* right, int64 count) {
    const Reducer& reducer = from(context).reducer;
    for (int64 i = 0; i < count; ++i) {
      State& state = static_cast<State*>(left)[i];
      state = reducer.join(state, static_cast<const State*>(right)[i]);
    }
  }

  static void finish(const void* context, const void* states, int64 count, int64 length,
                     int64 offset, int64 stride) {
    const auto [mapped, reducer, shared_sink] = from(context);
    const Sink sink = shared_sink;  // which a write through it cannot change
    for (int64 i = 0; i < count; ++i, offset += stride) {
      if (length != 0) {
        sink.write(offset, reducer.finish(static_cast<const State*>(states)[i], length));
      } else if constexpr (Reducer::kHasInitial) {
        sink.write(offset, reducer.empty());
      }
    }
  }

  [[nodiscard]] FoldLeaves erased() const {
    return {this, sizeof(State), rows, columns, general, join, finish};
  }
};

template <bool kVectorized, class Inputs, class Reducer, class Sink>
void fold(const FoldPlan& plan, const Inputs& mapped, const Reducer& reducer, const Sink& sink) {
  const TypedLeaves<kVectorized, Inputs, Reducer, Sink> leaves{mapped, reducer, sink};
  run_fold(plan, leaves.erased());
}

}  // namespace
}  // namespace axfold::detail::cpu
