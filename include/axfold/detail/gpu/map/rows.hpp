// The kernel of a row operation. A row is read once, and stays in the registers of a team, a block
// or a cluster of blocks until its results are written.
#pragma once

#include "axfold/detail/core/row_formulas.hpp"
#include "axfold/detail/gpu/map/exchange.hpp"
#include "axfold/detail/gpu/tiler.hpp"

namespace axfold::detail::gpu {

// Neighbouring pieces go to different warps, since the lanes of one take turns.
template <int kWarpSize>
AXFOLD_DEVICE void fetch_ahead(const Lookahead& ahead) {
  const int own =
      thread_index() % kWarpSize * (block_threads() / kWarpSize) + thread_index() / kWarpSize;
  const int64 first = ahead.lead + int64{block_index()} * ahead.for_each_block;
  AXFOLD_KEEP_LOOP
  for (int i = own; i < ahead.for_each_block && first + i < ahead.pieces; i += block_threads()) {
    const char* piece = ahead.data + ahead.offsets.offset(static_cast<int32>(first + i));
    prefetch(piece - reinterpret_cast<uint64>(piece) % 16, Lookahead::kPieceBytes);
  }
}

// The `Rows` of core/row_formulas.hpp. A lane's `Value` is for its team's row, which is one of
// those that its vectors have.
template <MapShape kShape, class Index, class T>
class RegisterRow {
 public:
  using Value = T;

  template <class Loader, class Elements>
  AXFOLD_DEVICE RegisterRow(const MapGeometry& geometry, const Loader& loader,
                            const Elements& elements)
      : share_(geometry), exchange_(geometry) {
    // The whole row waits for its tail, which is therefore asked for first.
    const int tail = share_.tail();
    Vector<typename Loader::Element, kVector> rest{};
    if (tail >= 0) {
      const Index last = share_.first + share_.left - 1;
      rest = vector_of<kVector>([&](int j) {
        return loader.one(loader.sequence(share_.row), lesser(last / kVector * kVector + j, last));
      });
    }
    share_.read(loader, [&](const auto& x, int i) { x_[i] = elements(x); });
    if (tail >= 0) {
      issue_loads();  // keeps this a branch
      const auto values = vector_of<kVector>([&](int j) { return elements(rest[j]); });
      AXFOLD_UNROLL
      for (int i = 0; i < kCount; ++i) x_[i] = i / kVector == tail ? values[i % kVector] : x_[i];
    }
    if constexpr (kShape.is_clustered) {
      fetch_ahead<kShape.warp_size>(geometry.ahead);
      wait_for_mailboxes();
    }
  }

  AXFOLD_DEVICE void pad(T value) {
    const auto values = of_rows(value);
    if (share_.has(kShape.vectors - 1)) return;
    issue_loads();  // keeps this a branch, which most warps skip
    AXFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const int place = share_.offset(i / kVector) + (kShape.has_tail ? i % kVector : 0);
      x_[i] = place < share_.left ? x_[i] : values[i % kRows];
    }
  }

  AXFOLD_DEVICE T start_softmax() {
    pad(-infinity<T>());
    return across_nodes(Larger{}, fold_by_lanes(Larger{}, [&](int i) { return x_[i]; }));
  }

  // Nodes exchange both numbers at once, since a row is seldom scaled.
  template <class Function>
  AXFOLD_DEVICE RowPair<T> start_norm(const Function& function) {
    pad(-T{0});
    return across_nodes(LargerAndAdder{},
                        RowPair<T>{fold_by_lanes(Larger{}, [&](int i) { return abs(x_[i]); }),
                                   sum_of_node(0, function)});
  }

  template <class Function>
  AXFOLD_DEVICE auto sum(T context, const Function& function) {
    const auto total = sum_of_node(context, function);
    return across_nodes(Adder<decltype(function(x_[0], context))>{}, total);
  }

  // The warps that share a row have the same rows, and so agree.
  AXFOLD_DEVICE static bool all(bool condition) { return vote<kShape.warp_size>(!condition) == 0; }

  AXFOLD_DEVICE void multiply(T factor) { finish(0, factor); }

