// The same scalar reducers in axfold::fold and in Eigen's Tensor module, with the same number
// of threads and the same data. Runs alternate, and medians are reported.
//
//   axfold_bench_custom_reducer [log2 of the number of floats]
#define EIGEN_USE_THREADS

#include <algorithm>
#include <axfold/fold.hpp>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>
#include <unsupported/Eigen/CXX11/Tensor>
#include <vector>

namespace {

namespace af = axfold;
using Eigen::Index;

struct SumOfSquares {
  static constexpr const char* kName = "sum of squares";
  static float lift(float x) { return x * x; }
  static float join(float a, float b) { return a + b; }
};

struct LargestMagnitude {
  static constexpr const char* kName = "largest magnitude";
  static float lift(float x) { return std::abs(x); }
  static float join(float a, float b) { return a > b ? a : b; }
};

// Eigen joins partial results by the same call that takes elements, so lift goes in an expression.
template <class Reducer>
struct EigenReducer {
  static void reduce(float x, float* state) { *state = Reducer::join(*state, x); }
  static float initialize() { return 0; }
  static float finalize(float state) { return state; }
};

// Eigen picks its fast paths only for axes that are known at compile time.
template <Index... kAxes>
using Along = Eigen::IndexList<Eigen::type2index<kAxes>...>;

template <int kRank>
using Map = Eigen::TensorMap<Eigen::Tensor<float, kRank, Eigen::RowMajor>>;

template <class Work>
double seconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// False if the two disagree.
template <class Reducer, Index... kAxes>
bool compare(const char* name, std::vector<float>& data, Index columns,
             const Eigen::ThreadPoolDevice& device) {
  constexpr int kRuns = 11;
  constexpr int kResultRank = 2 - sizeof...(kAxes);
  const Index rows = std::ssize(data) / columns;
  const Index outputs = rows * columns / ((kAxes == 0 ? rows : columns) * ...);
  std::vector<float> ours(static_cast<std::size_t>(outputs));
  std::vector<float> theirs(ours.size());
  Eigen::array<Index, kResultRank> result_shape;
  if constexpr (kResultRank == 1) result_shape[0] = outputs;

  const auto run_ours = [&] {
    af::fold_into(af::TypedView(data.data(), {rows, columns}), ours.data(), Reducer{},
                  {.axes = {kAxes...}, .threads = device.numThreads()});
  };
  const auto run_theirs = [&] {
    Map<kResultRank>(theirs.data(), result_shape).device(device) =
        Map<2>(data.data(), rows, columns)
            .unaryExpr([](float x) { return Reducer::lift(x); })
            .reduce(Along<kAxes...>{}, EigenReducer<Reducer>{});
  };
  std::vector<double> our_times;
  std::vector<double> their_times;
  for (int run = 0; run < kRuns; ++run) {
    our_times.push_back(seconds_of(run_ours));
    their_times.push_back(seconds_of(run_theirs));
  }

  // Eigen's sums are serial in parts, and lose more digits.
  const auto close = [](float a, float b) { return std::abs(a - b) <= 1e-3F * std::abs(a); };
  const bool agree = std::ranges::equal(ours, theirs, close);
  const double gigabytes = static_cast<double>(rows * columns) * sizeof(float) / 1e9;
  std::printf("%-18s %-11s %9ld x %-5ld %8.2f %8.2f %7.2f%s\n", Reducer::kName, name, rows, columns,
              gigabytes / median(our_times), gigabytes / median(their_times),
              median(their_times) / median(our_times), agree ? "" : "  RESULTS DIFFER");
  return agree;
}

template <class Reducer>
bool compare_patterns(std::vector<float>& data, const Eigen::ThreadPoolDevice& device) {
  const bool agree[] = {compare<Reducer, 1>("rows", data, 4096, device),
                        compare<Reducer, 1>("short rows", data, 7, device),
                        compare<Reducer, 0>("columns", data, 4096, device),
                        compare<Reducer, 0, 1>("total", data, 4096, device)};
  return std::ranges::all_of(agree, std::identity{});
}

}  // namespace

int main(int argc, char** argv) {
  const long bits = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 26;
  if (bits < 12 || bits > 32) {
    std::fprintf(stderr, "the size is %s; expected a power of two's exponent, 12 to 32\n", argv[1]);
    return 2;
  }
  std::vector<float> data(std::size_t{1} << bits);
  std::minstd_rand random;
  for (float& x : data) x = std::generate_canonical<float, 24>(random) - 0.5F;

  const auto threads = static_cast<int>(std::thread::hardware_concurrency());
  Eigen::ThreadPool pool(threads, /*allow_spinning=*/false);  // or it would slow axfold's turn
  const Eigen::ThreadPoolDevice device(&pool, threads);
  std::printf("GB/s on %d threads%39s %8s %7s\n", threads, "axfold", "Eigen", "ratio");
  const bool sums_agree = compare_patterns<SumOfSquares>(data, device);
  return compare_patterns<LargestMagnitude>(data, device) && sums_agree ? 0 : 1;
}
