// The kernel of a row operation. A row is read once, and stays in the registers of a team, a block
// or a cluster of blocks until its results are written.
#pragma once

#include "axfold/detail/core/row_formulas.hpp"
#include "axfold/detail/gpu/map/lane_values.hpp"
#include "axfold/detail/gpu/map/row_folds.hpp"

namespace axfold::detail::gpu {

// A norm's nodes exchange both numbers at once, since a row is seldom scaled.
template <class T>
struct LargerAndAdder {
  using State = RowPair<T>;
  AXFOLD_DEVICE static State join(const State& a, const State& b) {
    return {Larger<T>::join(a.first, b.first), a.second + b.second};
  }
  AXFOLD_DEVICE static State neutral() { return {Larger<T>::neutral(), -T{0}}; }
};

// The `Rows` of core/row_formulas.hpp. A lane's `Value` is for its team's row.
template <MapShape kShape, class Index, class T>
class RegisterRow : RowFolds<kShape, Index, T> {
  using Folds = RowFolds<kShape, Index, T>;
  using Folds::kCount, Folds::kRows, Folds::kVector, Folds::of_rows, Folds::share;

 public:
  using Value = T;

  template <class Loader, class Elements>
  AXFOLD_DEVICE RegisterRow(const MapGeometry& geometry, const Loader& loader,
                            const Elements& elements)
      : Folds(geometry), x_(geometry) {
    // The whole row waits for its tail, which is therefore asked for first.
    const int tail = share.tail();
    Vector<typename Loader::Element, kVector> rest{};
    if (tail >= 0) {
      const Index last = share.first + share.left - 1;
      rest = vector_of<kVector>([&](int j) {
        return loader.one(loader.sequence(share.row), lesser(last / kVector * kVector + j, last));
      });
    }
    share.read(loader, [&](const auto& x, int i) { x_.set(i, elements(x)); });
    if (tail >= 0) {
      issue_loads();  // keeps this a branch
      const auto values = vector_of<kVector>([&](int j) { return elements(rest[j]); });
      AXFOLD_UNROLL
      for (int i = 0; i < kCount; ++i) x_.set(i, i / kVector == tail ? values[i % kVector] : x_[i]);
    }
    Folds::join_cluster(geometry);
  }

  AXFOLD_DEVICE void pad(T value) {
    const auto values = of_rows(value);
    if (share.has(kShape.vectors - 1)) return;
    issue_loads();  // keeps this a branch, which most warps skip
    AXFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) {
      const int place = share.offset(i / kVector) + (kShape.has_tail ? i % kVector : 0);
      x_.set(i, place < share.left ? x_[i] : values[i % kRows]);
    }
  }

  AXFOLD_DEVICE T start_softmax() {
    pad(-infinity<T>());
    return Folds::max([&](int i) { return x_[i]; });
  }

  template <class Function>
  AXFOLD_DEVICE RowPair<T> start_norm(const Function& function) {
    pad(-T{0});
    return Folds::across_nodes(
        LargerAndAdder<T>{},
        RowPair<T>{Folds::max_of_node([&](int i) { return abs(x_[i]); }),
                   Folds::sum_of_node([&](int i) { return function(x_[i], 0); })});
  }

  template <class Function>
  AXFOLD_DEVICE auto sum(T context, const Function& function) {
    const auto contexts = of_rows(context);
    return Folds::sum([&](int i) {
      T x = x_[i];
      const auto term = function(x, contexts[i % kRows]);
      x_.set(i, x);
      return term;
    });
  }

  // The warps that share a row have the same rows, and so agree.
  AXFOLD_DEVICE static bool all(bool condition) { return vote<kShape.warp_size>(!condition) == 0; }

  AXFOLD_DEVICE void multiply(T factor) { finish(0, factor); }

  AXFOLD_DEVICE void finish(T offset, T factor) {
    const auto offsets = of_rows(offset);
    const auto factors = of_rows(factor);
    AXFOLD_UNROLL
    for (int i = 0; i < kCount; ++i) x_.set(i, (x_[i] - offsets[i % kRows]) * factors[i % kRows]);
  }

  template <class Loader, class Writer, class Values>
  AXFOLD_DEVICE void write(const Loader& loader, const Writer& writer, const Values& values) const {
    // So many positions of the other inputs have room beside the row.
    constexpr int kPositions = kCount > 32 || kShape.realigns ? 8 : 16;
    share.template write<lesser(kPositions / kShape.positions(), kShape.vectors)>(
        loader, writer, [&](const auto& x, int i) { return values(x, x_[i]); });
    if (const int tail = share.tail(); tail >= 0) {
      // By whole vectors, or the compiler would index the row, and so move it out of the registers.
      Vector<T, kVector> own{};
      AXFOLD_UNROLL
      for (int i = 0; i < kShape.vectors; ++i)
        own =
            select(i == tail, vector_of<kVector>([&](int j) { return x_[i * kVector + j]; }), own);
      share.write_tail(loader, writer, [&](const auto& x, int j) { return values(x, own[j]); });
    }
  }

 private:
  LaneValues<kShape, T, kCount> x_;
};

// PackedRows takes the input as it is, and so has no function for its `elements`.
template <RowOperation kOperation, class Rows, class Loader, class Writer, class Values,
          class... Elements>
AXFOLD_DEVICE void normalize_rows(const MapGeometry& geometry, const Loader& loader,
                                  const Writer& writer, const Values& values,
                                  const Elements&... elements) {
  using T = typename Rows::Value;
  Rows rows(geometry, loader, elements...);
  normalize<kOperation>(rows, static_cast<T>(static_cast<int32>(geometry.length)),
                        static_cast<T>(geometry.eps));
  rows.write(loader, writer, values);
}

}  // namespace axfold::detail::gpu
