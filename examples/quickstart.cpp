// Reduces a batch of images on each device present, and compares the bits of the results.
#include <axfold/axfold.hpp>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <random>
#include <vector>

namespace af = axfold;

namespace {

double gigabytes_per_second(const af::View& images, const af::Options& options) {
  const af::Plan plan(af::Stat::var, images, options);  // checked and compiled once
  const af::Array out(plan.result_shape(), plan.result_dtype(), images.device());
  constexpr int kRuns = 10;
  const auto start = std::chrono::steady_clock::now();
  for (int run = 0; run < kRuns; ++run) plan.run(images, out);
  af::synchronize(images.device());
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return kRuns * static_cast<double>(images.size()) * sizeof(float) / elapsed.count() / 1e9;
}

}  // namespace

int main() try {
  std::vector<float> pixels(std::size_t{256} * 3 * 224 * 224);
  std::minstd_rand random;
  std::ranges::generate(pixels, [&] { return std::generate_canonical<float, 24>(random); });
  const af::View on_host(pixels.data(), {256, 3, 224, 224});
  const af::Options per_channel{.axes = {0, 2, 3}};
  const auto on_one_thread = af::var(on_host, {.axes = {0, 2, 3}, .threads = 1}).to_vector<float>();

  bool all_agree = true;
  for (const af::Device device : af::devices()) {
    const af::Array images = af::Array::copy_of(on_host, device);
    const float mean = af::mean(images).item<float>();
    const auto variance = af::var(images, per_channel).to_vector<float>();
    const bool agrees = std::memcmp(variance.data(), on_one_thread.data(), 3 * sizeof(float)) == 0;
    all_agree = all_agree && agrees;

    std::printf("%s (%s)\n", af::name_of(device).c_str(), af::describe(device).c_str());
    std::printf("  mean of all pixels:       %.9g\n", mean);
    std::printf("  variance of each channel: %.9g %.9g %.9g, at %.1f GB/s\n", variance[0],
                variance[1], variance[2], gigabytes_per_second(images, per_channel));
    std::printf("  the bits %s those of one CPU thread\n", agrees ? "agree with" : "DIFFER from");
  }
  return all_agree ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
