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

// `scratch` is aligned to 16 bytes.
template <class Shape, class Cuts, class AnyOperation>
AXFOLD_LAUNCHER GpuStatus enqueue_segments(const SegmentLaunch& launch, const Cuts& cuts,
                                           const AnyOperation& operation, char* scratch,
                                           GpuStream stream) {
  SegmentArguments<Cuts, AnyOperation> arguments{launch.in(scratch), cuts, operation};
  const auto start = [&](int64 blocks) {
    return gpu::start_kernel(segments_kernel<Shape, decltype(arguments)>, blocks, kMaxBlockThreads,
                             0, arguments, stream);
  };
  if (launch.first_blocks == 0) return kSuccess;
  if (launch.second_blocks == 0) return start(launch.first_blocks);
  GpuStatus status =
      AXFOLD_VENDOR(MemsetAsync)(scratch, 0, static_cast<std::size_t>(launch.zero_bytes()), stream);
  if (status == kSuccess) status = start(launch.first_blocks);
  arguments.tiling.is_second_launch = true;
  return status == kSuccess ? start(launch.second_blocks) : status;
}

}  // namespace axfold::detail::gpu
