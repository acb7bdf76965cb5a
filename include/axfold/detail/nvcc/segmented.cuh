// Launches the kernel of gpu/segments/ as launch.cuh does the others.
#pragma once

#include "axfold/detail/gpu/segments/kernel.hpp"
#include "axfold/detail/nvcc/launch.cuh"
#include "axfold/detail/nvcc/zeros.cuh"

namespace axfold::detail::gpu {

// A shape is a type here, as in launch.cuh.
template <int kGroup, int kVector, int kElementBytes, int kSlot>
struct SegmentShape {
  // The driver reserves a stack of states for every thread that the GPU can hold.
  static_assert(kSlot <= 256, "axfold: the state of a segment's fold is at most 256 bytes");

  static constexpr int kResidentThreads = SegmentLaunch::resident_threads_for(kSlot);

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
__global__ void __launch_bounds__(Shape::kResidentThreads, 1)
    segments_kernel(AXFOLD_GRID_CONSTANT Arguments arguments) {
  wait_for_earlier_kernels();
  const auto& operation = arguments.operation;
  gpu::reduce_segments<Shape::shape(), int64>(
      arguments.tiling, arguments.cuts, operation.loader,
      Boxing<decltype(operation.reducer)>{operation.reducer}, operation.storer);
}

// `scratch` is aligned to 16 bytes.
template <class Shape, class Cuts, class AnyOperation>
AXFOLD_LAUNCHER GpuStatus start_segments(const SegmentLaunch& launch, const Cuts& cuts,
                                         const AnyOperation& operation, char* scratch, char* zeros,
                                         GpuStream stream) {
  SegmentArguments<Cuts, AnyOperation> arguments{launch.in(scratch), cuts, operation};
  arguments.tiling.tally = reinterpret_cast<Tally*>(zeros);
  return gpu::start_kernel_early(segments_kernel<Shape, decltype(arguments)>, launch.blocks,
                                 launch.threads, launch.shared_bytes, arguments, stream);
}

// The same, but it provides the zeros.
template <class Shape, class Cuts, class AnyOperation>
AXFOLD_LAUNCHER GpuStatus enqueue_segments(const SegmentLaunch& launch, const Cuts& cuts,
                                           const AnyOperation& operation, char* scratch,
                                           GpuStream stream) {
  if (launch.blocks == 0) return kSuccess;
  if (stream == nullptr) stream = AXFOLD_DEFAULT_STREAM;
  char* zeros = scratch;
  const GpuStatus status = gpu::provide_zeros<sizeof(Tally)>(zeros, launch.zero_bytes(), stream);
  if (status != kSuccess) return status;
  return gpu::start_segments<Shape>(launch, cuts, operation, scratch, zeros, stream);
}

}  // namespace axfold::detail::gpu
