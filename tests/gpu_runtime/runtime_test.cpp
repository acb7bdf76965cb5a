#include "gpu/driver/runtime.hpp"
#include "axfold/array.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <numeric>
#include <optional>
#include <thread>

#include "caller.hpp"
#include "small_kernel.hpp"
#include "support.hpp"

namespace axfold::test {
namespace {

using enum Error::Kind;

constexpr const char* kNumberThreads =
    "words[blockIdx.x * blockDim.x + thread] = 10 * blockIdx.x + thread;";

int gpu_count() { return gpu::device_count(tested_gpu().kind); }

void expect_kernels_run(int device_index = 0) {
  EXPECT_EQ(run_kernel(kNumberThreads, {2, 3, 0}, tested_gpu(device_index)),
            (std::vector<unsigned>{0, 1, 2, 10, 11, 12}));
}

TEST(Runtime, RunsAKernelOnEachDevice) {
  ASSERT_GT(gpu_count(), 0);
  for (int index = 0; index < gpu_count(); ++index) expect_kernels_run(index);
}

TEST(Runtime, RefusesADeviceThatIsNotThere) {
  for (const int index : {-1, gpu_count()}) {
    const std::string expected =
        text("no device ", tested_gpu(index), "; expected an index below ", gpu_count());
    EXPECT_TRUE(contains(error_of(device, [&] { gpu::card(tested_gpu(index)); }), expected));
    EXPECT_TRUE(
        contains(error_of(device, [&] { gpu::Buffer(tested_gpu(index), 0, nullptr); }), expected));
  }
}

TEST(Runtime, ReportsACompileErrorEachTime) {
  for (int attempt = 0; attempt < 2; ++attempt) {
    const std::string message = error_of(device, [] { run_kernel("words[0] = undeclared_name;"); });
    EXPECT_TRUE(contains(message, "could not compile the kernel small_kernel"));
    EXPECT_TRUE(contains(message, "undeclared_name"));
  }
}

TEST(Runtime, LoadsAKernelOnceForAllThreads) {
  std::array<const gpu::Kernel*, 6> kernels{};
  std::vector<std::jthread> threads;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    threads.emplace_back([&, i] {
      kernels[i] =
          &gpu::load_kernel(tested_gpu(), kernel_source(text("words[0] = ", i % 2, ';')), "parity");
    });
  }
  threads.clear();
  EXPECT_NE(kernels[0], kernels[1]);
  for (std::size_t i = 0; i < kernels.size(); ++i) EXPECT_EQ(kernels[i], kernels[i % 2]);
}

TEST(Runtime, LeavesTheContextCaptureModeAndLastErrorAsItFoundThem) {
  const auto succeed_and_fail = [] {
    const auto before = current_context();
    expect_kernels_run();
    error_of(value, [&] { gpu::check_accessible({tested_gpu()}, &before, "input"); });
    EXPECT_EQ(current_context(), before);
    int mode = 0;
    cuda("cuThreadExchangeStreamCaptureMode", &mode);
    EXPECT_EQ(mode, 0);
    EXPECT_EQ(on_hip() ? try_cuda("hipGetLastError") : 0, 0);
  };
  ASSERT_EQ(current_context(), 0);
  succeed_and_fail();
  for (int index = 0; index < std::min(gpu_count(), 2); ++index) {
    const InContext context(index);
    succeed_and_fail();
  }
  EXPECT_EQ(current_context(), 0);
}

TEST(Runtime, ExplainsAForkAndLetsTheChildLeave) {
  std::optional<gpu::Buffer> inherited(std::in_place, tested_gpu(), 64, nullptr);
  const pid_t child = fork();
  if (child == 0) {
    inherited.reset();
    const std::string message = error_of(device, [] { expect_kernels_run(); });
    _exit(contains(message, "forked") && contains(message, "spawn") && gpu_count() == 0 ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  expect_kernels_run();
}

TEST(Memory, BuffersAreAlignedOrEmpty) {
  EXPECT_EQ(gpu::Buffer(tested_gpu(), 0, nullptr).data(), nullptr);
  const gpu::Buffer first(tested_gpu(), 1, nullptr);
  const gpu::Buffer second(tested_gpu(), 3, nullptr);
  EXPECT_NE(first.data(), second.data());
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(first.data()) % 256, 0U);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(second.data()) % 256, 0U);
}

TEST(Memory, AStreamsScratchGrowsWithItsCountersZero) {
  if (on_hip()) GTEST_SKIP() << "HIP's streams keep none";
  constexpr std::size_t kCounters = gpu::StreamScratch::kCounterBytes;
  constexpr auto kUse = gpu::StreamScratch::Use::within_a_kernel;
  const InContext context;
  const Owned stream = new_stream();
  for (const std::size_t bytes : {100U, 600U << 10, 100U, 3U << 20}) {
    const gpu::StreamScratch scratch(tested_gpu(), stream.get(), bytes, kUse);
    ASSERT_NE(scratch.data(), nullptr);
    cuda("cuMemsetD8Async", static_cast<char*>(scratch.data()) + kCounters, std::uint8_t{1}, bytes,
         stream.get());
    std::string counters(kCounters, '?');
    gpu::copy_and_wait(tested_gpu(), counters.data(), scratch.data(), kCounters, stream.get());
    EXPECT_EQ(counters.find_first_not_of('\0'), std::string::npos);
  }
  EXPECT_EQ(gpu::StreamScratch(tested_gpu(), stream.get(), std::size_t{1} << 30, kUse).data(),
            nullptr);
}

TEST(Memory, EachContextsDefaultStreamHasScratchOfItsOwn) {
  if (on_emulator() || on_hip()) GTEST_SKIP() << "needs NVIDIA's driver";
  const auto scratch = [] {
    return gpu::StreamScratch(tested_gpu(), nullptr, 100, gpu::StreamScratch::Use::within_a_kernel)
        .data();
  };
  void* const primary = scratch();
  const Owned context("cuCtxDestroy_v2", "cuCtxCreate_v2", 0U, 0);
  EXPECT_NE(scratch(), primary);
}

TEST(Memory, RecoversFromRunningOut) {
  EXPECT_TRUE(
      contains(error_of(memory, [] { gpu::Buffer(tested_gpu(), std::size_t{1} << 42, nullptr); }),
               text("4398046511104 bytes on ", tested_gpu())));
  expect_kernels_run();
}

TEST(Memory, AcceptsWhatTheDeviceCanReach) {
  const InContext context;
  const std::size_t bytes = 1024;
  const gpu::Buffer pooled(tested_gpu(), bytes, nullptr);
  const Owned plain = device_memory(bytes);
  const Owned managed("cuMemFree_v2", "cuMemAllocManaged", bytes, 1U);
  const Owned pinned("cuMemFreeHost", "cuMemAllocHost_v2", bytes);
  for (void* data : {pooled.data(), plain.get(), managed.get(), pinned.get()}) {
    EXPECT_NO_THROW(gpu::check_accessible({tested_gpu()}, data, "input"));
    EXPECT_NO_THROW(
        gpu::check_accessible({tested_gpu()}, static_cast<char*>(data) + bytes - 1, "input"));
  }
}

TEST(Memory, NamesTheCpuAsOwner) {
  const std::vector<float> host(10);
  const std::string message =
      error_of(value, [&] { gpu::check_accessible({tested_gpu()}, host.data(), "out"); });
  EXPECT_TRUE(message.starts_with("out at 0x")) << message;
  EXPECT_TRUE(contains(message, "is in CPU memory"));
}

TEST(Memory, NamesAnotherGpuAsOwner) {
  if (gpu_count() < 2) GTEST_SKIP() << "needs two GPUs";
  const gpu::Buffer other(tested_gpu(1), 16, nullptr);
  EXPECT_TRUE(contains(
      error_of(value, [&] { gpu::check_accessible({tested_gpu()}, other.data(), "input"); }),
      text("in the memory of ", tested_gpu(1), "; expected memory that ", tested_gpu(),
           " can use")));
}

TEST(Memory, ACopyOnAnotherDeviceLeavesTheStreamBehind) {
  if (gpu_count() < 2) GTEST_SKIP() << "needs two GPUs";
  const InContext context;
  const Owned stream = new_stream();
  std::vector<int> values((1 << 20) + 3);  // more than is staged at once
  std::iota(values.begin(), values.end(), 0);
  const Array first =
      Array::copy_of(View(values.data(), {values.size()}), tested_gpu(), stream.get());
  EXPECT_EQ(Array::copy_of(first, tested_gpu()).stream(), stream.get());
  for (const Device other : {tested_gpu(1), Device::cpu()}) {
    const Array copy = Array::copy_of(first, other);
    EXPECT_EQ(copy.stream(), nullptr);
    EXPECT_TRUE(copy.to_vector<int>() == values);
  }
}

// A garbage collector may drop an array at any time.
TEST(Memory, AnOlderBufferCanBeDroppedUnderCapture) {
  const InContext context;
  const Owned stream = new_stream();
  const Owned target = device_memory(4);
  std::optional<gpu::Buffer> older(std::in_place, tested_gpu(), 64, stream.get());
  void* const address = older->data();
  const Owned graph = capture(stream.get(), [&] {
    older.reset();
    gpu::fill_with_zeros(tested_gpu(), target.get(), 4, stream.get());
  });
  cuda("cuGraphLaunch", graph.get(), stream.get());
  gpu::synchronize(tested_gpu(), stream.get());

  // Only the emulator forgets an address as soon as it is freed.
  const gpu::Buffer next(tested_gpu(), 1 << 20, stream.get());
  if (on_emulator() && next.data() != address) {
    error_of(value, [&] { gpu::check_accessible({tested_gpu()}, address, "input"); });
  }
}

TEST(Memory, RefusesToWaitForACopyUnderCapture) {
  const InContext context;
  const Owned stream = new_stream();
  const Owned source = device_memory(4);
  capture(stream.get(), [&] {
    gpu::fill_with_zeros(tested_gpu(), source.get(), 4, stream.get());
    int word = 0;
    const auto copy = [&] {
      gpu::copy_and_wait(tested_gpu(), &word, source.get(), 4, stream.get());
    };
    EXPECT_TRUE(contains(error_of(device, copy), "being captured"));
  });
}

}  // namespace
}  // namespace axfold::test
