// Sums of whole rows, one after the other, so that memory is read as a single stream.
#pragma once

#include "axfold/detail/reducers/sum.hpp"
#include "cpu/simd/fold.hpp"
#include "cpu/simd/row_folds.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

template <class Folder, class V = Pack<typename Folder::Lane>>
concept RealSum = Floating<LaneOf<V>> && kSame<typename Folder::Value, V> &&
                  std::is_base_of_v<Sum<V, typename Folder::Index>, typename Folder::Reducer>;

// A leaf for VectorLeaves::whole_rows, or with a Difference for whole_differences.
template <class Folder, class Stored>
void sum_whole_rows(const Parameters& /*parameters*/, const Block& given, int64 /*done*/,
                    Stack stack) {
  using T = typename Folder::Lane;
  using Tree = OfNeighbours<Sum<Pack<T>, int64>>;
  constexpr int64 kWidth = kLanes<T>;
  constexpr int64 kBytes = kWidth * sizeof(Stored);
  constexpr int64 kAhead = 4096;
  const Block block = given;
  const int64 whole = block.positions / kWidth;
  const auto is_element = lanes_of_tail<T>(block.positions);
  const auto sum_row = [&](int64 row) AXFOLD_INLINE_LAMBDA {
    const auto term = [&](int64 i) AXFOLD_INLINE_LAMBDA {
      const auto read = [&]<class Element>(const Plane& plane) AXFOLD_INLINE_LAMBDA {
        const std::byte* from = plane.data + row * block.re.lane_stride + i * kBytes;
        if ((i * kBytes & (kCacheLine - 1)) == 0) prefetch(from, kAhead);
        return load<T, Element>(from);
      };
      Pack<T> x;
      if constexpr (kSame<Stored, Difference<T>>) {
        x = read.template operator()<T>(block.re) - read.template operator()<T>(block.im);
      } else {
        x = read.template operator()<Stored>(block.re);
      }
      if (i >= whole) [[unlikely]]
        x = select(is_element, x, Pack<T>(-0.0));
      return Folder::Reducer::lift(x);
    };
    return fold_vectors<T, Tree>(term, block.positions);
  };
  for (int64 first = 0; first < block.lanes; first += kWidth) {
    store(stack.data + first * int64{sizeof(T)},
          across_rows<T, Tree>(block.lanes - first, [&](int64 row) AXFOLD_INLINE_LAMBDA {
            return sum_row(first + row);
          }));
  }
}

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
