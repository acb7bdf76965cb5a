// Reduces one sequence from an iterator, under CUB's protocol for temporary storage.
#pragma once

#include <iterator>
#include <type_traits>

#include "axfold/detail/nvcc/launch.cuh"
#include "axfold/detail/nvcc/strict.cuh"

namespace axfold::detail::gpu {

// Far more than a grid can cover, and little enough for the tiling's arithmetic.
inline constexpr int64 kLongestSequence = int64{1} << 48;

template <class Iterator>
using ValueOf = std::remove_cv_t<typename std::iterator_traits<Iterator>::value_type>;

// An output iterator that takes anything has void, or an empty class, as its value type.
template <class Iterator, class Otherwise>
using OutputOf = If<std::is_void_v<ValueOf<Iterator>> || std::is_empty_v<ValueOf<Iterator>>,
                    Otherwise, ValueOf<Iterator>>;

// kAlignment is that of each vector.
template <class T, int kAlignment>
struct PointerLoader {
  using Element = Boxed<T>;

  const T* data;

  [[nodiscard]] AXFOLD_DEVICE const T* sequence(int64 /*output*/) const { return data; }

  [[nodiscard]] AXFOLD_DEVICE Element one(const T* cursor, int64 position) const {
    return load_input<Element, alignof(T)>(reinterpret_cast<const char*>(cursor + position));
  }

  template <int kCount>
  [[nodiscard]] AXFOLD_DEVICE auto along(const T* cursor, int64 position) const {
    return load_input<Vector<Element, kCount>, kAlignment>(
        reinterpret_cast<const char*>(cursor + position));
  }
};

template <class Iterator>
struct IteratorLoader {
  using Element = Boxed<ValueOf<Iterator>>;

  Iterator first;

  [[nodiscard]] AXFOLD_DEVICE Iterator sequence(int64 /*output*/) const { return first; }

  [[nodiscard]] AXFOLD_DEVICE Element one(Iterator cursor, int64 position) const {
    // Boxed where it lies, it would be loaded byte by byte.
    const ValueOf<Iterator> value = cursor[position];
    return gpu::box(value);
  }

  template <int kCount>
  [[nodiscard]] AXFOLD_DEVICE auto along(const Iterator& cursor, int64 position) const {
    return gpu::vector_of<kCount>([&](int i) { return one(cursor, position + i); });
  }
};

template <class Input>
inline constexpr bool kIsPointer =
    kSame<Input, ValueOf<Input>*> || kSame<Input, const ValueOf<Input>*>;

// For any alignment.
template <class Input>
using LoaderOf = If<kIsPointer<Input>, PointerLoader<ValueOf<Input>, alignof(ValueOf<Input>)>,
                    IteratorLoader<Input>>;

template <class Iterator>
struct IteratorStorer {
  Iterator out;

  template <class Result>
  AXFOLD_DEVICE void put(int64 /*output*/, const Result& result) const {
    using Output = OutputOf<Iterator, Result>;
    Iterator place = out;
    if constexpr (strict::AnyFloat<Output> && strict::AnyFloat<Result>) {
      *place = strict::result<Output>(result);
    } else {
      *place = result;
    }
  }
};

// The kernel and the storage for a sequence of T.
template <class T, class Reducer, bool kInMemory>
struct SequenceTiler {
  // An iterator's elements are loaded one by one, and more of them would only spread a warp's
  // loads.
  static constexpr int kVector = how_many(kLoadBytes, sizeof(T), kInMemory ? kLoadBytes : 4);
  using Shape = RowsFor<kVector, sizeof(T), kSlotBytes<Reducer>>;

  Hardware hardware;

  [[nodiscard]] AXFOLD_INLINE Launch launch(int64 length, const Tuning& tuning = {}) const {
    if (length < kVector) return launch_for_few(1, length);
    const ProblemTraits traits = traits_for_compiled(1, length, sizeof(T), kSlotBytes<Reducer>);
    return Chooser(traits, hardware, tuning).choose_for(Shape::shape());
  }

  // Callers keep storage for shorter sequences, whose smaller splits can be greater in number. It
  // is never 0 bytes, for which an allocator may give the null pointer that means a query.
  [[nodiscard]] AXFOLD_INLINE std::size_t storage_bytes(const Launch& chosen) const {
    constexpr Tuning kSmallSplits{.rows = {.nodes = 1}};
    constexpr int64 kSplit = kSmallSplits.threads / kWarpSize * Shape::kNode;
    const int64 busiest = 2 * kSplit * kSmallSplits.fill_blocks * hardware.multiprocessors;
    const Launch shorter = launch(lesser(chosen.tiling.length, busiest), kSmallSplits);
    return greater<std::size_t>(greater(workspace_bytes(chosen), workspace_bytes(shorter)), 1);
  }
};

// Sets `bytes` for a query. True if there is storage, and enough; else `status` says which.
AXFOLD_INLINE bool claim_storage(const void* storage, std::size_t& bytes, std::size_t needed,
                                 GpuStatus& status) {
  if (storage == nullptr) bytes = needed;
  status = bytes < needed ? kInvalidValue : kSuccess;
  return storage != nullptr && status == kSuccess;
}

template <class Input, class Count, class Reducer, class Storer>
AXFOLD_LAUNCHER GpuStatus reduce_sequence(void* storage, std::size_t& storage_bytes, Input input,
                                          Count count, const Reducer& reducer, const Storer& storer,
                                          GpuStream stream) {
  static_assert(std::is_integral_v<Count>, "the number of items must be an integer");
  using T = ValueOf<Input>;
  constexpr bool kInMemory = kIsPointer<Input>;
  using Tiler = SequenceTiler<T, Reducer, kInMemory>;

  const auto length = static_cast<int64>(count);
  if (length < 0 || length > kLongestSequence) return kInvalidValue;
  Tiler tiler{};
  GpuStatus status = find_hardware(tiler.hardware);
  if (status != kSuccess) return status;
  const Launch launch = tiler.launch(length);
  if (!fits_in_a_grid(launch.blocks)) return kInvalidValue;
  if (!claim_storage(storage, storage_bytes, tiler.storage_bytes(launch), status)) return status;

  using AnyAddress = Operation<LoaderOf<Input>, Reducer, Storer>;
  if (length < Tiler::kVector) {
    return gpu::enqueue(reduce_few_kernel<Tiler::kVector, AnyAddress>, launch,
                        AnyAddress{{input}, reducer, storer}, storage, stream);
  }
  constexpr int kWidest = kWordBytes<Vector<Boxed<T>, Tiler::kVector>, kLoadBytes>;
  if constexpr (kInMemory && kWidest > alignof(T)) {
    using Aligned = Operation<PointerLoader<T, kWidest>, Reducer, Storer>;
    if (reinterpret_cast<uint64>(input) % kWidest == 0) {
      return gpu::enqueue(reduce_kernel<typename Tiler::Shape, Aligned>, launch,
                          Aligned{{input}, reducer, storer}, storage, stream);
    }
  }
  return gpu::enqueue(reduce_kernel<typename Tiler::Shape, AnyAddress>, launch,
                      AnyAddress{{input}, reducer, storer}, storage, stream);
}

}  // namespace axfold::detail::gpu