  AXFOLD_DEVICE void finish(T offset, T factor) {
    const auto offsets = of_rows(offset);
    const auto factors = of_rows(factor);
    AXFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) x_[i] = (x_[i] - offsets[i % kRows]) * factors[i % kRows];
  }

  template <class Loader, class Writer, class Values>
  AXFOLD_DEVICE void write(const Loader& loader, const Writer& writer, const Values& values) const {
    // So many positions of the other inputs have room beside the row.
    constexpr int kPositions = kCount > 32 || kShape.realigns ? 8 : 16;
    share_.template write<lesser(kPositions / kShape.positions(), kShape.vectors)>(
        loader, writer, [&](const auto& x, int i) { return values(x, x_[i]); });
    if (const int tail = share_.tail(); tail >= 0) {
      // By whole vectors, or the compiler would index the row, and so move it out of the registers.
      Vector<T, kVector> own{};
      AXFOLD_UNROLL
      for (int i = 0; i < kShape.vectors; ++i)
        own =
            select(i == tail, vector_of<kVector>([&](int j) { return x_[i * kVector + j]; }), own);
      share_.write_tail(loader, writer, [&](const auto& x, int j) { return values(x, own[j]); });
    }
  }

 private:
  static constexpr int kVector = kShape.vector;
  static constexpr int kCount = kShape.vectors * kVector;
  static constexpr int kRows = kShape.rows();
  static constexpr int kVectorsAcross = Share<kShape, Index>::kVectorsAcross;

  struct Larger {
    using State = T;
    // at_least would leave a NaN with only some lanes, which would then disagree in `all`.
    AXFOLD_DEVICE static T join(T a, T b) { return maximum(a, b); }
    AXFOLD_DEVICE static T neutral() { return -infinity<T>(); }
  };

  template <class Total>
  struct Adder {
    using State = Total;
    AXFOLD_DEVICE static Total join(const Total& a, const Total& b) { return a + b; }
    AXFOLD_DEVICE static Total neutral() {
      return bit_cast<Total>(vector_of<sizeof(Total) / sizeof(T)>([](int) { return -T{0}; }));
    }
  };

  struct LargerAndAdder {
    using State = RowPair<T>;
    AXFOLD_DEVICE static State join(const State& a, const State& b) {
      return {Larger::join(a.first, b.first), a.second + b.second};
    }
    AXFOLD_DEVICE static State neutral() { return {Larger::neutral(), -T{0}}; }
  };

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

  // Of term(i) for each x_[i]. A lane's positions must follow each other, or the order not matter.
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

  template <class Function>
  AXFOLD_DEVICE auto sum_of_node(T context, const Function& function) {
    using Total = decltype(function(x_[0], context));
    const Adder<Total> adder;
    const auto contexts = of_rows(context);
    const auto term = [&](int i) { return function(x_[i], contexts[i % kRows]); };
    if constexpr (kShape.is_across) {
      return fold_by_lanes(adder, term);
    } else {
      if (kShape.is_clustered && share_.is_node_empty) return adder.neutral();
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
            states, share_.lane, [](const Total& a, const Total& b, int, int) { return a + b; });
      };
      return fold_few<kGroups>(adder, group, kGroups);
    }
  }

  template <class Joiner, class State>
  AXFOLD_DEVICE State across_nodes(const Joiner& joiner, const State& state) {
    return exchange_.fold(joiner, state, share_.node);
  }

  Share<kShape, Index> share_;
  NodeExchange<kShape, T> exchange_;
  T x_[kCount];
};

template <RowOperation kOperation, MapShape kShape, class Index, class T, class Loader,
          class Writer, class Elements, class Values>
AXFOLD_DEVICE void normalize_rows(const MapGeometry& geometry, const Loader& loader,
                                  const Writer& writer, const Elements& elements,
                                  const Values& values) {
  RegisterRow<kShape, Index, T> row(geometry, loader, elements);
  normalize<kOperation>(row, static_cast<T>(static_cast<int32>(geometry.length)),
                        static_cast<T>(geometry.eps));
  row.write(loader, writer, values);
}

}  // namespace axfold::detail::gpu
