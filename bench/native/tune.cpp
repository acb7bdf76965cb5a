// Searches for the fastest tuning on the card at hand, and prints it as rows for the table in
// gpu/tuning.hpp. Arguments are the element sizes to tune, by default 1, 2, 4 and 8.
//
// Each field in turn moves up or down for as long as that helps the shapes that it changes.
#include <algorithm>
#include <axfold/axfold.hpp>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <future>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "base/fail.hpp"
#include "gpu/driver/runtime.hpp"
#include "gpu/tuning.hpp"
#include "timing.hpp"

namespace {

namespace af = axfold;
namespace gpu = af::detail::gpu;
using af::detail::text;
using std::int64_t;

constexpr int64_t kBytes = 512 << 20;
constexpr int kRounds = 3;
constexpr int kCalls = 3;
// A change must gain this in the mean, and lose no more than that on any shape.
constexpr double kMinGain = 1.007;
constexpr double kWorstLoss = 0.97;

enum class Form { plain, transposed, two_inputs };

// After an outer axis that fills kBytes. The last size is in bytes.
struct Shape {
  int64_t middle;
  int64_t inner_bytes;
  af::Dims axes;
  Form form = Form::plain;
};

// They lie on both sides of each limit between kernels.
std::vector<Shape> shapes() {
  std::vector<Shape> list{{12, 1 << 20, {1}},
                          {300, 56, {1}},
                          {700, 9000, {1}},
                          {1500, 40'000, {1}},
                          {1, 40'008, {0, 1, 2}, Form::transposed},
                          {1, 200, {2}, Form::two_inputs}};
  for (const int64_t row : {24, 512, 1592, 3000, 6000, 12'008, 24'008, 40'008, 1 << 26}) {
    list.push_back({1, row, {2}});
  }
  for (const int64_t line : {24, 328, 600, 2048}) list.push_back({1, line, {0}});
  for (const int64_t run : {72, 1496, 3000}) list.push_back({50, run, {0, 2}});
  return list;
}

struct Probe {
  af::Stat stat;
  af::View input;
  af::Options options;
};

std::vector<Probe> probes_of(const af::Array& data, int element_bytes) {
  const af::DType dtype = element_bytes == 1   ? af::DType::uint8
                          : element_bytes == 2 ? af::DType::float16
                          : element_bytes == 4 ? af::DType::float32
                                               : af::DType::float64;
  const std::vector stats = element_bytes == 1 ? std::vector{af::Stat::max, af::Stat::sum}
                                               : std::vector{af::Stat::sum, af::Stat::var};
  std::vector<Probe> probes;
  for (const auto& [middle, inner_bytes, axes, form] : shapes()) {
    const af::Dims sizes{kBytes / (middle * inner_bytes), middle, inner_bytes / element_bytes};
    const af::View view = af::View::from_bytes(data.data(), dtype, sizes, data.device());
    if (form == Form::two_inputs) {
      probes.push_back({af::Stat::mean, view, {.axes = axes, .weights = view}});
      continue;
    }
    for (const af::Stat stat : stats) {
      probes.push_back({stat, form == Form::transposed ? view.transposed() : view, {.axes = axes}});
    }
  }
  return probes;
}

// Bytes that are moderate numbers in every type.
af::Array moderate_numbers(af::Device device) {
  std::vector<std::uint64_t> words(kBytes / 8);
  std::mt19937_64 random(1);
  for (std::uint64_t& word : words) word = (random() & 0x83FF83FF83FF83FF) | 0x3C003C003C003C00;
  return af::Array::copy_of(af::View(words.data(), {kBytes / 8}), device);
}

std::vector<af::Plan> plans_with(gpu::Tuning tuning, const std::vector<Probe>& probes) {
  std::string settings;
  for (const gpu::Knob& knob : gpu::knobs())
    settings += text(knob.name, '=', knob.field(tuning), ',');
  setenv("AXFOLD_GPU_TUNING", settings.c_str(), 1);
  std::vector<std::future<af::Plan>> compiling;
  compiling.reserve(probes.size());
  for (const Probe& probe : probes) {
    compiling.push_back(std::async(
        std::launch::async, [&probe] { return af::Plan(probe.stat, probe.input, probe.options); }));
  }
  std::vector<af::Plan> plans;
  plans.reserve(probes.size());
  for (auto& plan : compiling) plans.push_back(plan.get());
  return plans;
}

// How many times as fast `other` is. Throws if its results differ.
double speedup(const Probe& probe, const af::Plan& plan, const af::Plan& other) {
  const af::Device device = probe.input.device();
  const af::Array out(plan.result_shape(), plan.result_dtype(), device);
  const af::Array other_out(plan.result_shape(), plan.result_dtype(), device);
  const auto seconds = [&](const af::Plan& timed, const af::Array& result) {
    return bench::seconds_of([&] {
      for (int call = 0; call < kCalls; ++call) timed.run(probe.input, result);
      af::synchronize(device);
    });
  };
  std::vector<double> ratios;
  for (int round = 0; round <= kRounds; ++round) {
    const double first = seconds(plan, out);
    const double ratio = first / seconds(other, other_out);
    if (round > 0) ratios.push_back(ratio);
  }

  const auto bytes_of = [](const af::Array& array) {
    const int64_t bytes = array.size() * static_cast<int64_t>(af::size_of(array.dtype()));
    return af::lazy(af::View::from_bytes(array.data(), af::DType::uint8, {bytes}, array.device()));
  };
  if (af::any(bytes_of(out) != bytes_of(other_out)).item<bool>()) {
    throw std::logic_error("these plans give different bits:\n" + plan.explain() + other.explain());
  }
  return bench::median(ratios);
}

// Over the probes whose plans differ.
struct Outcome {
  int probes = 0;
  double mean = 1;
  double worst = 1;
};

Outcome compare(const gpu::Tuning& tuning, const gpu::Tuning& other,
                const std::vector<Probe>& probes) {
  const std::vector<af::Plan> plans = plans_with(tuning, probes);
  const std::vector<af::Plan> others = plans_with(other, probes);
  unsetenv("AXFOLD_GPU_TUNING");
  Outcome outcome;
  double product = 1;
  for (std::size_t i = 0; i < probes.size(); ++i) {
    if (plans[i].explain() == others[i].explain()) continue;
    const double ratio = speedup(probes[i], plans[i], others[i]);
    product *= ratio;
    outcome.mean = std::pow(product, 1.0 / ++outcome.probes);
    outcome.worst = std::min(outcome.worst, ratio);
  }
  return outcome;
}

std::optional<int> neighbour(const gpu::Knob& knob, int value, bool is_up) {
  const bool is_count = knob.highest <= 8 && !knob.power_of_two;
  const int next = is_count ? value + (is_up ? 1 : -1) : (is_up ? 2 * value : value / 2);
  if (next == value || next < knob.lowest || next > knob.highest) return std::nullopt;
  return next;
}

// The pattern that a knob is for, or nothing if it is for all.
std::string_view pattern_of(const gpu::Knob& knob) {
  const std::size_t dot = knob.name.find('.');
  return dot == std::string_view::npos ? "" : knob.name.substr(0, dot);
}

gpu::Tuning search(gpu::Tuning best, const std::vector<Probe>& probes) {
  for (const gpu::Knob& knob : gpu::knobs()) {
    std::string line = text("  ", knob.name, " = ", knob.field(best));
    const int start = knob.field(best);
    for (const bool is_up : {true, false}) {
      if (knob.field(best) != start) break;
      while (const std::optional<int> value = neighbour(knob, knob.field(best), is_up)) {
        gpu::Tuning other = best;
        knob.field(other) = *value;
        const auto [changed, mean, worst] = compare(best, other, probes);
        line += text("; ", *value, ": ", std::round(1000 * mean) / 1000, " (",
                     std::round(100 * worst) / 100, ") on ", changed);
        if (mean < kMinGain || worst < kWorstLoss) break;
        best = other;
        line += " taken";
      }
    }
    std::puts(line.c_str());
    std::fflush(stdout);
  }
  return best;
}

// The fields that differ from the defaults, as designated initializers.
std::string source_of(gpu::Tuning tuning) {
  gpu::Tuning defaults;
  std::string source;
  std::string_view open;
  for (const gpu::Knob& knob : gpu::knobs()) {
    if (knob.field(tuning) == knob.field(defaults)) continue;
    const std::string_view pattern = pattern_of(knob);
    if (pattern != open && !open.empty()) source += '}';
    if (!source.empty()) source += ", ";
    if (pattern != open) source += text('.', pattern, " = {");
    open = pattern;
    source += text('.', knob.name.substr(pattern.empty() ? 0 : pattern.size() + 1), " = ",
                   knob.field(tuning));
  }
  return text('{', source, open.empty() ? "}" : "}}");
}

}  // namespace

int main(int count, char** arguments) try {
  std::vector<int> sizes;
  for (const std::string_view argument : std::span(arguments + 1, arguments + count)) {
    if (argument.size() != 1 || !std::strchr("1248", argument[0])) {
      throw std::invalid_argument(text("expected element sizes of 1, 2, 4 or 8, not ", argument));
    }
    sizes.push_back(argument[0] - '0');
  }
  if (sizes.empty()) sizes = {1, 2, 4, 8};

  const gpu::Card& card = gpu::card(af::Device::cuda());
  const af::Array data = moderate_numbers(af::Device::cuda());
  std::string rows;
  for (const int size : sizes) {
    std::printf("%s, %d-byte elements: each value's mean (and worst) speed over the best so far\n",
                card.name.c_str(), size);
    const gpu::Tuning best =
        search(gpu::tuning_for(card.architecture, size), probes_of(data, size));
    rows += text("      {", card.architecture, ", ", size, ", ", source_of(best), "},\n");
  }
  std::printf("\nRows for include/axfold/detail/gpu/tuning.hpp:\n%s", rows.c_str());
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::fprintf(stderr, "tune: %s\n", error.what());
  return EXIT_FAILURE;
}
