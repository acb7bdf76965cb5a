// Launches the kernels of gpu/reduce.hpp from a file that nvcc or hipcc compiles. The library
// compiles a kernel for each problem; here a few shapes are fixed by the types, and only the tiling
// is chosen at run time. Nothing allocates, waits or throws.
#pragma once

#include <cstddef>

#include "axfold/detail/gpu/choose.hpp"
#include "axfold/detail/gpu/reduce.hpp"
#include "axfold/detail/nvcc/boxed.cuh"
#include "axfold/detail/nvcc/vendor.cuh"

namespace axfold::detail::gpu {

// How many of something fit in `room`: a power of two from 1 to `most`.
AXFOLD_INLINE constexpr int how_many(int room, int each, int most) {
  int count = 1;
  while (2 * count <= most && 2 * count * each <= room) count *= 2;
  return count;
}

template <class Reducer>
inline constexpr int kSlotBytes = sizeof(Slot<Boxed<typename Reducer::State>>);

// What a thread may hold of elements, and again of states, before they spill from its registers.
inline constexpr int kHeldBytes = 128;

// A shape is a type here, since a kernel's host stub cannot spell an argument of class type.
template <int kVector, int kLoads, int kResident>
struct Rows {
  static constexpr int kResidentBlocks = kResident;
  static constexpr int kNode = kVector * kLoads * kWarpSize;

  AXFOLD_INLINE static constexpr KernelShape shape() {
    return {.kind = KernelKind::rows, .vector = kVector, .loads = kLoads, .team = kWarpSize};
  }
};

template <int kVector, int kLoads, int kDepth>
struct Columns {
  static constexpr int kResidentBlocks = Tuning{}.columns.resident;

  AXFOLD_INLINE static constexpr KernelShape shape() {
    return {.kind = KernelKind::columns, .vector = kVector, .loads = kLoads, .depth = kDepth};
  }
};

template <int kVector, int kElementBytes, int kSlot>
using RowsFor =
    Rows<kVector,
         how_many(kHeldBytes, greater((kVector * kElementBytes), kSlot), Tuning{}.rows.loads),
         kSlot <= 16 ? Tuning{}.rows.resident : 2>;

// With half as many resident blocks, a thread has twice the registers.
template <int kVector, int kElementBytes, int kSlot>
using ColumnsFor =
    Columns<kVector, how_many(2 * kHeldBytes, (kVector * kElementBytes), Tuning{}.columns.loads),
            lesser(greater(Tuning{}.columns.stack_bytes / (kVector * kSlot), 2), 4)>;

// What Chooser::choose_for needs. Columns take all the outputs as one run.
AXFOLD_INLINE ProblemTraits traits_for_compiled(int64 outputs, int64 length, int element_bytes,
                                                int state_bytes) {
  ProblemTraits traits{};
  traits.outputs = traits.run = outputs;
  traits.length = length;
  traits.step_bytes = traits.element_bytes = traits.input_bytes = element_bytes;
  traits.state_bytes = state_bytes;
  return traits;
}

template <class Loader, class Reducer, class Storer>
struct Operation {
  static_assert(2 * kSlotBytes<Reducer> <= kSharedBytes,
                "two states must fit in a block's 48 KiB of shared memory");

