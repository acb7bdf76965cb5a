// What a call reads, allocates and assumes of its caller.
#include <algorithm>
#include <atomic>
#include <cfenv>
#include <new>
#include <thread>

#include "support.hpp"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace {
std::atomic<long> allocated_bytes{0};
}

// A sanitizer has its own of each form, so all that can meet are replaced together.
// NOLINTBEGIN(cppcoreguidelines-no-malloc)
[[gnu::noinline]] void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  allocated_bytes += static_cast<long>(bytes);
  return std::malloc(std::max<std::size_t>(bytes, 1));
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
// NOLINTEND(cppcoreguidelines-no-malloc)
void* operator new(std::size_t bytes) {
  if (void* memory = ::operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void* operator new[](std::size_t bytes) { return ::operator new(bytes); }
void* operator new[](std::size_t bytes, const std::nothrow_t& tag) noexcept {
  return ::operator new(bytes, tag);
}
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { ::operator delete(memory); }
void operator delete[](void* memory) noexcept { ::operator delete(memory); }
void operator delete[](void* memory, std::size_t /*bytes*/) noexcept { ::operator delete(memory); }

namespace axfold::detail::cpu {
namespace {

class Resources : public OnEachTarget {};
AXFOLD_TEST_ON_EACH_TARGET(Resources);

int64 scratch_of(const std::vector<Request>& requests, const View& input, const Options& options) {
  const Plan plan(requests, input, options);
  std::vector<Array> arrays;
  for (std::size_t i = 0; i < requests.size(); ++i)
    arrays.emplace_back(plan.result_shape(), plan.result_dtype(i));
  const std::vector<View> outs(arrays.begin(), arrays.end());
  const int64 before = allocated_bytes;
  plan.run(input, outs);
  const int64 bytes = allocated_bytes - before;

  std::vector<std::byte> workspace(plan.workspace_bytes());
  const int64 with_workspace = allocated_bytes;
  plan.run(input, outs, {.workspace = {workspace.data(), workspace.size()}});
  EXPECT_EQ(allocated_bytes, with_workspace) << plan.explain();
  return bytes;
}

TEST_P(Resources, SmallJobsAllocateNothing) {
  const std::vector<float> data(40'000);
  for (const Stat stat : {Stat::sum, Stat::argmax, Stat::var}) {
    for (const Dims& shape : {Dims{100, 1}, Dims{200, 200}, Dims{4, 10'000}, Dims{10'000, 4}}) {
      for (const int axis : {0, 1}) {
        EXPECT_EQ(scratch_of({stat}, View(data.data(), shape), {.axes = {axis}}), 0);
      }
    }
  }
  const std::array<bool, 100> flags{};
  const View few(data.data(), {100});
  EXPECT_EQ(scratch_of({Stat::sum}, few, {.where = View(flags.data(), {100})}), 0);
  EXPECT_EQ(scratch_of({Stat::mean}, few, {.weights = few}), 0);
}

TEST_P(Resources, ScratchStaysWithinItsBound) {
  constexpr int64 kBytes = 1 << 21;
  const GuardedPages zeros(kBytes);
  const std::vector<Request> many(16, Stat::var);
  int64 most = 0;
  for (const int64 rows : {8, 512, 1 << 14, 1 << 20}) {
    const View input = View::from_bytes(zeros.begin(), DType::uint8, {rows, kBytes / rows});
    for (const int threads : {1, 7}) {
      for (const int axis : {0, 1}) {
        const int64 bytes = scratch_of(many, input, {.axes = {axis}, .threads = threads});
        EXPECT_LE(bytes, kBytes / 20 + (int64{threads} << 20)) << rows << " rows, axis " << axis;
        most = std::max(most, bytes);
      }
    }
  }
  EXPECT_GT(most, 0) << "the scratch memory was not counted";
}

TEST_P(Resources, TransposedResultsKeepScratchWithinItsBound) {
  constexpr int64 kBytes = 1 << 21;
  const GuardedPages zeros(kBytes);
  const std::vector<Request> several{Stat::sum, Stat::mean, Stat::prod, Stat::min, Stat::max};
  for (const auto& [dtype, sheet] : {std::pair(DType::uint8, 16384), {DType::float32, 8192}}) {
    const auto size = static_cast<int64>(size_of(dtype));
    const View input = View::from_bytes(zeros.begin(), dtype, {sheet, 2, kBytes / size / sheet / 2},
                                        {size, size * sheet, size * sheet * 2});
    for (const auto& requests : {std::vector<Request>{Stat::any}, several})
      EXPECT_LE(scratch_of(requests, input, {.axes = {1}, .threads = 1}), kBytes / 20 + (1 << 20));
  }
}

TEST_P(Resources, AnyAndAllStopBeforeMemoryThatFaults) {
  constexpr int64 kBytes = int64{1} << 28;
  constexpr int64 kReadable = 1 << 20;
  const GuardedPages pages(kBytes);
  std::fill_n(pages.begin() + 4096, 64, std::byte{1});
  pages.protect(kReadable, PROT_NONE);
  const View flat = View::from_bytes(pages.begin(), DType::boolean, {kBytes});
  const View table = View::from_bytes(pages.begin(), DType::boolean, {kBytes / 32, 32});
  EXPECT_TRUE(any(flat, {.threads = 1}).item<bool>());
  EXPECT_FALSE(all(flat, {.threads = 1}).item<bool>());
  EXPECT_TRUE(any(flat, {.where = flat, .threads = 1}).item<bool>());
  EXPECT_EQ(any(table, {.axes = {0}, .threads = 1}).to_vector<bool>(), std::vector(32, true));

  // Each thread finds a witness in its first split, so none starts on a later one.
  pages.protect(0, PROT_READ | PROT_WRITE);
  pages.protect(kBytes / 2, PROT_NONE);
  EXPECT_FALSE(all(flat).item<bool>());
}

void flush_subnormals_and_round_up() {
  std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
  _mm_setcsr(_mm_getcsr() | 0x8040);
#else
  uint64 control = 0;
  asm volatile("mrs %0, fpcr" : "=r"(control));
  asm volatile("msr fpcr, %0" : : "r"(control | 1U << 24));
#endif
}

// The pool's threads inherit the modes of the caller that starts them.
TEST_P(Resources, TheCallersFloatModesChangeNothingAndAreKept) {
  std::vector<float> data(1 << 20);
  for (std::size_t i = 0; i < data.size(); ++i) data[i] = static_cast<float>(i % 977) * 0x1p-140F;
  for (const int64 size : {1 << 20, 1000, 9}) {
    const View input(data.data(), {size});
    const auto expected = plain_fold(Stat::mean, input, {});
    std::thread([&] {
      flush_subnormals_and_round_up();
      EXPECT_EQ(std::memcmp(mean(input).data(), expected.data(), sizeof(float)), 0) << size;
      const volatile float tiny = 0x1p-140F;
      EXPECT_EQ(bit_cast<int32>(tiny + tiny), 0);
    }).join();
  }
}

TEST(Target, AnUnknownNameIsRefused) {
  const ScopedVariable target("AXFOLD_CPU_TARGET", "mmx");
  const float x = 1;
  try {
    sum(View(&x, {1}));
    FAIL() << "no error";
  } catch (const Error& error) {
    EXPECT_TRUE(
        std::string(error.what()).starts_with("sum: AXFOLD_CPU_TARGET is \"mmx\"; expected"))
        << error.what();
  }
}

}  // namespace
}  // namespace axfold::detail::cpu
