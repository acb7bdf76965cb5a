// Launches gpu/keys/by_key.hpp's kernel, then the segments' for the runs that it leaves open, under
// CUB's protocol for temporary storage.
#pragma once

#include "axfold/detail/gpu/keys/by_key.hpp"
#include "axfold/detail/nvcc/ranges.cuh"

namespace axfold::detail::gpu {

template <class Iterator>
struct KeyIterator {
  using Key = Boxed<ValueOf<Iterator>>;

  IteratorLoader<Iterator> loader;

  [[nodiscard]] AXFOLD_DEVICE Key at(int64 position) const {
    return loader.one(loader.first, position);
  }
  AXFOLD_DEVICE static bool equal(const Key& a, const Key& b) { return unbox(a) == unbox(b); }
};

template <class UniqueOutput, class Output, class CountOutput>
struct RunsWriter {
  UniqueOutput unique_out;
  ResultsStorer<Output> results;
  CountOutput count_out;

  template <class Key>
  AXFOLD_DEVICE void key(int64 run, const Key& first) const {
    UniqueOutput out = unique_out;
    out[run] = unbox(first);
  }

  template <class Result>
  AXFOLD_DEVICE void result(int64 run, const Result& folded) const {
    results.put(run, folded);
  }

  AXFOLD_DEVICE void count(int64 runs) const {
    CountOutput out = count_out;
    *out = static_cast<OutputOf<CountOutput, int64>>(runs);
  }
};

// The open runs as the segments' kernel sees them: its cuts, and its storer.
template <class Output>
struct OpenSegments {
  OpenRuns open;
  ResultsStorer<Output> results;

  [[nodiscard]] AXFOLD_DEVICE int64 count() const { return *open.listed; }

  [[nodiscard]] AXFOLD_DEVICE Segment<int64> at(int64 segment) const {
    return {open.list[segment].begin, open.list[segment].end - open.list[segment].begin};
  }

  template <class Result>
  AXFOLD_DEVICE void put(int64 segment, const Result& result) const {
    results.put(open.list[segment].number, result);
  }
};

// A multiprocessor of Turing holds only 1024 threads.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 750
inline constexpr int kNarrowTilesResident = 4;
#else
inline constexpr int kNarrowTilesResident = 5;
#endif

template <class Keys, class Input, class Reducer>
struct KeyShape {
  static constexpr int kWidest =
      greater<int>(greater(sizeof(ValueOf<Keys>), sizeof(ValueOf<Input>)), kSlotBytes<Reducer>);
  static constexpr int kRows = how_many(64, kWidest, 16);
  static constexpr int kResidentBlocks = kWidest <= 8 ? kNarrowTilesResident : 2;

  using Tile = KeyTile<kRows, Boxed<typename Reducer::State>>;
};

template <class Keys, class AnyOperation>
struct KeyArguments {
  KeyTiling tiling;
  KeyIterator<Keys> keys;
  AnyOperation operation;
};

template <class Shape, class Arguments>
__global__ void __launch_bounds__(kMaxBlockThreads, Shape::kResidentBlocks)
    by_key_kernel(AXFOLD_GRID_CONSTANT Arguments arguments) {
  wait_for_earlier_kernels();
  const auto& operation = arguments.operation;
  gpu::reduce_tile_by_key<kWarpSize, Shape::kRows>(
      arguments.tiling, arguments.keys, operation.loader,
      Boxing<decltype(operation.reducer)>{operation.reducer}, operation.storer);
  restore_zeros<kWarpSize>(arguments.tiling);
}

// Enough for two million small items.
inline constexpr int kKeptKeyBytes = 4096;

template <class Keys, class UniqueOutput, class Input, class Output, class CountOutput,
          class Reducer>
AXFOLD_LAUNCHER GpuStatus reduce_by_key(void* storage, std::size_t& bytes, Keys keys,
                                        UniqueOutput unique_out, Input input, Output out,
                                        CountOutput runs_out, const Reducer& reducer, int64 length,
                                        GpuStream stream) {
  using Shape = KeyShape<Keys, Input, Reducer>;
  using OpenShape = RangeShape<Input, Reducer>;
  if (length < 0 || length > kLongestSequence) return kInvalidValue;
  const auto tiles = greater<int64>(ceil_div<int64>(length, Shape::Tile::kSize), 1);
  if (!fits_in_a_grid(tiles)) return kInvalidValue;
  Hardware hardware{};
  GpuStatus status = find_hardware(hardware);
  if (status != kSuccess) return status;

  // The storage has the zeros, the segments' scratch, and the open runs after their number. The
  // zeros are a tally, two counts of blocks, and the prefix counts.
  const SegmentLaunch launch = OpenShape::launch(hardware, 1, tiles, length);
  const auto zero_bytes =
      round_up<int64>(sizeof(Tally) + 8 * (2 + RunPrefixCounts::words_for(tiles)), kLoadBytes);
  const int64 open_offset = zero_bytes + round_up<int64>(launch.bytes(), kLoadBytes);
  const int64 needed = kLoadBytes + open_offset + 8 + tiles * int64{sizeof(OpenRun)};
  if (!claim_storage(storage, bytes, static_cast<std::size_t>(needed), status)) return status;
  char* const scratch = aligned_scratch(storage);
  if (stream == nullptr) stream = AXFOLD_DEFAULT_STREAM;
  char* zeros = scratch;
  status = gpu::provide_zeros<kKeptKeyBytes>(zeros, zero_bytes, stream);
  if (status != kSuccess) return status;
  auto* const words = reinterpret_cast<uint64*>(zeros + sizeof(Tally));
  auto* const listed = reinterpret_cast<int64*>(scratch + open_offset);
  const OpenRuns open{listed, reinterpret_cast<OpenRun*>(listed + 1)};
  auto* const ended_blocks = zeros == scratch ? nullptr : reinterpret_cast<uint32*>(words + 1);

  using Writer = RunsWriter<UniqueOutput, Output, CountOutput>;
  KeyArguments<Keys, Operation<LoaderOf<Input>, Reducer, Writer>> arguments{
      {length, words, {words + 2, tiles}, open, ended_blocks},
      {{keys}},
      {{input}, reducer, {unique_out, {out}, runs_out}}};
  status =
      gpu::start_kernel_early(by_key_kernel<Shape, decltype(arguments)>, tiles, kMaxBlockThreads,
                              sizeof(typename Shape::Tile), arguments, stream);
  if (status != kSuccess) return status;

  const OpenSegments<Output> segments{open, {out}};
  return gpu::start_segments<OpenShape>(
      launch, segments,
      Operation<LoaderOf<Input>, Reducer, OpenSegments<Output>>{{input}, reducer, segments},
      scratch + zero_bytes, zeros, stream);
}

}  // namespace axfold::detail::gpu
