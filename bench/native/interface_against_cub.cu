// Each call of CUB's interface beside CUB's own, on 10^3 to 10^8 float32, as CSV of axfold's speed
// over CUB's. The host times calls made back to back. Each library has its scratch ready.
#include <axfold/device_reduce.cuh>
#include <axfold/device_segmented_reduce.cuh>
#include <cstdint>
#include <cstdio>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <vector>

#include "cuda.cuh"

namespace {

constexpr int kMaxItems = 1 << 27;
constexpr int kSizes[] = {1000, 10'000, 100'000, 300'000, 1'000'000, 10'000'000, 100'000'000};
constexpr int kRounds = 5;
constexpr double kSampleSeconds = 2e-3;

// Item i becomes i * factor / divisor.
__global__ void fill_ramp(int* items, int count, std::int64_t factor, int divisor) {
  const auto i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i < count) items[i] = static_cast<int>(i * factor / divisor);
}

void ramp(int* items, int count, int factor, int divisor) {
  fill_ramp<<<count / 256 + 1, 256>>>(items, count, factor, divisor);
}

// call(library, storage, bytes) makes the call.
template <class Ours, class Theirs, class Call>
void print_ratio(const Call& call) {
  const auto ready = [&](auto library) {
    return bench::with_storage(
        [=](void* storage, std::size_t& bytes) { return call(library, storage, bytes); });
  };
  const auto ours = ready(Ours{});
  const auto theirs = ready(Theirs{});
  bench::seconds_each(ours, 1, nullptr);
  bench::seconds_each(theirs, 1, nullptr);
  const int calls = 1 + static_cast<int>(kSampleSeconds / bench::seconds_each(theirs, 3, nullptr));
  std::vector<double> ratios;
  for (int round = 0; round < kRounds; ++round) {
    const double seconds = bench::seconds_each(ours, calls, nullptr);
    ratios.push_back(bench::seconds_each(theirs, calls, nullptr) / seconds);
  }
  std::printf(",%.2f", bench::median(ratios));
}

template <class Call>
void print_whole(const Call& call) {
  print_ratio<axfold::DeviceReduce, cub::DeviceReduce>(call);
}

}  // namespace

int main() {
  float* const in = bench::allocate<float>(kMaxItems);
  float* const out = bench::allocate<float>(kMaxItems);
  int* const cuts = bench::allocate<int>(kMaxItems);
  int* const unique = bench::allocate<int>(kMaxItems);
  auto* const number = bench::allocate<std::int64_t>(1);
  bench::fill_exactly<<<kMaxItems / 256, 256>>>(in);

  std::puts(
      "Items,Sum,Max,ArgMax,Keys in runs of 10,Keys in runs of 1000,"
      "1 segment,10 segments,300 segments,Segments of 100");
  for (const int items : kSizes) {
    std::printf("%d", items);
    print_whole([=](auto library, void* storage, std::size_t& bytes) {
      return library.Sum(storage, bytes, in, out, items);
    });
    print_whole([=](auto library, void* storage, std::size_t& bytes) {
      return library.Max(storage, bytes, in, out, items);
    });
    print_whole([=](auto library, void* storage, std::size_t& bytes) {
      return library.ArgMax(storage, bytes, in, out, number, items);
    });
    for (const int run : {10, 1000}) {
      ramp(cuts, items, 1, run);
      print_whole([=](auto library, void* storage, std::size_t& bytes) {
        return library.ReduceByKey(storage, bytes, cuts, unique, in, out, number,
                                   cuda::std::plus<>{}, items);
      });
    }
    for (const int segments : {1, 10, 300, items / 100}) {
      ramp(cuts, segments + 1, items, segments);
      print_ratio<axfold::DeviceSegmentedReduce, cub::DeviceSegmentedReduce>(
          [=](auto library, void* storage, std::size_t& bytes) {
            return library.Sum(storage, bytes, in, out, segments, cuts, cuts + 1);
          });
    }
    std::puts("");
  }
}
