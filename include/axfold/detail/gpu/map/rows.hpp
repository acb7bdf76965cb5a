// The kernel of a row operation. A row is read once, and stays in the registers of a team, a block
// or a cluster of blocks until its results are written.
#pragma once

#include "axfold/detail/core/row_formulas.hpp"
#include "axfold/detail/gpu/map/cluster.hpp"
#include "axfold/detail/gpu/map/map.hpp"
#include "axfold/detail/gpu/tiler.hpp"
#include "axfold/detail/gpu/warp.hpp"

namespace axfold::detail::gpu {

AXFOLD_DEVICE void fetch_ahead(const Lookahead& ahead) {
  const int64 first = ahead.lead + int64{block_index()} * ahead.for_each_block;
  AXFOLD_KEEP_LOOP
  for (int i = thread_index(); i < ahead.for_each_block && first + i < ahead.pieces;
       i += block_threads()) {
    const char* piece = ahead.data + ahead.offsets.offset(static_cast<int32>(first + i));
    prefetch(piece - reinterpret_cast<uint64>(piece) % 16, Lookahead::kPieceBytes);
  }
}

// The `Rows` of core/row_formulas.hpp. Its joins commute, so each exchange leaves both lanes with
// the result.
template <MapShape kShape, class Index, class T>
class RegisterRow {
 public:
  using Value = T;

  template <class Loader, class Elements>
  AXFOLD_DEVICE RegisterRow(const MapGeometry& geometry, const Loader& loader,
                            const Elements& elements)
      : share_(geometry), nodes_(static_cast<int>(geometry.nodes.value())) {
    if constexpr (kShape.is_clustered) open_mailboxes(kNumbersPerNode);
    share_.read(loader, [&](const auto& x, int i) { x_[i] = elements(x); });
    if (const int tail = share_.tail(); tail >= 0) {
      const Index last = share_.first + share_.left - 1;
      const auto rest = vector_of<kVector>([&](int j) {
        return elements(
            loader.one(loader.sequence(share_.row), lesser(last / kVector * kVector + j, last)));
      });
      AXFOLD_UNROLL
      for (int i = 0; i < kCount; ++i) x_[i] = i / kVector == tail ? rest[i % kVector] : x_[i];
    }
    if constexpr (kShape.is_clustered) {
      fetch_ahead(geometry.ahead);
      wait_for_mailboxes();
    }
  }

  AXFOLD_DEVICE void pad(T value) {
    if (share_.has(kShape.vectors - 1)) return;
    issue_loads();  // keeps this a branch, which most warps skip
    AXFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const int place = share_.offset(i / kVector) + (kShape.has_tail ? i % kVector : 0);
      x_[i] = place < share_.left ? x_[i] : value;
    }
  }

  template <bool kOfMagnitudes>
  AXFOLD_DEVICE T start(T padding) {
    pad(padding);
    const Larger larger;
    return across_nodes(
        larger,
        across_team(larger, fold_few<kCount>(
                                larger, [&](int i) { return kOfMagnitudes ? abs(x_[i]) : x_[i]; },
                                kCount)));
  }

  template <class Function>
  AXFOLD_DEVICE auto sum(T context, const Function& function) {
    const Adder<decltype(function(x_[0], context))> adder;
    const auto vector = [&](int i) {
      return i < kShape.vectors
                 ? fold_subtree<kVector>(
                       adder, [&](int j) { return function(x_[j], context); }, i * kVector, 1)
                 : adder.neutral();
    };
    auto total = adder.neutral();
    if constexpr (kShape.is_blocked) {
      total = across_team(adder, fold_few<kShape.vectors>(adder, vector, kShape.vectors));
    } else if (!kShape.is_clustered || !share_.is_node_empty) {
      constexpr int kGroups = ceil_div(kShape.vectors, kGroup);
      const auto group = [&](int number) {
        return across_team(adder,
                           vector_of<kGroup>([&](int i) { return vector(number * kGroup + i); }));
      };
      total = fold_few<kGroups>(adder, group, kGroups);
    }
    return across_nodes(adder, total);
  }

  AXFOLD_DEVICE void multiply(T factor) { finish(0, factor); }

  AXFOLD_DEVICE void finish(T offset, T factor) {
    AXFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) x_[i] = (x_[i] - offset) * factor;
  }

  template <class Loader, class Writer, class Values>
  AXFOLD_DEVICE void write(const Loader& loader, const Writer& writer, const Values& values) const {
    share_.template write<lesser((kCount > 32 || kShape.realigns ? 8 : 16) / kVector,
                                 kShape.vectors)>(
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
  static constexpr int kTeam = kShape.team;
  // The vectors that a team folds at once. More would take fewer exchanges, and more registers.
  static constexpr int kGroup = fit(2 * kShape.vectors - 1, 1, lesser(kTeam, 16));

  struct Larger {
    using State = T;
    AXFOLD_DEVICE static T join(T a, T b) { return at_least(a, b); }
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

  template <class Joiner, int kStates>
  [[nodiscard]] AXFOLD_DEVICE auto across_team(
      const Joiner& joiner, const Vector<typename Joiner::State, kStates>& states) const {
    return fold_team<kTeam>(states, share_.lane, [&](const auto& a, const auto& b, int, int) {
      return joiner.join(a, b);
    });
  }

  template <class Joiner>
  [[nodiscard]] AXFOLD_DEVICE auto across_team(const Joiner& joiner,
                                               const typename Joiner::State& state) const {
    return across_team(joiner, Vector<typename Joiner::State, 1>{{state}});
  }

  // Each team gives its node's state to every block of the row, and then folds all nodes itself.
  // No slot is used twice, so one barrier is enough.
  template <class Joiner, class State>
  AXFOLD_DEVICE State across_nodes(const Joiner& joiner, const State& own) {
    if constexpr (kShape.nodes == 1) {
      return own;
    } else {
      constexpr int kTeams = kShape.teams();
      constexpr int kNodeBytes = kTeams * sizeof(State);
      const int first = used_bytes_ + share_.team_in_warp() * static_cast<int>(sizeof(State));
      State* const slots = shared_memory<State>(first);
      used_bytes_ += kShape.nodes * kNodeBytes;
      if constexpr (kShape.is_clustered) {
        const int warps = block_threads() / kShape.warp_size;
        AXFOLD_KEEP_LOOP
        for (int block = share_.lane; block * warps < nodes_; block += kTeam)
          send(own, block, first + share_.node * kNodeBytes, mailbox_);
        receive(mailbox_, nodes_ * kNodeBytes);
        mailbox_ += 8;
      } else {
        if (share_.lane == 0) slots[share_.node * kTeams] = own;
        sync_block();
      }
      constexpr int kEach = ceil_div(kShape.nodes, kTeam);
      const auto node = [&](int i) { return i < nodes_ ? slots[i * kTeams] : joiner.neutral(); };
      return across_team(joiner, fold_subtree<kEach>(joiner, node, share_.lane * kEach, 1));
    }
  }

  Share<kShape, Index> share_;
  int nodes_;
  int mailbox_ = 0;
  int used_bytes_ = kMailboxBytes;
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
