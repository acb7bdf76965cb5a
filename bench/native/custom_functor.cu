// Times the same functors through cub::DeviceReduce and axfold::DeviceReduce, on the same 1 GiB.
// Calls alternate, each figure is a median, and the two must agree.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cub/device/device_reduce.cuh>
#include <vector>

#include "axfold/device_reduce.cuh"
#include "cuda.cuh"

namespace {

using bench::allocate;
using bench::check;

constexpr std::size_t kBytes = std::size_t{1} << 30;
constexpr int kCount = kBytes / sizeof(float);
constexpr int kWarmUps = 5;
constexpr int kRounds = 41;

// Scattered values, with the extremes far from the ends.
__global__ void fill(float* data) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  const float noise = static_cast<float>(i * 2654435761U >> 8) * 0x1p-23F - 1;
  data[i] = i == kCount / 3 ? -7 : (i == kCount / 7 ? 5 : noise);
}

struct LargerMagnitude {
  __host__ __device__ float operator()(float a, float b) const { return fmaxf(fabsf(a), fabsf(b)); }
};

struct Range {
  float low;
  float high;

  bool operator==(const Range&) const = default;
};

struct Point {
  __host__ __device__ Range operator()(float x) const { return {x, x}; }
};

struct Hull {
  __host__ __device__ Range operator()(const Range& a, const Range& b) const {
    return {fminf(a.low, b.low), fmaxf(a.high, b.high)};
  }
};

// One library's side of a comparison. reduce(library, storage, bytes, out) makes the call.
template <class Library, class Result, class Reduce>
class Contender {
 public:
  explicit Contender(const Reduce& reduce) : reduce_(reduce) {
    check(reduce_(Library{}, nullptr, bytes_, out_));
    storage_ = allocate<char>(bytes_);
    check(cudaEventCreate(&start_));
    check(cudaEventCreate(&stop_));
  }

  // An untimed call goes first, so that the GPU never waits for the host between the events.
  void time() {
    check(reduce_(Library{}, storage_, bytes_, out_));
    check(cudaEventRecord(start_));
    check(reduce_(Library{}, storage_, bytes_, out_));
    check(cudaEventRecord(stop_));
    check(cudaEventSynchronize(stop_));
    check(cudaEventElapsedTime(&milliseconds_.emplace_back(), start_, stop_));
  }

  [[nodiscard]] double gigabytes_a_second() const {
    return 1e-6 * kBytes / bench::median({milliseconds_.begin() + kWarmUps, milliseconds_.end()});
  }

  [[nodiscard]] Result result() const {
    Result value{};
    check(cudaMemcpy(&value, out_, sizeof value, cudaMemcpyDeviceToHost));
    return value;
  }

 private:
  Reduce reduce_;
  Result* out_ = allocate<Result>(1);
  void* storage_ = nullptr;
  std::size_t bytes_ = 0;
  cudaEvent_t start_{};
  cudaEvent_t stop_{};
  std::vector<float> milliseconds_;
};

template <class Result, class Reduce>
bool compare(const char* name, Result expected, const Reduce& reduce) {
  Contender<cub::DeviceReduce, Result, Reduce> theirs(reduce);
  Contender<axfold::DeviceReduce, Result, Reduce> ours(reduce);
  for (int round = 0; round < kWarmUps + kRounds; ++round) {
    theirs.time();
    ours.time();
  }
  const bool right = theirs.result() == expected && ours.result() == expected;
  std::printf("%-28s CUB %6.0f GB/s   axfold %6.0f GB/s   ratio %.3f%s\n", name,
              theirs.gigabytes_a_second(), ours.gigabytes_a_second(),
              ours.gigabytes_a_second() / theirs.gigabytes_a_second(),
              right ? "" : "   WRONG RESULT");
  return right;
}

}  // namespace

int main() {
  cudaDeviceProp card{};
  check(cudaGetDeviceProperties(&card, 0));
  std::printf("%s, 1 GiB of float32, medians of %d\n", card.name, kRounds);
  float* data = allocate<float>(kCount);
  fill<<<kCount / 256, 256>>>(data);

  bool right =
      compare("Reduce, largest magnitude", 7.0F,
              [=](auto library, void* storage, std::size_t& bytes, float* out) {
                return library.Reduce(storage, bytes, data, out, kCount, LargerMagnitude{}, 0.0F);
              });
  right &= compare("TransformReduce, range", Range{-7, 5},
                   [=](auto library, void* storage, std::size_t& bytes, Range* out) {
                     return library.TransformReduce(storage, bytes, data, out, kCount, Hull{},
                                                    Point{}, Range{INFINITY, -INFINITY});
                   });
  return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
