// Matrix products. The reducer is a sum's.
#pragma once

#include "axfold/detail/gpu/matmul/panels.hpp"
#include "axfold/detail/gpu/matmul/slices.hpp"

namespace axfold::detail::gpu {

template <MatmulShape kShape, class Index, class Left, class Right, class Reducer, class Storer>
AXFOLD_DEVICE void matmul(const MatmulJob& job, const Left& left, const Right& right,
                          const Reducer& reducer, const Storer& storer) {
  if constexpr (kShape.slices == 1) {
    multiply_by_panels<kShape, Index>(job, left, right, reducer, storer);
  } else {
    multiply_by_slices<kShape, Index>(job, left, right, reducer, storer);
  }
}

}  // namespace axfold::detail::gpu
