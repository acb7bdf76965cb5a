// DeviceSegmentedReduce and ReduceByKey: bit for bit against the plain fold, and against CUB where
// order is moot.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <thrust/functional.h>
#include <thrust/iterator/constant_iterator.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/discard_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_segmented_reduce.cuh>
#include <deque>
#include <limits>

#include "axfold/device_reduce.cuh"
#include "axfold/device_segmented_reduce.cuh"
#include "support.cuh"

namespace axfold::test {
namespace {

using std::uint32_t;

constexpr int kItems = 3'000'017;

std::vector<uint32_t> random_items() {
  return random_values(kItems, [](unsigned bits) { return bits; });
}

// Makes both calls of call(storage, bytes, out), and gives the first `count` results.
template <class Result, class Call>
std::vector<Result> results_of(std::size_t count, const Call& call) {
  const Buffer<Result> out(count + 1);
  const Result unwritten = out[count];
  run<char>(
      [&](void* storage, std::size_t& bytes, char*) { return call(storage, bytes, out.data()); });
  EXPECT_EQ(bytes_of(out[count]), bytes_of(unwritten));
  return out.first(count);
}

TEST(Segmented, EachHasThePlainFoldsBitsWhateverTheirOrderAndOverlap) {
  const std::vector<uint32_t> items = random_items();
  const Buffer<uint32_t> in(items);
  const std::vector<int> offsets = random_offsets(kItems);
  std::vector<int> begins(offsets.rbegin() + 1, offsets.rend());
  std::vector<int> ends(offsets.rbegin(), offsets.rend() - 1);
  begins.insert(begins.end(), {0, 1, 500});
  ends.insert(ends.end(), {kItems, kItems, 400});
  for (const int length : kLengths) {
    begins.push_back(3);
    ends.push_back(3 + length);
  }
  std::vector<uint32_t> expected;
  for (std::size_t i = 0; i < begins.size(); ++i) {
    const int length = ends[i] - begins[i];
    expected.push_back(length <= 0 ? 9 : Mix{}(9, plain_fold(&items[begins[i]], length, Mix{})));
  }

  const Buffer<int> firsts(begins);
  const Buffer<int> lasts(ends);
  // With few segments, a warp takes fewer at a time.
  for (const std::size_t count : {expected.size(), std::size_t{30}, std::size_t{0}}) {
    const std::size_t skipped = expected.size() - count;
    EXPECT_EQ(results_of<uint32_t>(count,
                                   [&](void* storage, std::size_t& bytes, uint32_t* out) {
                                     return DeviceSegmentedReduce::Reduce(
                                         storage, bytes, in.data(), out, count,
                                         firsts.data() + skipped, lasts.data() + skipped, Mix{},
                                         9U);
                                   }),
              std::vector(expected.begin() + skipped, expected.end()));
  }
}

TEST(Segmented, ArgMaxAgreesWithCubEvenWhereEmpty) {
  using Located = cub::KeyValuePair<int, int>;
  const Buffer<int> in(
      random_values(kItems, [](unsigned bits) { return static_cast<int>(bits % 300); }));
  const std::vector<int> cuts = random_offsets(kItems);
  const Buffer<int> offsets(cuts);
  const auto with = [&](auto library) {
    std::vector<Bytes<Located>> all;
    for (const Located& pair :
         results_of<Located>(cuts.size() - 1, [&](void* storage, std::size_t& bytes, Located* out) {
           return library.ArgMax(storage, bytes, in.data(), out, cuts.size() - 1, offsets.data(),
                                 offsets.data() + 1);
         }))
      all.push_back(bytes_of(pair));
    return all;
  };
  EXPECT_EQ(with(DeviceSegmentedReduce{}), with(cub::DeviceSegmentedReduce{}));
}

struct Times {
  long factor;
  __host__ __device__ long operator()(long x) const { return x * factor; }
};

// More long segments than the list has room for, in more than 2^32 items.
TEST(Segmented, SumsBetweenFancyIterators) {
  constexpr long kSegments = (1 << 20) + 999;
  constexpr long kLength = 4100;
  const auto offsets =
      thrust::make_transform_iterator(thrust::make_counting_iterator(0L), Times{kLength});
  const std::vector<long> sums =
      results_of<long>(kSegments, [&](void* storage, std::size_t& bytes, long* out) {
        return DeviceSegmentedReduce::Sum(storage, bytes, thrust::make_counting_iterator(0L), out,
                                          kSegments, offsets, offsets + 1);
      });
  for (long i = 0; i < kSegments; ++i) {
    ASSERT_EQ(sums[i], i * kLength * kLength + kLength * (kLength - 1) / 2) << i;
  }
}

TEST(Segmented, TooLittleStorageAndANegativeCountWriteNothing) {
  const Buffer<uint32_t> in(1);
  const Buffer<int> offsets(std::vector{0, 1});
  const Buffer<uint32_t> out(1);
  const uint32_t unwritten = out[0];
  const auto call = [&](void* storage, std::size_t& bytes, int segments) {
    return DeviceSegmentedReduce::Reduce(storage, bytes, in.data(), out.data(), segments,
                                         offsets.data(), offsets.data() + 1, Mix{}, 9U);
  };
  std::size_t bytes = 0;
  check(call(nullptr, bytes, 1));
  const Buffer<char> storage(bytes);
  EXPECT_EQ(call(storage.data(), bytes, -1), cudaErrorInvalidValue);
  EXPECT_EQ(call(storage.data(), --bytes, 1), cudaErrorInvalidValue);
  EXPECT_EQ(out[0], unwritten);
}

// To clear any would take a second launch.
TEST(Segmented, ShortOnesLeaveTheStorageAlone) {
  const Buffer<int> offsets(std::vector{0, 1});
  const Buffer<int> out(1);
  std::size_t bytes = 0;
  const auto call = [&](void* storage) {
    check(DeviceSegmentedReduce::Sum(storage, bytes, offsets.data() + 1, out.data(), 1,
                                     offsets.data(), offsets.data() + 1));
  };
  call(nullptr);
  const Buffer<unsigned char> storage(bytes);
  call(storage.data());
  EXPECT_EQ(out[0], 1);
  EXPECT_EQ(std::ranges::count(storage.first(bytes), kUnwritten), static_cast<long>(bytes));
}

TEST(ByKey, RunsHaveThePlainFoldsBitsAndNansStandAlone) {
  const std::vector<uint32_t> items = random_items();
  const std::vector<int> cuts = random_offsets(kItems);
  std::vector<float> keys;
  for (std::size_t i = 1; i < cuts.size(); ++i) {
    const bool is_nan = i % 7 == 0 && cuts[i] - cuts[i - 1] < 100;
    keys.resize(cuts[i],
                is_nan ? std::numeric_limits<float>::quiet_NaN() : static_cast<float>(i % 5));
  }
  // Equal keys with other bits show which of them stands for a run.
  for (std::size_t i = 0; i < keys.size(); i += 2) keys[i] = keys[i] == 0 ? -0.0F : keys[i];
  const Buffer<uint32_t> in(items);
  const Buffer<float> keys_in(keys);
  const Buffer<float> unique(kItems);
  const Buffer<int> runs(1);
  for (const int count : {0, 1, 8192, 8193, kItems}) {
    std::vector<uint32_t> expected;
    std::vector<float> firsts;
    for (int first = 0, end = 1; first < count; first = end++) {
      while (end < count && keys[end] == keys[end - 1]) ++end;
      expected.push_back(plain_fold(&items[first], end - first, Mix{}));
      firsts.push_back(keys[first]);
    }
    EXPECT_EQ(results_of<uint32_t>(expected.size(),
                                   [&](void* storage, std::size_t& bytes, uint32_t* out) {
                                     return DeviceReduce::ReduceByKey(
                                         storage, bytes, keys_in.data(), unique.data(), in.data(),
                                         out, runs.data(), Mix{}, count);
                                   }),
              expected);
    EXPECT_EQ(runs[0], std::ssize(expected));
    EXPECT_TRUE(std::ranges::equal(unique.first(firsts.size()), firsts, {}, bytes_of<float>,
                                   bytes_of<float>));
  }
}

struct Over {
  long divisor;
  __host__ __device__ long operator()(long x) const { return x / divisor; }
};

// The first streams keep counters from call to call, and each kernel reads what the last one wrote.
TEST(Streams, RunCallsBackToBackAndSideBySide) {
  constexpr int kStreams = 150;
  constexpr int kLength = 300'000;
  constexpr int kCalls = 6;
  const auto keys =
      thrust::make_transform_iterator(thrust::make_counting_iterator(0L), Over{kLength});
  const Buffer<int> offsets(std::vector{0, kLength});
  const Buffer<int> runs(kStreams);
  std::vector<uint32_t> items = random_values(kLength + kCalls, [](unsigned bits) { return bits; });
  std::deque<Buffer<uint32_t>> chains;
  for (int i = 0; i < kStreams; ++i) chains.emplace_back(items);

  // Each call appends the fold of the latest items.
  const auto call = [&](void* storage, std::size_t& bytes, int chain, int step,
                        cudaStream_t stream) {
    uint32_t* const in = chains[chain].data() + step;
    return step % 3 == 0
               ? DeviceSegmentedReduce::Reduce(storage, bytes, in, in + kLength, 1, offsets.data(),
                                               offsets.data() + 1, Mix{}, 9U, stream)
               : DeviceReduce::ReduceByKey(storage, bytes, keys, thrust::make_discard_iterator(),
                                           in, in + kLength, runs.data() + chain, Mix{}, kLength,
                                           stream);
  };
  std::size_t room = 0;
  for (int step = 0; step < kCalls; ++step) {
    std::size_t bytes = 0;
    check(call(nullptr, bytes, 0, step, nullptr));
    room = std::max(room, bytes);
    const uint32_t folded = plain_fold(&items[step], kLength, Mix{});
    items[step + kLength] = step % 3 == 0 ? Mix{}(9, folded) : folded;
  }
  const Buffer<char> storage(kStreams * room);
  std::vector<cudaStream_t> streams(kStreams);
  for (cudaStream_t& stream : streams) check(cudaStreamCreate(&stream));
  for (int first = 0; first < kCalls; first += 3) {
    for (int i = 0; i < kStreams; ++i) {
      for (int step = first; step < first + 3; ++step)
        check(call(storage.data() + i * room, room, i, step, streams[i]));
    }
  }
  for (int i = 0; i < kStreams; ++i) {
    check(cudaStreamSynchronize(streams[i]));
    check(cudaStreamDestroy(streams[i]));
    ASSERT_EQ(chains[i].first(items.size()), items) << i;
  }
}

// The first two overflow a __half, and a bfloat16 drops the 1 beside them.
template <class Half>
void expect_sums_in_float() {
  std::vector<Half> items(10'000, Half(0.F));
  items[0] = items[1] = Half(49'152.F);
  items[2] = Half(1.F);
  items[8] = items[9] = Half(-49'152.F);
  const Buffer<Half> in(items);
  const Buffer<int> offsets(std::vector{0, 10'000});
  const Buffer<int> runs(1);
  const auto total = [](const auto& call) { return static_cast<float>(run<Half>(call)); };
  EXPECT_EQ(1, total([&](void* storage, std::size_t& bytes, Half* out) {
              return DeviceReduce::Sum(storage, bytes, in.data(), out, 10'000);
            }));
  EXPECT_EQ(3, total([&](void* storage, std::size_t& bytes, Half* out) {
              return DeviceReduce::Reduce(storage, bytes, in.data(), out, 10'000,
                                          thrust::plus<Half>{}, Half(2.F));
            }));
  EXPECT_EQ(1, total([&](void* storage, std::size_t& bytes, Half* out) {
              return DeviceSegmentedReduce::Sum(storage, bytes, in.data(), out, 1, offsets.data(),
                                                offsets.data() + 1);
            }));
  // A run within a tile, and one across tiles.
  for (const long length : {10, 10'000}) {
    const auto keys =
        thrust::make_transform_iterator(thrust::make_counting_iterator(0L), Over{length});
    const auto sums = results_of<Half>(10'000 / length, [&](void* storage, std::size_t& bytes,
                                                            Half* out) {
      return DeviceReduce::ReduceByKey(storage, bytes, keys, thrust::make_discard_iterator(),
                                       in.data(), out, runs.data(), cuda::std::plus<>{}, 10'000);
    });
    EXPECT_EQ(static_cast<float>(sums[0]), 1);
  }
}

TEST(Halves, AreSummedInFloatByEveryFunction) {
  expect_sums_in_float<__half>();
  expect_sums_in_float<__nv_bfloat16>();
}

// Positions need 64 bits.
TEST(ByKey, CountsRunsBetweenFancyIteratorsAndInAGraph) {
  const long run_length = (1L << 30) + 5;
  const long count = 4 * run_length + 3;
  const auto keys =
      thrust::make_transform_iterator(thrust::make_counting_iterator(0L), Over{run_length});
  const Buffer<long> runs(1);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));
  const auto lengths = results_of<long>(5, [&](void* storage, std::size_t& bytes, long* out) {
    const auto call = [&] {
      return DeviceReduce::ReduceByKey(storage, bytes, keys, thrust::make_discard_iterator(),
                                       thrust::make_constant_iterator(1L), out, runs.data(),
                                       cuda::std::plus<>{}, count, stream);
    };
    if (storage == nullptr) return call();
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t runnable = nullptr;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    check(call());
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&runnable, graph));
    check(cudaGraphLaunch(runnable, stream));
    return cudaGraphLaunch(runnable, stream);
  });
  EXPECT_EQ(lengths, (std::vector{run_length, run_length, run_length, run_length, 3L}));
  EXPECT_EQ(runs[0], 5);
}

}  // namespace
}  // namespace axfold::test
