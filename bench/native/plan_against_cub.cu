// A full float32 sum from a plan and from cub::DeviceReduce::Sum, by size, as CSV. The host times
// calls made back to back, until the last has ended. Each library has its output and scratch ready.
#include <algorithm>
#include <axfold/axfold.hpp>
#include <cstdio>
#include <cstdlib>
#include <cub/device/device_reduce.cuh>
#include <vector>

#include "cuda.cuh"
#include "timing.hpp"

namespace {

namespace af = axfold;
using bench::check;
using bench::seconds_each;

constexpr int kMaxFloats = 1 << 28;
constexpr int kRounds = 9;
constexpr double kSampleSeconds = 3e-3;

std::vector<int> sizes() {
  std::vector<int> counts{3, 100, 1000, 5000, 50'001, 100'000, 1'000'003, 3'000'000, 100'000'000};
  for (int count = 1; count <= kMaxFloats; count *= 2) counts.push_back(count);
  std::ranges::sort(counts);
  return counts;
}

bool compare(const float* data, int count, float* results, cudaStream_t stream) {
  const af::View input(data, {count}, af::Device::cuda());
  const af::View out(results, {}, af::Device::cuda());
  const af::Plan plan(af::Stat::sum, input);
  const af::RunOptions options{.stream = stream};
  const auto ours = [&] { plan.run(input, out, options); };

  const auto theirs = bench::with_storage([&](void* storage, std::size_t& bytes) {
    return cub::DeviceReduce::Sum(storage, bytes, data, results + 1, count, stream);
  });

  check(cudaMemsetAsync(results, 0xff, 2 * sizeof(float), stream));  // NaN
  seconds_each(ours, 3, stream);
  seconds_each(theirs, 3, stream);
  const int calls = 1 + static_cast<int>(kSampleSeconds / seconds_each(theirs, 10, stream));
  std::vector<double> our_times;
  std::vector<double> their_times;
  for (int round = 0; round < kRounds; ++round) {
    our_times.push_back(seconds_each(ours, calls, stream));
    their_times.push_back(seconds_each(theirs, calls, stream));
  }
  std::printf("%d,%.3f,%.3f\n", count, 1e6 * bench::median(our_times),
              1e6 * bench::median(their_times));

  float sums[2];
  check(cudaMemcpy(sums, results, sizeof sums, cudaMemcpyDeviceToHost));
  if (sums[0] != sums[1]) std::printf("axfold gives %g, and CUB %g\n", sums[0], sums[1]);
  return sums[0] == sums[1];
}

}  // namespace

int main() {
  cudaStream_t stream{};
  check(cudaStreamCreate(&stream));
  float* const data = bench::allocate<float>(kMaxFloats);
  float* const results = bench::allocate<float>(2);
  bench::fill_exactly<<<kMaxFloats / 256, 256, 0, stream>>>(data);
  check(cudaGetLastError());

  std::puts("Floats,axfold (us),CUB (us)");
  for (const int count : sizes()) {
    if (!compare(data, count, results, stream)) return EXIT_FAILURE;
  }
  return EXIT_SUCCESS;
}
