// Folds over a row that a team, a block or a cluster of blocks holds in its registers.
#pragma once

#include "axfold/detail/core/unbounded.hpp"
#include "axfold/detail/gpu/map/exchange.hpp"
#include "axfold/detail/gpu/tiler.hpp"

namespace axfold::detail::gpu {

template <class T>
struct Larger {
  using State = T;
  // at_least would leave a NaN with only some lanes, which would then disagree.
  AXFOLD_DEVICE static T join(T a, T b) { return maximum(a, b); }
  AXFOLD_DEVICE static T neutral() { return -infinity<T>(); }
};

// A Total is one or more of T.
template <class T, class Total>
struct Adder {
  using State = Total;
  AXFOLD_DEVICE static Total join(const Total& a, const Total& b) { return a + b; }
  AXFOLD_DEVICE static Total neutral() {
    return bit_cast<Total>(vector_of<sizeof(Total) / sizeof(T)>([](int) { return -T{0}; }));
  }
};

template <class T>
struct Adder<T, Unbounded<T>> {
  using State = Unbounded<T>;
  AXFOLD_DEVICE static State join(const State& a, const State& b) { return a + b; }
  AXFOLD_DEVICE static State neutral() { return State(-T{0}); }
};

// Each fold is of term(i) for a lane's i-th place. It gives the lane the result for its team's row,
// which is one of those that its vectors have.
template <MapShape kShape, class Index, class T>
class RowFolds {
 public:
  static constexpr int kVector = kShape.vector;
  static constexpr int kCount = kShape.vectors * kVector;
  static constexpr int kRows = kShape.rows();

  AXFOLD_DEVICE explicit RowFolds(const MapGeometry& geometry)
      : share(geometry), exchange_(geometry) {}

  // Comes before the first fold, and best after the loads.
  AXFOLD_DEVICE static void join_cluster(const MapGeometry& geometry) {
    if constexpr (kShape.is_clustered) {
      fetch_ahead(geometry.ahead);
      wait_for_mailboxes();
    }
  }

  template <class Term>
  AXFOLD_DEVICE T max(const Term& term) {
    return across_nodes(Larger<T>{}, max_of_node(term));
  }

  template <class Term>
  AXFOLD_DEVICE auto sum(const Term& term) {
    return across_nodes(Adder<T, decltype(term(0))>{}, sum_of_node(term));
  }

  template <class Term>
  AXFOLD_DEVICE static T max_of_node(const Term& term) {
    return fold_by_lanes(Larger<T>{}, term);
  }

  template <class Term>
  AXFOLD_DEVICE auto sum_of_node(const Term& term) const {
    using Total = decltype(term(0));
    const Adder<T, Total> adder;
    if constexpr (kShape.is_across) {
      return fold_by_lanes(adder, term);
    } else {
      if (kShape.is_clustered && share.is_node_empty) return adder.neutral();
      // The vectors that a team folds at once. More would take fewer exchanges, and more registers.
      constexpr int kGroup =
          fit(2 * kShape.vectors - 1, 1, lesser<int>(kShape.team, 8 * sizeof(T) / sizeof(Total)));
      constexpr int kGroups = ceil_div(kShape.vectors, kGroup);
      const auto group = [&](int number) {
        const auto states = vector_of<kGroup>([&](int i) {
          const int vector = number * kGroup + i;
          return vector < kShape.vectors ? fold_subtree<kVector>(adder, term, vector * kVector, 1)
                                         : adder.neutral();
        });
        return fold_team<kShape.team>(
            states, share.lane, [](const Total& a, const Total& b, int, int) { return a + b; });
      };
      return fold_few<kGroups>(adder, group, kGroups);
    }
  }

  template <class Joiner, class State>
  AXFOLD_DEVICE State across_nodes(const Joiner& joiner, const State& state) {
    return exchange_.fold(joiner, state, share.node);
  }

  // The values for a vector's rows, from their teams.
  AXFOLD_DEVICE static Vector<T, kRows> of_rows(T value) {
    if constexpr (kRows == 1) return {{value}};
    const auto words = bit_cast<Vector<uint32, sizeof(T) / 4>>(value);
    return vector_of<kRows>([&](int row) {
      const int source = row * kVectorsAcross + thread_index() % kVectorsAcross;
      return bit_cast<T>(vector_of<sizeof(T) / 4>(
          [&](int i) { return word_of_lane<kShape.warp_size>(words[i], source, ~0U); }));
    });
  }

  Share<kShape, Index> share;

 private:
  static constexpr int kVectorsAcross = Share<kShape, Index>::kVectorsAcross;

  // Neighbouring pieces go to different warps, since the lanes of one take turns.
  AXFOLD_DEVICE static void fetch_ahead(const Lookahead& ahead) {
    constexpr int kWarpSize = kShape.warp_size;
    const int own =
        thread_index() % kWarpSize * (block_threads() / kWarpSize) + thread_index() / kWarpSize;
    const int64 first = ahead.lead + int64{block_index()} * ahead.for_each_block;
    AXFOLD_KEEP_LOOP
    for (int i = own; i < ahead.for_each_block && first + i < ahead.pieces; i += block_threads()) {
      const char* piece = ahead.data + ahead.offsets.offset(static_cast<int32>(first + i));
      prefetch(piece - reinterpret_cast<uint64>(piece) % 16, Lookahead::kPieceBytes);
    }
  }

  // A lane's positions must follow each other, or the order not matter.
  template <class Joiner, class Term>
  AXFOLD_DEVICE static auto fold_by_lanes(const Joiner& joiner, const Term& term) {
    const auto states = vector_of<kRows>([&](int row) {
      return fold_few<kCount / kRows>(
          joiner, [&](int i) { return term(i * kRows + row); }, kCount / kRows);
    });
    const auto join = [&](const auto& a, const auto& b, int, int) { return joiner.join(a, b); };
    return across_team<kShape>(joiner, fold_to_own_lanes<kVectorsAcross>(
                                           states, team_in_warp<kShape>() / kVectorsAcross, join));
  }

  NodeExchange<kShape, T> exchange_;
};

}  // namespace axfold::detail::gpu
