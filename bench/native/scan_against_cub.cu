// The cumulative sum of 1 GiB of float32 beside cub::DeviceScan's, as CSV of microseconds. Each
// library has its output and scratch ready.
#include <axfold/axfold.hpp>
#include <cstdio>
#include <cub/device/device_scan.cuh>
#include <functional>
#include <vector>

#include "cuda.cuh"

int main() {
  namespace af = axfold;
  constexpr int kItems = 1 << 28;
  float* const in = bench::allocate<float>(kItems);
  float* const out = bench::allocate<float>(kItems);
  bench::fill_exactly<<<kItems / 256, 256>>>(in);

  const af::View input(in, {kItems}, af::Device::cuda());
  const af::View result(out, {kItems}, af::Device::cuda());
  const af::Plan plan(af::Stat::sum, input, {.prefixes = af::Prefixes{}});
  const af::Workspace workspace{bench::allocate<char>(plan.workspace_bytes()),
                                plan.workspace_bytes()};
  const std::function<void()> calls[] = {
      [&] { plan.run(input, result, {.workspace = workspace}); },
      bench::with_storage([=](void* storage, std::size_t& bytes) {
        return cub::DeviceScan::InclusiveSum(storage, bytes, in, out, kItems);
      })};

  float totals[2];
  std::vector<double> times[2];
  for (int round = 0; round < 5; ++round) {
    for (int i = 0; i < 2; ++i) {
      bench::check(cudaMemset(out + kItems - 1, 0xff, sizeof(float)));  // NaN
      times[i].push_back(bench::seconds_each(calls[i], 4, nullptr));
      bench::check(cudaMemcpy(totals + i, out + kItems - 1, sizeof(float), cudaMemcpyDeviceToHost));
    }
    if (totals[0] != totals[1]) return std::puts("the totals differ"), EXIT_FAILURE;
  }
  std::printf("Plan,CUB\n%.1f,%.1f\n", 1e6 * bench::median(times[0]),
              1e6 * bench::median(times[1]));
  return EXIT_SUCCESS;
}
