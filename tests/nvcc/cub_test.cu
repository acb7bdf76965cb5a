// The same calls through cub::DeviceReduce and axfold::DeviceReduce, on data where order is moot.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/discard_iterator.h>
#include <thrust/iterator/transform_output_iterator.h>

#include <cub/device/device_reduce.cuh>
#include <limits>

#include "axfold/device_reduce.cuh"
#include "support.cuh"

namespace axfold::test {
namespace {

// call(library, storage, bytes, out) must give the same bytes with both.
template <class Result, class Call>
Result agreed(const Call& call) {
  const auto with = [&](auto library) {
    return run<Result>([&](void* storage, std::size_t& bytes, Result* out) {
      return call(library, storage, bytes, out);
    });
  };
  const Result ours = with(DeviceReduce{});
  EXPECT_EQ(bytes_of(ours), bytes_of(with(cub::DeviceReduce{})));
  return ours;
}

template <class Body>
void for_each_length(const Body& body) {
  body(0);
  for (const int length : kLengths) {
    SCOPED_TRACE(length);
    body(length);
  }
}

std::vector<std::uint8_t> random_bytes() {
  return random_values(kLongest + 3, [](unsigned bits) { return static_cast<std::uint8_t>(bits); });
}

TEST(Cub, SumAccumulatesInTheWiderOfOutputAndInput) {
  const Buffer<std::uint8_t> in(random_bytes());
  for_each_length([&](int length) {
    for (const int skew : {0, 1, 2, 3}) {
      agreed<int>([&](auto library, void* storage, std::size_t& bytes, int* out) {
        return library.Sum(storage, bytes, in.data() + skew, out, length);
      });
    }
  });
}

TEST(Cub, HalvesAndBfloats) {
  // Few enough ones for every partial sum to be exact.
  const Buffer<__half> halves(random_values(
      kLongest, [](unsigned bits) { return __half(bits % 1024 == 0 ? 1.0F : 0.0F); }));
  const Buffer<__nv_bfloat16> bfloats(random_values(
      kLongest, [](unsigned bits) { return __nv_bfloat16(static_cast<float>(bits) - 3e9F); }));
  for_each_length([&](int length) {
    agreed<__half>([&](auto library, void* storage, std::size_t& bytes, __half* out) {
      return library.Sum(storage, bytes, halves.data(), out, length);
    });
    agreed<__nv_bfloat16>([&](auto library, void* storage, std::size_t& bytes, __nv_bfloat16* out) {
      return library.Max(storage, bytes, bfloats.data(), out, length);
    });
  });
}

TEST(Cub, MinAndTheFirstOfEqualMaxima) {
  const Buffer<long> in(random_values(kLongest, [](unsigned bits) { return bits % 5000 - 2500L; }));
  const Buffer<long> maximum(1);
  const auto argmax = [&](int length) {
    return [&, length](auto library, void* storage, std::size_t& bytes, std::int64_t* index) {
      return library.ArgMax(storage, bytes, in.data(), maximum.data(), index, length);
    };
  };
  for_each_length([&](int length) {
    agreed<long>([&](auto library, void* storage, std::size_t& bytes, long* out) {
      return library.Min(storage, bytes, in.data(), out, length);
    });
    // For no items CUB 3.0 documents this result, but writes none.
    const auto index = run<std::int64_t>([&](void* storage, std::size_t& bytes, std::int64_t* out) {
      return argmax(length)(DeviceReduce{}, storage, bytes, out);
    });
    EXPECT_EQ(maximum[0], length == 0 ? std::numeric_limits<long>::lowest() : in[index]);
    EXPECT_EQ(index, length == 0 ? 1 : agreed<std::int64_t>(argmax(length)));
  });
}

struct Square {
  __host__ __device__ int operator()(int x) const { return x % 1000 * (x % 1000); }
};

struct Negate {
  __host__ __device__ long operator()(long x) const { return -x; }
};

TEST(Cub, TheInitialValueWidensTheAccumulatorBetweenFancyIterators) {
  for_each_length([&](int length) {
    const long total =
        agreed<long>([&](auto library, void* storage, std::size_t& bytes, long* out) {
          return library.TransformReduce(storage, bytes, thrust::make_counting_iterator(5),
                                         thrust::make_transform_output_iterator(out, Negate{}),
                                         length, cuda::std::plus<>{}, Square{}, 7L);
        });
    if (length == kLongest) EXPECT_LT(total, -(1L << 32));
  });
}

TEST(Cub, TooLittleStorageIsTheSameErrorAndWritesNothing) {
  const Buffer<std::uint8_t> in(random_bytes());
  const Buffer<int> out(1);
  const Buffer<char> storage(1 << 20);
  const int before = out[0];
  for_each_length([&](int length) {
    const auto short_of_a_byte = [&](auto library) {
      std::size_t bytes = 0;
      check(library.Sum(nullptr, bytes, in.data(), out.data(), length));
      return library.Sum(storage.data(), --bytes, in.data(), out.data(), length);
    };
    EXPECT_EQ(short_of_a_byte(DeviceReduce{}), cudaErrorInvalidValue);
    EXPECT_EQ(out[0], before);
  });
  std::size_t bytes = 1;
  EXPECT_EQ(cub::DeviceReduce::Sum(storage.data(), bytes, in.data(), out.data(), kLongest),
            cudaErrorInvalidValue);
  bytes = 1 << 20;
  EXPECT_EQ(DeviceReduce::Sum(storage.data(), bytes, in.data(), out.data(), -1),
            cudaErrorInvalidValue);
  EXPECT_EQ(out[0], before);
}

TEST(DeviceReduce, TakesMoreItemsThan32BitsCount) {
  constexpr std::size_t kCount = (std::size_t{1} << 32) + 1003;
  const Buffer<std::uint8_t> in(kCount);
  in.set(kCount - 2, 3);
  const auto index = run<std::int64_t>([&](void* storage, std::size_t& bytes, std::int64_t* out) {
    return DeviceReduce::ArgMin(storage, bytes, in.data(), thrust::make_discard_iterator(), out,
                                kCount);
  });
  EXPECT_EQ(index, kCount - 2);
  // Zeros, so that the int does not overflow.
  check(cudaMemset(in.data(), 0, kCount - 100));
  const int total = run<int>([&](void* storage, std::size_t& bytes, int* out) {
    return DeviceReduce::Sum(storage, bytes, in.data(), out, kCount);
  });
  EXPECT_EQ(total, 99 * kUnwritten + 3);
}

TEST(DeviceReduce, ReplaysInAGraph) {
  const Buffer<std::uint8_t> in(kLongest);
  const Buffer<int> out(1);
  std::size_t bytes = 0;
  check(DeviceReduce::Sum(nullptr, bytes, in.data(), out.data(), kLongest));
  const Buffer<char> storage(bytes);
  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  check(cudaStreamCreate(&stream));
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  check(DeviceReduce::Sum(storage.data(), bytes, in.data(), out.data(), kLongest, stream));
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&runnable, graph));
  for (const int value : {1, 2, 3}) {
    check(cudaMemsetAsync(in.data(), value, kLongest, stream));
    check(cudaMemsetAsync(storage.data(), value, bytes, stream));
    check(cudaGraphLaunch(runnable, stream));
    check(cudaStreamSynchronize(stream));
    EXPECT_EQ(out[0], value * kLongest);
  }
  check(cudaGraphExecDestroy(runnable));
  check(cudaGraphDestroy(graph));
  check(cudaStreamDestroy(stream));
}

}  // namespace
}  // namespace axfold::test
