// DeviceReduce and the warp and block folds, bit for bit against the plain fold. It is compiled
// with
// --use_fast_math, which must change nothing, and with -rdc=true.
#include <thrust/iterator/transform_iterator.h>

#include <functional>
#include <limits>

#include "axfold/device_reduce.cuh"
#include "axfold/thread_folds.cuh"
#include "support.cuh"

namespace axfold::test {
namespace {

using std::uint32_t;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kTiny = std::numeric_limits<float>::denorm_min();
constexpr auto kOtherNan = std::bit_cast<float>(0xFFC00123U);
constexpr auto kNan = std::bit_cast<float>(0x7FC00000U);

template <class T>
std::vector<T> random_floats(std::size_t count) {
  return random_values(count, [](unsigned bits) { return static_cast<T>(bits) / 3e9F - T{0.7F}; });
}

std::vector<uint32_t> random_words(std::size_t count) {
  return random_values(count, [](unsigned bits) { return bits; });
}

template <class T, class Input>
T sum(Input in, long count) {
  return run<T>([&](void* storage, std::size_t& bytes, T* out) {
    return DeviceReduce::Sum(storage, bytes, in, out, count);
  });
}

template <class T>
void expect_plain_sums() {
  const std::vector<T> values = random_floats<T>(kLongest + 1);
  const Buffer<T> in(values);
  for (const int length : kLengths) {
    for (const int skew : {0, 1}) {
      EXPECT_EQ(bytes_of(sum<T>(in.data() + skew, length)),
                bytes_of(plain_fold(values.data() + skew, length, std::plus<>{})))
          << length << " from " << skew;
    }
  }
}

TEST(Order, SumsOfFloats) { expect_plain_sums<float>(); }
TEST(Order, SumsOfDoubles) { expect_plain_sums<double>(); }

struct Triple {
  __host__ __device__ float operator()(float x) const { return 3 * x; }
};

TEST(Order, AnIteratorsProductIsNotFusedIntoTheSum) {
  const std::vector<float> values = random_floats<float>(2000);
  const Buffer<float> in(values);
  for (int length = 1; length <= 2000; length += 37) {
    EXPECT_EQ(sum<float>(thrust::make_transform_iterator(in.data(), Triple{}), length),
              plain_fold(0, length, [&](std::size_t i) { return 3 * values[i]; }, std::plus<>{}));
  }
}

struct Extremes {
  float sum;
  float min;
  float max;
  std::int64_t argmax;
};

void expect_extremes(const std::vector<float>& values, const Extremes& expected) {
  const Buffer<float> in(values);
  const Buffer<std::int64_t> index(1);
  const auto count = static_cast<short>(values.size());
  const float min = run<float>([&](void* storage, std::size_t& bytes, float* out) {
    return DeviceReduce::Min(storage, bytes, in.data(), out, count);
  });
  const float max = run<float>([&](void* storage, std::size_t& bytes, float* out) {
    return DeviceReduce::ArgMax(storage, bytes, in.data(), out, index.data(), count);
  });
  SCOPED_TRACE(testing::PrintToString(values));
  EXPECT_EQ(bytes_of(sum<float>(in.data(), count)), bytes_of(expected.sum));
  EXPECT_EQ(bytes_of(min), bytes_of(expected.min));
  EXPECT_EQ(bytes_of(max), bytes_of(expected.max));
  EXPECT_EQ(index[0], expected.argmax);
}

TEST(Order, ZerosSubnormalsInfinitiesAndNans) {
  using Limits = std::numeric_limits<float>;
  expect_extremes({}, {0.0F, Limits::max(), Limits::lowest(), 1});
  expect_extremes({-0.0F, -0.0F}, {-0.0F, -0.0F, -0.0F, 0});
  expect_extremes({0.0F, -0.0F, 0.0F, 0.0F, 0.0F}, {0.0F, -0.0F, 0.0F, 0});
  expect_extremes({2 * kTiny, kTiny, 3 * kTiny, 2 * kTiny}, {8 * kTiny, kTiny, 3 * kTiny, 2});
  expect_extremes(std::vector(9, kInfinity), {kInfinity, kInfinity, kInfinity, 0});
  expect_extremes(std::vector(9, -kInfinity), {-kInfinity, -kInfinity, -kInfinity, 0});
  expect_extremes({1, kInfinity, kOtherNan, 4, kNan, -5}, {kNan, kNan, kNan, 2});
}

// The length reaches a second level of merging.
TEST(Order, TheInitialValueIsJoinedLastAndOnTheLeft) {
  constexpr int kTwoLevels = (1 << 28) + 40001;
  const std::vector<uint32_t> values = random_words(kLongest);
  const Buffer<uint32_t> in(values);
  const auto reduce = [](const uint32_t* data, int length) {
    return run<uint32_t>([&](void* storage, std::size_t& bytes, uint32_t* out) {
      return DeviceReduce::Reduce(storage, bytes, data, out, length, Mix{}, 9U);
    });
  };
  EXPECT_EQ(reduce(nullptr, 0), 9U);
  for (const int length : kLengths) {
    EXPECT_EQ(reduce(in.data(), length), Mix{}(9, plain_fold(values.data(), length, Mix{})))
        << length;
  }

  // Equal blocks of 2^16 words, so that the reference folds each only once.
  constexpr int kBlock = 1 << 16;
  const Buffer<uint32_t> many(kTwoLevels);
  for (int first = 0; first < kTwoLevels; first += kBlock) {
    check(cudaMemcpyAsync(many.data() + first, in.data(),
                          sizeof(uint32_t) * std::min(kBlock, kTwoLevels - first),
                          cudaMemcpyDeviceToDevice));
  }
  std::vector blocks(kTwoLevels / kBlock, plain_fold(values.data(), kBlock, Mix{}));
  blocks.push_back(plain_fold(values.data(), kTwoLevels % kBlock, Mix{}));
  EXPECT_EQ(reduce(many.data(), kTwoLevels),
            Mix{}(9, plain_fold(blocks.data(), blocks.size(), Mix{})));
}

constexpr int kMark = 0x5B;

// It has no default constructor, and its first part marks it as having come from the data.
template <class Part, int kParts, int kAlignment>
struct alignas(kAlignment) Awkward {
  __host__ __device__ explicit Awkward(uint32_t seed) {
    parts[0] = kMark;
    for (int i = 1; i < kParts; ++i) parts[i] = static_cast<Part>(Mix{}(seed, i));
  }

