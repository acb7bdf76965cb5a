// The kernel of folds along rows, and of a map and sums of columns that use them. It reads each
// input once.
#pragma once

#include "axfold/detail/gpu/map/lane_values.hpp"
#include "axfold/detail/gpu/map/row_folds.hpp"

namespace axfold::detail::gpu {

// Narrow floats take a register each anyway, and would be converted again for every use.
template <class Element>
AXFOLD_DEVICE auto widened(const Element& x) {
  if constexpr (NarrowFloat<Element>) {
    return convert<float>(x);
  } else if constexpr (requires { x.second; }) {
    return Pair<decltype(widened(x.first)), decltype(widened(x.second))>{widened(x.first),
                                                                         widened(x.second)};
  } else {
    return x;
  }
}

// Sums that cross a row together.
template <class T, int kCount>
struct Totals {
  Vector<T, kCount> each;

  friend AXFOLD_DEVICE Totals operator+(const Totals& a, const Totals& b) {
    return {vector_of<kCount>([&](int i) { return a.each[i] + b.each[i]; })};
  }
};

// The elements of all inputs along a row, which ends with a whole vector. Each function takes one.
template <MapShape kShape, class Index, class T, class Loader, int kColumnSums>
class HeldInputs {
 public:
  static_assert(!kShape.is_across && !kShape.has_tail);

  AXFOLD_DEVICE explicit HeldInputs(const MapGeometry& geometry)
      : geometry_(geometry), folds_(geometry), waiting_(geometry) {}

  // The band's rows must come in order.
  AXFOLD_DEVICE void read(const Loader& loader, int row_in_band) {
    row_in_band_ = row_in_band;
    folds_.share = Share<kShape, Index>(geometry_, row_in_band);
    folds_.share.read(loader, [&](const auto& x, int i) { x_[i] = widened(x); });
    if (row_in_band == 0) folds_.join_cluster(geometry_);
  }

  AXFOLD_DEVICE void expect_next_row(const Loader& loader) const {
    const auto& share = folds_.share;
    if (row_in_band_ + 1 == 1 << kLevels || share.row + 1 == geometry_.rows) return;
    const auto next = loader.sequence(share.row + 1);
    AXFOLD_UNROLL
    for (int i = 0; i < kShape.vectors; ++i) {
      if (kShape.is_full || share.has(i)) loader.expect(next, share.first + share.offset(i));
    }
  }

  // Places past the end repeat elements of the row.
  template <class Function>
  AXFOLD_DEVICE T max(const Function& function) {
    return folds_.max([&](int i) { return function(x_[i]); });
  }

  template <class... Functions>
  AXFOLD_DEVICE auto sums(const Functions&... functions) {
    return folds_
        .sum([&](int i) { return Totals<T, sizeof...(Functions)>{{{term(functions, i)...}}}; })
        .each;
  }

  // As reducers/mean.hpp. The warps that share a row have the same rows, and so agree.
  template <class Function>
  AXFOLD_DEVICE T mean(const Function& function) {
    const auto length = static_cast<T>(static_cast<int32>(geometry_.length));
    const T total = sums(function)[0];
    if (vote<kShape.warp_size>(!is_finite(total)) == 0) return total / length;
    const auto refolded = folds_.sum([&](int i) { return Unbounded<T>(term(function, i)); });
    return is_finite(total) ? total / length : bounded_quotient(refolded, Unbounded<T>(length));
  }

  // Of a function that is the same all along the row.
  template <class Function>
  AXFOLD_DEVICE T value(const Function& function) const {
    return function(x_[0]);
  }

  template <class Writer>
  AXFOLD_DEVICE void write_once(const Writer& writer, T number) const {
    const auto& share = folds_.share;
    if (share.first == 0 && share.has(0))
      writer.put(writer.sequence(share.row), 0, Vector<T, 1>{{number}});
  }

  template <class Writer, class Function>
  AXFOLD_DEVICE void write(const Loader& loader, const Writer& writer,
                           const Function& function) const {
    folds_.share.template write<1>(loader, writer,
                                   [&](const auto& /*again*/, int i) { return function(x_[i]); });
  }

  // A band is a subtree of each column's sum. Its smaller ones wait as in a binary counter.
  template <class Writer, class Function>
  AXFOLD_DEVICE void add_to_band(int column_sum, const Writer& writer, const Function& function) {
    const bool has_row = kShape.is_full || folds_.share.left > 0;
    auto totals = vector_of<kCount>([&](int i) { return select(has_row, function(x_[i]), -T{0}); });
    bool is_waiting = false;
    AXFOLD_UNROLL
    for (int level = 0; level < kLevels; ++level) {
      // The lowest is the busiest, and comes last, where any that do not fit are in registers.
      const int first = ((kLevels - 1 - level) * kColumnSums + column_sum) * kCount;
      if (is_waiting) continue;
      is_waiting = (row_in_band_ >> level & 1) == 0;
      if (is_waiting) {
        AXFOLD_UNROLL
        for (int i = 0; i < kCount; ++i) waiting_.set(first + i, totals[i]);
      } else {
        totals = vector_of<kCount>([&](int i) { return waiting_[first + i] + totals[i]; });
      }
    }
    if (is_waiting) return;
    const Share<kShape, Index> top(geometry_);
    AXFOLD_UNROLL
    for (int i = 0; i < kShape.vectors; ++i) {
      if (!top.has(i)) continue;
      writer.put(writer.sequence(top.row >> kLevels), top.first + top.offset(i),
                 vector_of<kShape.vector>([&](int j) { return totals[i * kShape.vector + j]; }));
    }
  }

 private:
  static constexpr int kCount = kShape.vectors * kShape.vector;
  static constexpr int kLevels = kShape.band_levels;

  template <class Function>
  AXFOLD_DEVICE T term(const Function& function, int i) const {
    return select(kShape.is_full || folds_.share.has(i / kShape.vector), function(x_[i]), -T{0});
  }

  const MapGeometry& geometry_;
  RowFolds<kShape, Index, T> folds_;
  decltype(widened(typename Loader::Element{})) x_[kCount];
  int row_in_band_ = 0;
  LaneValues<kShape, T, kLevels * kColumnSums * kCount> waiting_;
};

// What scalar_in reads.
template <Floating T>
AXFOLD_DEVICE uint64 slot_of(T number) {
  return bit_cast<If<sizeof(T) == 4, uint32, uint64>>(number);
}

}  // namespace axfold::detail::gpu
