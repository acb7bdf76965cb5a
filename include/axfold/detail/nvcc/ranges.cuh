// Reduces ranges of an iterator, given by offsets, under CUB's protocol for temporary storage.
#pragma once

#include "axfold/detail/nvcc/segmented.cuh"
#include "axfold/detail/nvcc/sequence.cuh"

namespace axfold::detail::gpu {

template <class Iterator>
struct ResultsStorer {
  Iterator first;

  template <class Result>
  AXFOLD_DEVICE void put(int64 output, const Result& result) const {
    Iterator place = first;
    IteratorStorer<decltype(place + output)>{place + output}.put(0, result);
  }
};

// For the results of Locating.
template <class Iterator, class T>
struct KeyValueStorer {
  struct Untyped {
    int key;
    T value;
  };
  using KeyValue = OutputOf<Iterator, Untyped>;
  using Value = decltype(KeyValue::value);

  Iterator first;

  AXFOLD_DEVICE void put(int64 output, const Pair<Value, int64>& result) const {
    KeyValue pair{};
    pair.key = static_cast<decltype(pair.key)>(result.second);
    IteratorStorer<Value*>{&pair.value}.put(0, result.first);
    Iterator place = first;
    place[output] = pair;
  }
};

template <class Input, class Reducer>
using RangeShape =
    SegmentShape<1, SequenceTiler<ValueOf<Input>, Reducer, kIsPointer<Input>>::kVector,
                 sizeof(ValueOf<Input>), kSlotBytes<Reducer>>;

// Segments may overlap, leave gaps and come in any order.
template <class Begins, class Ends>
struct OffsetIterators {
  int64 segments;
  Begins begins;
  Ends ends;

  [[nodiscard]] AXFOLD_DEVICE int64 count() const { return segments; }

  [[nodiscard]] AXFOLD_DEVICE Segment<int64> at(int64 segment) const {
    const auto read = [&](auto offsets) {
      return static_cast<int64>(static_cast<ValueOf<decltype(offsets)>>(offsets[segment]));
    };
    const int64 begin = read(begins);
    return {begin, greater<int64>(read(ends) - begin, 0)};
  }
};

template <class Input, class Begins, class Ends, class Reducer, class Storer>
AXFOLD_LAUNCHER GpuStatus reduce_ranges(void* storage, std::size_t& bytes, Input input,
                                        int64 segments, Begins begins, Ends ends,
                                        const Reducer& reducer, const Storer& storer,
                                        GpuStream stream) {
  using Shape = RangeShape<Input, Reducer>;
  if (segments < 0 || segments > kLongestSequence) return kInvalidValue;
  Hardware hardware{};
  GpuStatus status = find_hardware(hardware);
  if (status != kSuccess) return status;
  const SegmentLaunch launch = Shape::launch(hardware, 1, segments, kLongestSequence);
  const auto needed = static_cast<std::size_t>(kLoadBytes + launch.bytes());
  if (!claim_storage(storage, bytes, needed, status)) return status;
  return gpu::enqueue_segments<Shape>(
      launch, OffsetIterators<Begins, Ends>{segments, begins, ends},
      Operation<LoaderOf<Input>, Reducer, Storer>{{input}, reducer, storer},
      aligned_scratch(storage), stream);
}

}  // namespace axfold::detail::gpu
