// How often a program with an empty cache stops for the compiler.
#include <cmath>

#include "../tested_gpu.hpp"
#include "axfold/axfold.hpp"
#include "support.hpp"

namespace axfold::test {
namespace {

TEST(FirstCalls, RowsThatGrowCompileFewKernels) {
  constexpr std::int64_t kRows = 32;
  constexpr std::int64_t kLongest = 2048;
  std::vector<float> host(kRows * kLongest);
  for (std::size_t i = 0; i < host.size(); ++i) host[i] = std::sin(static_cast<float>(i));
  const Array memory = Array::copy_of(View(host), tested_gpu());

  const TemporaryDirectory cache;
  const std::string usual_cache = detail::environment("AXFOLD_CACHE_DIR");
  setenv("AXFOLD_CACHE_DIR", cache.path().c_str(), 1);
  for (std::int64_t length = 1; length <= kLongest; ++length) {
    const View rows =
        View::from_bytes(memory.data(), DType::float32, {kRows, length}, tested_gpu());
    const Plan compiled(Stat::logsumexp, rows, {.axes = {1}});
    if (length > 40 && length % 251 != 0) continue;
    EXPECT_EQ(logsumexp(rows, {.axes = {1}}).to_vector<float>(),
              logsumexp(View(host.data(), {kRows, length}), {.axes = {1}}).to_vector<float>())
        << length;
  }
  setenv("AXFOLD_CACHE_DIR", usual_cache.c_str(), 1);
  const std::size_t kernels = files_in(cache.path()).size();
  EXPECT_TRUE(kernels >= 1 && kernels <= 8) << kernels;
}

}  // namespace
}  // namespace axfold::test
