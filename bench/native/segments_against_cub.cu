// Sums of 1 GiB of float32 by segments and by int32 keys, beside CUB's, as CSV of microseconds. The
// host times calls made back to back. Each library has its outputs and scratch ready.
#include <algorithm>
#include <axfold/axfold.hpp>
#include <axfold/device_reduce.cuh>
#include <axfold/device_segmented_reduce.cuh>
#include <cmath>
#include <cstdio>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>
#include <functional>
#include <random>
#include <vector>

#include "cuda.cuh"

namespace {

namespace af = axfold;
using bench::check;

constexpr int kItems = 1 << 28;
constexpr int kRounds = 5;
constexpr double kSampleSeconds = 3e-3;

using Call = std::function<void()>;
using Length = std::function<double(double uniform)>;

Length geometric(double mean) {
  return [mean](double uniform) { return 1 + std::log(uniform) / std::log1p(-1 / mean); };
}

std::vector<int> offsets_of(const Length& length) {
  std::mt19937 random(1);
  std::vector<int> offsets{0};
  while (offsets.back() < kItems) {
    const double uniform = (static_cast<double>(random()) + 1) / 0x1p32;
    offsets.push_back(static_cast<int>(std::min<double>(offsets.back() + length(uniform), kItems)));
  }
  return offsets;
}

__global__ void number_segments(const int* offsets, int segments, int* keys) {
  const auto item = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  int first = 0;
  for (int step = kItems; step > 0; step /= 2) {
    if (first + step < segments && offsets[first + step] <= item) first += step;
  }
  keys[item] = first;
}

// They must all write the same sums to `out`.
bool print_times(const std::vector<Call>& calls, float* out, int count) {
  std::vector<float> first;
  std::vector<int> repeats;
  for (const Call& call : calls) {
    std::vector<float> sums(static_cast<std::size_t>(count));
    check(cudaMemset(out, 0xff, sums.size() * sizeof(float)));  // NaN
    call();
    check(cudaMemcpy(sums.data(), out, sums.size() * sizeof(float), cudaMemcpyDeviceToHost));
    if (first.empty()) first = sums;
    if (sums != first) return false;
    repeats.push_back(1 + static_cast<int>(kSampleSeconds / bench::seconds_each(call, 1, nullptr)));
  }
  std::vector<std::vector<double>> times(calls.size());
  for (int round = 0; round < kRounds; ++round) {
    for (std::size_t i = 0; i < calls.size(); ++i) {
      times[i].push_back(bench::seconds_each(calls[i], repeats[i], nullptr));
    }
  }
  for (const std::vector<double>& seconds : times)
    std::printf(",%.1f", 1e6 * bench::median(seconds));
  std::puts("");
  return true;
}

}  // namespace

int main() {
  float* const in = bench::allocate<float>(kItems);
  float* const out = bench::allocate<float>(kItems);
  int* const offsets = bench::allocate<int>(kItems + 1);
  int* const keys = bench::allocate<int>(kItems);
  int* const unique = bench::allocate<int>(kItems);
  int* const runs = bench::allocate<int>(1);
  bench::fill_exactly<<<kItems / 256, 256>>>(in);

  const std::pair<const char*, Length> kinds[] = {
      {"Mean length 4", geometric(4)},
      {"Mean length 100", geometric(100)},
      {"Mean length 10^5", geometric(1e5)},
      {"Power law", [](double uniform) { return std::min(std::pow(uniform, -1.25), 0x1p22); }},
      {"Mean length 20", geometric(20)},
      {"Mean length 1000", geometric(1000)},
      {"One segment", [](double /*uniform*/) { return kItems; }}};
  std::puts("Segments,Count,Plan,DeviceSegmentedReduce,CUB segmented,ReduceByKey,CUB by key");
  for (const auto& [name, length] : kinds) {
    const std::vector<int> cuts = offsets_of(length);
    const int count = static_cast<int>(cuts.size()) - 1;
    check(cudaMemcpy(offsets, cuts.data(), cuts.size() * sizeof(int), cudaMemcpyHostToDevice));
    number_segments<<<kItems / 256, 256>>>(offsets, count, keys);

    const af::Device gpu = af::Device::cuda();
    const af::View input(in, {kItems}, gpu);
    const af::Plan plan(af::Stat::sum, input, {.offsets = af::View(offsets, {count + 1}, gpu)});
    const auto by_offsets = [=](auto library) {
      return bench::with_storage([=](void* storage, std::size_t& bytes) {
        return library.Sum(storage, bytes, in, out, count, offsets, offsets + 1);
      });
    };
    const auto by_keys = [=](auto library) {
      return bench::with_storage([=](void* storage, std::size_t& bytes) {
        return library.ReduceByKey(storage, bytes, keys, unique, in, out, runs, cuda::std::plus<>{},
                                   kItems);
      });
    };
    std::printf("%s,%d", name, count);
    if (!print_times(
            {[&] { plan.run(input, af::View(out, {count}, gpu)); },
             by_offsets(af::DeviceSegmentedReduce{}), by_offsets(cub::DeviceSegmentedReduce{}),
             by_keys(af::DeviceReduce{}), by_keys(cub::DeviceReduce{})},
            out, count)) {
      std::puts(": the sums differ");
      return EXIT_FAILURE;
    }
  }
  return EXIT_SUCCESS;
}
