// Launches the kernel of gpu/segments/ as launch.cuh does the others.
#pragma once

#include "axfold/detail/gpu/segments/kernel.hpp"
#include "axfold/detail/nvcc/launch.cuh"

namespace axfold::detail::gpu {

// A shape is a type here, as in launch.cuh.
template <int kGroup, int kVector, int kElementBytes, int kSlot>
struct SegmentShape {
  // The driver reserves a stack of states for every thread that the GPU can hold.
  static_assert(kSlot <= 256, "axfold: the state of a segment's fold is at most 256 bytes");

  static constexpr int kResidentBlocks = SegmentLaunch::resident_blocks_for(kSlot);

  AXFOLD_INLINE static constexpr KernelShape shape() {
    return segment_shape(kWarpSize, kGroup, kVector, kElementBytes, kSlot);
  }

  AXFOLD_INLINE static SegmentLaunch launch(const Hardware& hardware, int64 sequences,
                                            int64 segments, int64 positions) {
    return {shape(), hardware, kSlot, sequences, segments, positions};
  }
};

template <class Cuts, class AnyOperation>
struct SegmentArguments {
  SegmentTiling tiling;
  Cuts cuts;
  AnyOperation operation;
};

template <class Shape, class Arguments>
__global__ void __launch_bounds__(kMaxBlockThreads, Shape::kResidentBlocks)
    segments_kernel(AXFOLD_GRID_CONSTANT Arguments arguments) {
  const auto& operation = arguments.operation;
  gpu::reduce_segments<Shape::shape(), int64>(
      arguments.tiling, arguments.cuts, operation.loader,
      Boxing<decltype(operation.reducer)>{operation.reducer}, operation.storer);
}

// `scratch` is aligned to 16 bytes, and has its zeros.
template <class Shape, class Cuts, class AnyOperation>
AXFOLD_LAUNCHER GpuStatus start_segments(const SegmentLaunch& launch, const Cuts& cuts,
                                         const AnyOperation& operation, char* scratch,
                                         GpuStream stream) {
  SegmentArguments<Cuts, AnyOperation> arguments{launch.in(scratch), cuts, operation};
  return gpu::start_kernel(segments_kernel<Shape, decltype(arguments)>, launch.blocks,
                           kMaxBlockThreads, SegmentLaunch::kSharedBytes, arguments, stream);
}

// The same, but it writes those first.
template <class Shape, class Cuts, class AnyOperation>
AXFOLD_LAUNCHER GpuStatus enqueue_segments(const SegmentLaunch& launch, const Cuts& cuts,
                                           const AnyOperation& operation, char* scratch,
                                           GpuStream stream) {
  if (launch.blocks == 0) return kSuccess;
  if (const auto zeros = static_cast<std::size_t>(launch.zero_bytes()); zeros > 0) {
    const GpuStatus status = AXFOLD_VENDOR(MemsetAsync)(scratch, 0, zeros, stream);
    if (status != kSuccess) return status;
  }
  return gpu::start_segments<Shape>(launch, cuts, operation, scratch, stream);
}

}  // namespace axfold::detail::gpu
