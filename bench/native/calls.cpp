// What a call costs apart from its data.
//
//   plan                           CSV: the time and allocations of small sums on the CPU
//   unplanned                      CSV: small sums without a plan, beside a plan's run
//   first STAT OUTER LENGTH INNER  prints 0 once it has a GPU context; then, given a line of input,
//                                  the milliseconds of its first call
//   lengths STAT DTYPE             plans rows of 1 to 5000 elements on the GPU
#include <algorithm>
#include <atomic>
#include <axfold/axfold.hpp>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <iostream>
#include <new>
#include <numeric>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "timing.hpp"

namespace {

namespace af = axfold;

std::atomic<long> allocations = 0;

template <class Enum>
Enum named(const std::string& name, unsigned count) {
  for (unsigned value = 0; value < count; ++value) {
    if (af::name_of(static_cast<Enum>(value)) == name) return static_cast<Enum>(value);
  }
  throw std::invalid_argument("unknown name: " + name);
}

void time_plans() {
  constexpr int kCalls = 2000;
  constexpr int kRounds = 25;
  std::puts("Floats,ns,Allocations");
  for (const int count : {1, 10, 100, 1000, 10000}) {
    std::vector<float> data(static_cast<std::size_t>(count));
    std::iota(data.begin(), data.end(), 1.0F);
    float total = 0;
    const af::View input(data.data(), {count});
    const af::View out(&total, {});
    const af::Plan plan(af::Stat::sum, input);
    plan.run(input, out);
    if (std::abs(total / (0.5 * count * (count + 1)) - 1) > 1e-6) {
      throw std::runtime_error("the sum of " + std::to_string(count) + " floats is wrong");
    }
    std::vector<double> seconds(kRounds);
    allocations = 0;
    for (double& round : seconds) {
      round = bench::seconds_of([&] {
        for (int call = 0; call < kCalls; ++call) plan.run(input, out);
      });
    }
    const long made = allocations;
    std::printf("%d,%.1f,%ld\n", count, 1e9 * bench::median(seconds) / kCalls, made);
  }
}

// The expression of a call without a plan is built each time.
void time_unplanned() {
  constexpr int kCalls = 2000;
  constexpr int kRounds = 25;
  const std::vector<float> ones(100, 1.0F);
  const af::View a(ones);
  float total = 0;
  const af::View out(&total, {});
  const auto print_row = [&](const char* name, const auto& make_input) {
    const auto& input = make_input();
    const af::Plan plan(af::Stat::sum, input);
    const auto time = [&](const auto& call) {
      return 1e9 / kCalls * bench::seconds_of([&] {
               for (int i = 0; i < kCalls; ++i) call();
             });
    };
    std::vector<double> planned;
    std::vector<double> unplanned;
    for (int round = 0; round < kRounds; ++round) {
      planned.push_back(time([&] { plan.run(input, out); }));
      unplanned.push_back(time([&] { af::sum(make_input()); }));
    }
    std::printf("%s,%.1f,%.1f\n", name, bench::median(planned), bench::median(unplanned));
  };
  std::puts("Sum of,A plan's run (ns),No plan (ns)");
  print_row("a", [&]() -> const af::View& { return a; });
  print_row("lazy(a) * b", [&] { return af::lazy(a) * a; });
}

void time_first_call(af::Stat stat, const af::Dims& shape) {
  const af::Array input(shape, af::DType::float32, af::Device::cuda());
  af::synchronize(input.device());
  std::string line;
  std::cout << "0\n" << std::flush;
  if (!std::getline(std::cin, line)) return;
  const double seconds = bench::seconds_of([&] {
    const af::Plan plan(stat, input, {.axes = {1}});
    const af::Array out(plan.result_shape(), plan.result_dtype(), input.device());
    plan.run(input, out);
    af::synchronize(input.device());
  });
  std::cout << 1e3 * seconds << '\n' << std::flush;
  std::getline(std::cin, line);  // Ending a context would hold up another process's call.
}

void plan_lengths(af::Stat stat, af::DType dtype) {
  constexpr int kRows = 4096;
  constexpr int kLongest = 5000;
  const af::Array memory({kRows, kLongest}, dtype, af::Device::cuda());
  std::atomic<int> next = 1;
  const auto plan_some = [&] {
    for (int length = next++; length <= kLongest; length = next++) {
      const auto rows =
          af::View::from_bytes(memory.data(), dtype, {kRows, length}, memory.device());
      const af::Plan plan(stat, rows, {.axes = {1}});
    }
  };
  std::vector<std::future<void>> threads(std::max(1U, std::thread::hardware_concurrency()));
  for (auto& thread : threads) thread = std::async(std::launch::async, plan_some);
  for (auto& thread : threads) thread.get();
}

void run(const std::vector<std::string>& words) {
  if (words.size() == 1 && words[0] == "plan") {
    time_plans();
  } else if (words.size() == 1 && words[0] == "unplanned") {
    time_unplanned();
  } else if (words.size() == 5 && words[0] == "first") {
    time_first_call(named<af::Stat>(words[1], af::detail::kStatCount),
                    {std::stoll(words[2]), std::stoll(words[3]), std::stoll(words[4])});
  } else if (words.size() == 3 && words[0] == "lengths") {
    plan_lengths(named<af::Stat>(words[1], af::detail::kStatCount),
                 named<af::DType>(words[2], af::detail::kDTypeCount));
  } else {
    throw std::invalid_argument(
        "expected plan, unplanned, first STAT OUTER LENGTH INNER or lengths STAT DTYPE");
  }
}

}  // namespace

// NOLINTNEXTLINE(misc-new-delete-overloads): the standard ones already call free.
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  void* const memory = std::malloc(bytes);
  if (memory == nullptr) throw std::bad_alloc();
  ++allocations;
  return memory;
}

int main(int argc, char** argv) try {
  run({argv + 1, argv + argc});
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return EXIT_FAILURE;
}