  Part parts[kParts];
};

// Its call is not const.
struct MixParts {
  int* strays;

  template <class T>
  __host__ __device__ T operator()(const T& a, const T& b) {
    if (a.parts[0] != kMark || b.parts[0] != kMark) *strays = 1;
    T mixed = a;
    for (unsigned i = 1; i < sizeof a.parts / sizeof a.parts[0]; ++i) {
      mixed.parts[i] = Mix{}(a.parts[i], b.parts[i]) >> 7;
    }
    return mixed;
  }
};

template <class T>
void expect_plain_folds() {
  const std::vector<T> values = random_values(70004, [](unsigned bits) { return T(bits); });
  const Buffer<T> in(values);
  const Buffer<int> strays(std::vector{0});
  const auto join = [](const T& a, const T& b) { return MixParts{}(a, b); };
  for (const int length : kLengths) {
    if (length == kLongest) continue;
    const int skew = length % 3 == 1 ? 1 : 0;
    const T result = run<T>([&](void* storage, std::size_t& bytes, T* out) {
      return DeviceReduce::Reduce(storage, bytes, in.data() + skew, out, length,
                                  MixParts{strays.data()}, cudaStreamLegacy);
    });
    EXPECT_EQ(bytes_of(result), bytes_of(plain_fold(values.data() + skew, length, join))) << length;
  }
  EXPECT_EQ(strays[0], 0);
  std::size_t bytes = 1;
  EXPECT_EQ(DeviceReduce::Reduce(strays.data(), bytes, in.data(), in.data(), 0, MixParts{}),
            cudaErrorInvalidValue);
}

TEST(Order, AStateOfThreeBytes) { expect_plain_folds<Awkward<std::uint8_t, 3, 1>>(); }
TEST(Order, ALargeOverAlignedState) { expect_plain_folds<Awkward<uint32_t, 16, 64>>(); }

// The device runtime's query and launch, on one thread.
__global__ void launch_from_device(void* storage, std::size_t room, float* floats,
                                   const uint32_t* words, int count, float* total, uint32_t* mixed,
                                   cudaError_t* statuses) {
  std::size_t bytes = 0;
  statuses[0] = DeviceReduce::Sum(nullptr, bytes, floats, total, count);
  if (bytes > room) return;
  statuses[1] = DeviceReduce::Sum(storage, bytes, floats, total, count);
  statuses[2] = DeviceReduce::Reduce(storage, room, words, mixed, count, Mix{}, 9U);
}

TEST(Order, LaunchedFromAKernel) {
  constexpr std::size_t kRoom = 1 << 16;
  const std::vector<float> floats = random_floats<float>(kLongest);
  const std::vector<uint32_t> words = random_words(kLongest);
  const Buffer<float> float_in(floats);
  const Buffer<uint32_t> word_in(words);
  for (const int length : {3, 1025, kLongest}) {
    const Buffer<char> storage(kRoom);
    const Buffer<float> total(1);
    const Buffer<uint32_t> mixed(1);
    const Buffer<cudaError_t> statuses(3);
    launch_from_device<<<1, 1>>>(storage.data(), kRoom, float_in.data(), word_in.data(), length,
                                 total.data(), mixed.data(), statuses.data());
    check(cudaDeviceSynchronize());
    for (const int call : {0, 1, 2}) EXPECT_EQ(statuses[call], cudaSuccess) << call;
    EXPECT_EQ(total[0], plain_fold(floats.data(), length, std::plus<>{}));
    EXPECT_EQ(mixed[0], Mix{}(9, plain_fold(words.data(), length, Mix{})));
  }
}

__device__ int flat_thread() { return threadIdx.y * blockDim.x + threadIdx.x; }

// Each of these counts the threads whose result is not the expected one.
__global__ void fold_block_prefixes(const uint32_t* values, const uint32_t* expected, int* wrong) {
  const int threads = blockDim.x * blockDim.y;
  const uint32_t value = values[flat_thread()];
  for (int valid = 1; valid <= threads; ++valid) {
    if (block_fold(value, Mix{}, valid) != expected[valid - 1]) atomicAdd(wrong, 1);
  }
  if (block_fold(value, Mix{}) != expected[threads - 1]) atomicAdd(wrong, 1);
}

// Every third team stays out.
template <int kLanes>
__global__ void fold_warp_prefixes(const uint32_t* values, const uint32_t* expected, int* wrong) {
  if (flat_thread() / kLanes % 3 == 1) return;
  const uint32_t value = values[flat_thread() % kLanes];
  for (int valid = 1; valid <= kLanes; ++valid) {
    if (warp_fold<kLanes>(value, Mix{}, valid) != expected[valid - 1]) atomicAdd(wrong, 1);
  }
}

TEST(Order, EveryPrefixOfAWarpAndOfABlock) {
  const std::vector<uint32_t> values = random_words(1024);
  std::vector<uint32_t> prefixes;
  for (int count = 1; count <= 1024; ++count) {
    prefixes.push_back(plain_fold(values.data(), count, Mix{}));
  }
  const Buffer<uint32_t> in(values);
  const Buffer<uint32_t> expected(prefixes);
  const auto wrong_threads = [&](auto kernel, dim3 block) {
    const Buffer<int> wrong(std::vector{0});
    kernel<<<2, block>>>(in.data(), expected.data(), wrong.data());
    check(cudaGetLastError());
    return wrong[0];
  };
  for (const dim3 block : {dim3(1), dim3(20), dim3(32), dim3(7, 11), dim3(256), dim3(32, 32)}) {
    EXPECT_EQ(wrong_threads(fold_block_prefixes, block), 0) << block.x << " by " << block.y;
  }
  EXPECT_EQ(wrong_threads(fold_warp_prefixes<32>, dim3(16, 8)), 0);
  EXPECT_EQ(wrong_threads(fold_warp_prefixes<4>, dim3(44)), 0);
}

template <class T>
void expect_sound_tilings() {
  using namespace detail::gpu;
  const SequenceTiler<T, Folding<T, MixParts, Identity, T>, true> tiler{{kWarpSize, 132}};
  std::size_t most_so_far = 0;
  for (std::int64_t length = 0; length < std::int64_t{1} << 34; length += length / 64 + 1) {
    const Launch launch = tiler.launch(length);
    most_so_far = std::max(most_so_far, workspace_bytes(launch));
    ASSERT_GE(tiler.storage_bytes(launch), most_so_far) << length;
    ASSERT_LE(launch.shared_bytes, kSharedBytes) << length;
    ASSERT_LE(launch.threads, kMaxBlockThreads) << length;
    if (length >= tiler.kVector) ASSERT_GE(launch.blocks * launch.tiling.split, length);
  }
}

TEST(Host, StorageServesEveryShorterSequence) {
  expect_sound_tilings<Awkward<std::uint8_t, 3, 1>>();
  expect_sound_tilings<Awkward<uint32_t, 1, 4>>();
  expect_sound_tilings<Awkward<uint32_t, 16, 64>>();
  expect_sound_tilings<Awkward<uint32_t, 1000, 4>>();
}

}  // namespace
}  // namespace axfold::test
