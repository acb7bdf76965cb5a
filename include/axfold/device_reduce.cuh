// cub::DeviceReduce's interface, in axfold's order. Needs nvcc or hipcc, and no library.
// See docs/nvcc.md.
#pragma once

#include <cstdint>

#include "axfold/detail/nvcc/by_key.cuh"
#include "axfold/detail/nvcc/operators.cuh"

namespace axfold {

// Call each function twice. With null `storage` it only sets `bytes`, to at least 1. With that much
// device memory, of any alignment and contents, it queues the reduction on `stream`.
//
// Operators must be associative, and need not commute; `plus` adds halves as floats. Too little
// storage and a negative count give cudaErrorInvalidValue or hipErrorInvalidValue, and nothing is
// written. With nvcc's -rdc=true, kernels can call these too.
struct DeviceReduce {
  // join(initial, the fold of the items), or `initial` if there are none.
  template <class Input, class Output, class Join, class T, class Count>
    requires(!std::is_convertible_v<T, GpuStream>)
  AXFOLD_LAUNCHER static GpuStatus Reduce(void* storage, std::size_t& bytes, Input in, Output out,
                                          Count count, Join join, T initial,
                                          GpuStream stream = nullptr) {
    return TransformReduce(storage, bytes, in, out, count, join, detail::gpu::Identity{}, initial,
                           stream);
  }

  // The fold of the items. With none there is no result, and that is an invalid value.
  template <class Input, class Output, class Join, class Count>
  AXFOLD_LAUNCHER static GpuStatus Reduce(void* storage, std::size_t& bytes, Input in, Output out,
                                          Count count, Join join, GpuStream stream = nullptr) {
    using namespace detail::gpu;
    if (storage != nullptr && count == 0) return kInvalidValue;
    const Folding<ValueOf<Input>, Join, Identity, ValueOf<Input>> reducer{join, {}};
    return reduce_sequence(storage, bytes, in, count, reducer, IteratorStorer<Output>{out}, stream);
  }

  // Reduce over transform(item).
  template <class Input, class Output, class Join, class Transform, class T, class Count>
  AXFOLD_LAUNCHER static GpuStatus TransformReduce(void* storage, std::size_t& bytes, Input in,
                                                   Output out, Count count, Join join,
                                                   Transform transform, T initial,
                                                   GpuStream stream = nullptr) {
    using namespace detail::gpu;
    const FoldingFrom<ValueOf<Input>, Join, Transform, T> reducer{{join, transform},
                                                                  detail::gpu::box(initial)};
    return reduce_sequence(storage, bytes, in, count, reducer, IteratorStorer<Output>{out}, stream);
  }

  // Accumulates in the type of output + item, with halves as floats. For floating types, the bits
  // of axfold::sum.
  template <class Input, class Output, class Count>
  AXFOLD_LAUNCHER static GpuStatus Sum(void* storage, std::size_t& bytes, Input in, Output out,
                                       Count count, GpuStream stream = nullptr) {
    using namespace detail::gpu;
    const Adding<ValueOf<Input>, OutputOf<Output, ValueOf<Input>>> reducer{};
    return reduce_sequence(storage, bytes, in, count, reducer, IteratorStorer<Output>{out}, stream);
  }

  // A NaN wins, and -0 is below +0. No items give the type's largest finite value.
  template <class Input, class Output, class Count>
  AXFOLD_LAUNCHER static GpuStatus Min(void* storage, std::size_t& bytes, Input in, Output out,
                                       Count count, GpuStream stream = nullptr) {
    using namespace detail::gpu;
    return reduce_sequence(storage, bytes, in, count, Bounding<ValueOf<Input>, false>{},
                           IteratorStorer<Output>{out}, stream);
  }

  // A NaN wins, and -0 is below +0. No items give the type's lowest finite value.
  template <class Input, class Output, class Count>
  AXFOLD_LAUNCHER static GpuStatus Max(void* storage, std::size_t& bytes, Input in, Output out,
                                       Count count, GpuStream stream = nullptr) {
    using namespace detail::gpu;
    return reduce_sequence(storage, bytes, in, count, Bounding<ValueOf<Input>, true>{},
                           IteratorStorer<Output>{out}, stream);
  }

  // The first NaN, else the first of the least items. No items give Min's value, at index 1.
  template <class Input, class Output, class IndexOutput>
  AXFOLD_LAUNCHER static GpuStatus ArgMin(void* storage, std::size_t& bytes, Input in, Output out,
                                          IndexOutput index_out, std::int64_t count,
                                          GpuStream stream = nullptr) {
    return locate<false>(storage, bytes, in, out, index_out, count, stream);
  }

  // The first NaN, else the first of the greatest items. No items give Max's value, at index 1.
  template <class Input, class Output, class IndexOutput>
  AXFOLD_LAUNCHER static GpuStatus ArgMax(void* storage, std::size_t& bytes, Input in, Output out,
                                          IndexOutput index_out, std::int64_t count,
                                          GpuStream stream = nullptr) {
    return locate<true>(storage, bytes, in, out, index_out, count, stream);
  }

  // For each run of adjacent keys that are equal by ==: its first key, and the fold of its values.
  // The number of runs stays on the device.
  template <class Keys, class UniqueOutput, class Input, class Output, class CountOutput,
            class Join, class Count>
  AXFOLD_LAUNCHER static GpuStatus ReduceByKey(void* storage, std::size_t& bytes, Keys keys,
                                               UniqueOutput unique_out, Input in, Output out,
                                               CountOutput runs_out, Join join, Count count,
                                               GpuStream stream = nullptr) {
    using namespace detail::gpu;
    static_assert(std::is_integral_v<Count>, "the number of items must be an integer");
    const Folding<ValueOf<Input>, Join, Identity, ValueOf<Input>> reducer{join, {}};
    return reduce_by_key(storage, bytes, keys, unique_out, in, out, runs_out, reducer,
                         static_cast<std::int64_t>(count), stream);
  }

 private:
  template <bool kLargest, class Input, class Output, class IndexOutput>
  AXFOLD_LAUNCHER static GpuStatus locate(void* storage, std::size_t& bytes, Input in, Output out,
                                          IndexOutput index_out, std::int64_t count,
                                          GpuStream stream) {
    using namespace detail::gpu;
    const Locating<ValueOf<Input>, OutputOf<Output, ValueOf<Input>>, kLargest> reducer{};
    const PairStorer<IteratorStorer<Output>, IteratorStorer<IndexOutput>> storer{{out},
                                                                                 {index_out}};
    return reduce_sequence(storage, bytes, in, count, reducer, storer, stream);
  }
};

}  // namespace axfold
