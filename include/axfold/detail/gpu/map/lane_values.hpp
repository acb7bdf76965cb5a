// More values for each lane than its registers have room for.
#pragma once

#include "axfold/detail/gpu/map/geometry.hpp"
#include "axfold/detail/gpu/memory.hpp"

namespace axfold::detail::gpu {

// The first few are in shared memory. The compiler would spill them through the L2 cache, whose
// traffic already limits these kernels.
template <MapShape kShape, class T, int kCount>
class LaneValues {
 public:
  AXFOLD_DEVICE explicit LaneValues(const MapGeometry& geometry)
      : spilled_(shared_memory<T>(geometry.spill_offset) +
                 thread_index() / kWarpSize * kWarpSize * kShape.spilled +
                 thread_index() % kWarpSize) {}

  AXFOLD_DEVICE void set(int i, T value) {
    if (i < kShape.spilled) spilled_[i * kWarpSize] = value;
    if (i >= kShape.spilled) held_[i - kShape.spilled] = value;
  }

  AXFOLD_DEVICE T operator[](int i) const {
    if (i >= kShape.spilled) return held_[i - kShape.spilled];
    return spilled_[i * kWarpSize];
  }

 private:
  static constexpr int kWarpSize = kShape.warp_size;

  volatile T* spilled_;  // or the compiler would keep copies in registers
  T held_[greater(kCount - kShape.spilled, 1)]{};
};

}  // namespace axfold::detail::gpu