  Loader loader;
  Reducer reducer;
  Storer storer;
};

template <class AnyOperation>
struct KernelArguments {
  Tiling tiling;
  Scratch scratch;
  AnyOperation operation;
};

template <class Shape, class AnyOperation>
__global__ void __launch_bounds__(kMaxBlockThreads, Shape::kResidentBlocks)
    reduce_kernel(AXFOLD_GRID_CONSTANT KernelArguments<AnyOperation> arguments) {
  const AnyOperation& operation = arguments.operation;
  gpu::reduce<Shape::shape(), int64>(arguments.tiling, arguments.scratch, operation.loader,
                                     Boxing<decltype(operation.reducer)>{operation.reducer},
                                     operation.storer);
}

// A thread for each sequence of fewer than kBound elements, where a vector may not fit.
template <int kBound, class AnyOperation>
__global__ void __launch_bounds__(kMaxBlockThreads)
    reduce_few_kernel(AXFOLD_GRID_CONSTANT KernelArguments<AnyOperation> arguments) {
  const AnyOperation& operation = arguments.operation;
  const auto length = static_cast<int>(arguments.tiling.length);
  const int64 output = int64{block_index()} * block_threads() + thread_index();
  if (output >= arguments.tiling.outputs) return;
  if (length > 0) {
    const Boxing<decltype(operation.reducer)> reducer{operation.reducer};
    const auto cursor = operation.loader.sequence(output);
    const auto leaf = [&](int i) { return reducer.lift(operation.loader.one(cursor, i)); };
    operation.storer.put(output,
                         reducer.finish(fold_few<kBound / 2>(reducer, leaf, length), length));
  } else if constexpr (requires { operation.reducer.empty(); }) {
    operation.storer.put(output, operation.reducer.empty());
  }
}

AXFOLD_LAUNCHER inline GpuStatus find_hardware(Hardware& hardware) {
  hardware.warp_size = kWarpSize;
  int device = 0;
  if (const GpuStatus status = AXFOLD_VENDOR(GetDevice)(&device); status != kSuccess) return status;
  return AXFOLD_VENDOR(DeviceGetAttribute)(&hardware.multiprocessors, kMultiprocessorCount, device);
}

AXFOLD_INLINE Launch launch_for_few(int64 outputs, int64 length) {
  Launch launch;
  launch.tiling.outputs = outputs;
  launch.tiling.length = length;
  launch.threads =
      static_cast<int>(round_up<int64>(lesser<int64>(outputs, kMaxBlockThreads), kWarpSize));
  launch.blocks = ceil_div<int64>(outputs, kMaxBlockThreads);
  return launch;
}

AXFOLD_INLINE bool fits_in_a_grid(int64 blocks) { return blocks < int64{1} << kGridBits; }

AXFOLD_INLINE std::size_t counter_bytes(const Launch& launch) {
  return static_cast<std::size_t>(round_up<int64>(4 * launch.counters, kLoadBytes));
}

// For memory of any alignment.
AXFOLD_INLINE std::size_t workspace_bytes(const Launch& launch) {
  if (launch.merge_levels == 0) return 0;
  return kLoadBytes + counter_bytes(launch) + static_cast<std::size_t>(launch.scratch_state_bytes);
}

AXFOLD_INLINE char* aligned_scratch(void* workspace) {
  return reinterpret_cast<char*>(round_up<uint64>(reinterpret_cast<uint64>(workspace), kLoadBytes));
}

template <class Arguments>
AXFOLD_LAUNCHER GpuStatus start_kernel(void (*kernel)(Arguments), int64 blocks, int threads,
                                       int shared_bytes, Arguments& arguments, GpuStream stream) {
  const dim3 grid(static_cast<unsigned>(blocks));
  const dim3 block(static_cast<unsigned>(threads));
  const auto shared = static_cast<std::size_t>(shared_bytes);
#if defined(__CUDA_ARCH__)
  kernel<<<grid, block, shared, stream>>>(arguments);
  return cudaGetLastError();
#else
  // Unlike cudaGetLastError, this does not report what an earlier call of the user's left behind.
  void* addresses[] = {&arguments};
  return AXFOLD_VENDOR(LaunchKernel)(reinterpret_cast<const void*>(kernel), grid, block, addresses,
                                     shared, stream);
#endif
}

// The same for a kernel that calls wait_for_earlier_kernels(), which saves a microsecond. Code that
// was compiled for a GPU before Hopper does not wait, wherever it runs.
template <class Arguments>
AXFOLD_LAUNCHER GpuStatus start_kernel_early(void (*kernel)(Arguments), int64 blocks, int threads,
                                             int shared_bytes, Arguments& arguments,
                                             GpuStream stream) {
#if !defined(__HIP__) && !defined(__CUDA_ARCH__)
  // To ask each time would cost as much.
  thread_local struct {
    decltype(kernel) asked;
    int device;
    cudaFuncAttributes compiled;
  } latest;
  int device = 0;
  GpuStatus status = cudaGetDevice(&device);
  if (status == kSuccess && (latest.asked != kernel || latest.device != device))
    status = cudaFuncGetAttributes(&latest.compiled, kernel);
  if (status != kSuccess) return status;
  latest.asked = kernel;
  latest.device = device;
  if (latest.compiled.ptxVersion >= 90) {
    cudaLaunchAttribute early{};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    const dim3 grid(static_cast<unsigned>(blocks));
    const dim3 block(static_cast<unsigned>(threads));
    const auto shared = static_cast<std::size_t>(shared_bytes);
    const cudaLaunchConfig_t launch{grid, block, shared, stream, &early, 1};
    void* addresses[] = {&arguments};
    return cudaLaunchKernelExC(&launch, reinterpret_cast<const void*>(kernel), addresses);
  }
#endif
  return gpu::start_kernel(kernel, blocks, threads, shared_bytes, arguments, stream);
}

template <class AnyOperation>
AXFOLD_LAUNCHER GpuStatus enqueue(void (*kernel)(KernelArguments<AnyOperation>),
                                  const Launch& launch, const AnyOperation& operation,
                                  void* workspace, GpuStream stream) {
  KernelArguments<AnyOperation> arguments{launch.tiling, {}, operation};
  if (launch.merge_levels > 0) {
    auto* const counters = reinterpret_cast<uint32*>(aligned_scratch(workspace));
    arguments.scratch = {counters, counters + counter_bytes(launch) / sizeof(uint32)};
    const GpuStatus status = AXFOLD_VENDOR(MemsetAsync)(counters, 0, counter_bytes(launch), stream);
    if (status != kSuccess) return status;
  }
  return gpu::start_kernel(kernel, launch.blocks, launch.threads, launch.shared_bytes, arguments,
                           stream);
}

}  // namespace axfold::detail::gpu
