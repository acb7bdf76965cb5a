// The emulator must run sound kernels as a GPU would, and expose faulty ones.
#include <algorithm>
#include <numeric>

#include "caller.hpp"
#include "small_kernel.hpp"
#include "support.hpp"

namespace axfold::test {
namespace {

unsigned width() { return static_cast<unsigned>(gpu::card(tested_gpu()).warp_size); }

std::string fault_of(const std::string& body, const gpu::Grid& grid) {
  return error_of(Error::Kind::device, [&] { run_kernel(body, grid); });
}

TEST(Emulator, HasTheWarpSizeAskedFor) {
  EXPECT_EQ(text(width()), detail::environment("AXFOLD_EMULATOR_WARP_SIZE"));
  EXPECT_TRUE(contains(gpu::card(tested_gpu()).name, "emulat"));
}

TEST(Emulator, ShufflesWithinEachWarp) {
  const auto sums = run_kernel(text("unsigned sum = thread; for (int bit = 1; bit < ", width(),
                                    "; bit *= 2) sum += __shfl_xor_sync(~0U, sum, bit);"
                                    "words[thread] = sum;"),
                               {1, 1024, 0});
  for (unsigned thread = 0; thread < sums.size(); ++thread) {
    const unsigned first = thread / width() * width();
    ASSERT_EQ(sums[thread], first * width() + width() * (width() - 1) / 2) << thread;
  }
}

TEST(Emulator, ShowsAMissingBarrier) {
  const auto reversed = [](const char* barrier) {
    return run_kernel(
        text("shared[thread] = thread;", barrier, "words[thread] = shared[127 - thread];"),
        {1, 128, 512});
  };
  std::vector<unsigned> expected(128);
  std::iota(expected.rbegin(), expected.rend(), 0U);
  EXPECT_EQ(reversed("__syncthreads();"), expected);
  EXPECT_NE(reversed(""), expected);
}

TEST(Emulator, CountsVotesWithoutThreadsThatHaveReturned) {
  const auto votes = run_kernel(R"(if (thread >= 70) return;
      const bool one = __syncthreads_or(thread == 69), none = __syncthreads_or(0);
      words[thread] = one + 2 * none;)",
                                {1, 128, 0});
  for (unsigned thread = 0; thread < votes.size(); ++thread) {
    ASSERT_EQ(votes[thread], thread < 70 ? 1U : 0U) << thread;
  }
}

TEST(Emulator, RunsEachBlockOnceOutOfOrder) {
  const char* body = "if (thread == 0) words[60 + blockIdx.x] = atomicInc(words, gridDim.x - 1);";
  const auto words = run_kernel(body, {60, 2, 0});
  EXPECT_EQ(words[0], 0U);
  std::vector<unsigned> in_order(60);
  std::iota(in_order.begin(), in_order.end(), 0U);
  const std::vector<unsigned> turns(words.begin() + 60, words.end());
  EXPECT_TRUE(std::ranges::is_permutation(turns, in_order));
  EXPECT_NE(turns, in_order);
}

TEST(Emulator, FillsNewMemoryWithGarbage) {
  const auto words = run_kernel("words[blockIdx.x] = shared[0]; shared[0] = 0;", {8, 1, 4});
  EXPECT_EQ(std::ranges::count(words, 0U), 0);
  const gpu::Buffer buffer(tested_gpu(), 100, nullptr);
  EXPECT_EQ(std::ranges::count(std::span(static_cast<char*>(buffer.data()), 100), 0), 0);
}

TEST(Emulator, ReportsADeadlock) {
  EXPECT_TRUE(
      contains(fault_of("if (thread == 0) __syncthreads(); else __shfl_xor_sync(~0U, thread, 1);",
                        {1, 32, 0}),
               "deadlock in block 0: 1 threads wait at a barrier and 31 in a shuffle"));
}

TEST(Emulator, ReportsSharedMemoryOutOfRange) {
  EXPECT_TRUE(contains(fault_of("words[0] = shared[thread];", {1, 5, 16}),
                       "thread 4 of block 0 reached byte 16 of 16 of shared memory"));
  EXPECT_TRUE(contains(fault_of("shared[thread] = 0;", {1, 4, 12}), "wrote outside its 12 bytes"));
  EXPECT_TRUE(contains(fault_of("shared[int(thread) - 1] = 0;", {1, 1, 16}), "wrote outside"));
}

// Under UBSan the process ends with a report instead.
TEST(Emulator, ReportsAMisalignedAccess) {
  const auto load = [] {
    const char* body = "words[0] = __ldg(reinterpret_cast<const uint4*>(words + 1)).x;";
    std::fputs(fault_of(body, {1, 8, 0}).c_str(), stderr);
    _exit(1);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(load(), "misaligned");
}

TEST(Emulator, EnforcesTheLimitsOfALaunch) {
  EXPECT_TRUE(contains(fault_of("", {1, 1025, 0}), "beyond the limits"));
  EXPECT_TRUE(contains(fault_of("", {1, 1, (227 << 10) + 1}), "beyond the limits"));
  const gpu::Kernel& kernel = gpu::load_kernel(tested_gpu(), kernel_source(""), "empty");
  EXPECT_TRUE(
      contains(error_of(Error::Kind::device, [&] { gpu::launch(kernel, {1, 1, 0}, {}, nullptr); }),
               "takes 8 bytes of arguments, not 0"));
}

TEST(Emulator, NeedsAContextAndGuardsACapture) {
  EXPECT_THROW(device_memory(16), std::runtime_error);
  const InContext context;
  EXPECT_NO_THROW(device_memory(16));
  const Owned stream = new_stream();
  EXPECT_THROW(capture(stream.get(), [] { device_memory(16); }), std::runtime_error);
}

TEST(Emulator, AsksTheRealCompilerToo) {
  if (std::string_view(AXFOLD_REAL_NVRTC).empty()) GTEST_SKIP() << "no NVRTC is installed";
  EXPECT_TRUE(contains(fault_of("#ifdef __CUDACC_RTC__\n#error refused\n#endif", {1, 1, 0}),
                       "from the real NVRTC"));
  // Most kernels get no machine code, but their templates are instantiated all the same.
  const char* body = R"(
#ifdef __CUDACC_RTC__
      [](auto word) { static_assert(sizeof(word) == 3, "three bytes"); }(thread);
#endif
  )";
  EXPECT_TRUE(contains(fault_of(body, {1, 1, 0}), "three bytes"));
}

}  // namespace
}  // namespace axfold::test
