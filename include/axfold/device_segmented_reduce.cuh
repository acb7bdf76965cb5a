// cub::DeviceSegmentedReduce's interface, in axfold's order. Needs nvcc or hipcc, and no library.
// See docs/nvcc.md.
#pragma once

#include <cstdint>

#include "axfold/detail/nvcc/operators.cuh"
#include "axfold/detail/nvcc/ranges.cuh"

namespace axfold {

// Segment s is the items from begins[s] up to ends[s], and is empty unless that is later. The
// offsets are trusted. Each result has the bits of DeviceReduce on that segment alone, and storage,
// operators and errors are as there.
struct DeviceSegmentedReduce {
  template <class Input, class Output, class Begins, class Ends, class Join, class T>
  AXFOLD_LAUNCHER static GpuStatus Reduce(void* storage, std::size_t& bytes, Input in, Output out,
                                          std::int64_t segments, Begins begins, Ends ends,
                                          Join join, T initial, GpuStream stream = nullptr) {
    using namespace detail::gpu;
    const FoldingFrom<ValueOf<Input>, Join, Identity, T> reducer{{join, {}},
                                                                 detail::gpu::box(initial)};
    return reduce_ranges(storage, bytes, in, segments, begins, ends, reducer,
                         ResultsStorer<Output>{out}, stream);
  }

  template <class Input, class Output, class Begins, class Ends>
  AXFOLD_LAUNCHER static GpuStatus Sum(void* storage, std::size_t& bytes, Input in, Output out,
                                       std::int64_t segments, Begins begins, Ends ends,
                                       GpuStream stream = nullptr) {
    using namespace detail::gpu;
    const Adding<ValueOf<Input>, OutputOf<Output, ValueOf<Input>>> reducer{};
    return reduce_ranges(storage, bytes, in, segments, begins, ends, reducer,
                         ResultsStorer<Output>{out}, stream);
  }

  template <class Input, class Output, class Begins, class Ends>
  AXFOLD_LAUNCHER static GpuStatus Min(void* storage, std::size_t& bytes, Input in, Output out,
                                       std::int64_t segments, Begins begins, Ends ends,
                                       GpuStream stream = nullptr) {
    using namespace detail::gpu;
    const Bounding<ValueOf<Input>, false> reducer{};
    return reduce_ranges(storage, bytes, in, segments, begins, ends, reducer,
                         ResultsStorer<Output>{out}, stream);
  }

  template <class Input, class Output, class Begins, class Ends>
  AXFOLD_LAUNCHER static GpuStatus Max(void* storage, std::size_t& bytes, Input in, Output out,
                                       std::int64_t segments, Begins begins, Ends ends,
                                       GpuStream stream = nullptr) {
    using namespace detail::gpu;
    const Bounding<ValueOf<Input>, true> reducer{};
    return reduce_ranges(storage, bytes, in, segments, begins, ends, reducer,
                         ResultsStorer<Output>{out}, stream);
  }

  // These two write pairs with a `key` and a `value`, such as cub::KeyValuePair. The key is the
  // index within the segment.
  template <class Input, class Output, class Begins, class Ends>
  AXFOLD_LAUNCHER static GpuStatus ArgMin(void* storage, std::size_t& bytes, Input in, Output out,
                                          std::int64_t segments, Begins begins, Ends ends,
                                          GpuStream stream = nullptr) {
    using namespace detail::gpu;
    using Storer = KeyValueStorer<Output, ValueOf<Input>>;
    const Locating<ValueOf<Input>, typename Storer::Value, false> reducer{};
    return reduce_ranges(storage, bytes, in, segments, begins, ends, reducer, Storer{out}, stream);
  }

  template <class Input, class Output, class Begins, class Ends>
  AXFOLD_LAUNCHER static GpuStatus ArgMax(void* storage, std::size_t& bytes, Input in, Output out,
                                          std::int64_t segments, Begins begins, Ends ends,
                                          GpuStream stream = nullptr) {
    using namespace detail::gpu;
    using Storer = KeyValueStorer<Output, ValueOf<Input>>;
    const Locating<ValueOf<Input>, typename Storer::Value, true> reducer{};
    return reduce_ranges(storage, bytes, in, segments, begins, ends, reducer, Storer{out}, stream);
  }
};

}  // namespace axfold
