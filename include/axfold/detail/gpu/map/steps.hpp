// The kernel of folds along rows and a map that uses them. It reads each input once.
#pragma once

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

// The elements of all inputs along a row, which ends with a whole vector. Each function takes one.
template <MapShape kShape, class Index, class T, class Loader>
class HeldInputs {
 public:
  static_assert(!kShape.is_across && !kShape.has_tail);

  AXFOLD_DEVICE HeldInputs(const MapGeometry& geometry, const Loader& loader) : folds_(geometry) {
    folds_.share.read(loader, [&](const auto& x, int i) { x_[i] = widened(x); });
    folds_.join_cluster(geometry);
  }

  // Places past the end repeat elements of the row.
  template <class Function>
  AXFOLD_DEVICE T max(const Function& function) {
    return folds_.max([&](int i) { return function(x_[i]); });
  }

  template <class Function>
  AXFOLD_DEVICE T sum(const Function& function) {
    return folds_.sum([&](int i) {
      const T term = function(x_[i]);
      return folds_.share.has(i / kShape.vector) ? term : -T{0};
    });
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

 private:
  RowFolds<kShape, Index, T> folds_;
  decltype(widened(typename Loader::Element{})) x_[kShape.vectors * kShape.vector];
};

// What scalar_in reads.
template <Floating T>
AXFOLD_DEVICE uint64 slot_of(T number) {
  return bit_cast<If<sizeof(T) == 4, uint32, uint64>>(number);
}

}  // namespace axfold::detail::gpu
