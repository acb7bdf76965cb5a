// Eigen's Tensor module as a peer, on its thread pool.
#define EIGEN_USE_THREADS

#include <complex>
#include <cstdint>
#include <string>
#include <unsupported/Eigen/CXX11/Tensor>

namespace {

using Eigen::Index;

// Eigen picks its fast paths only for axes that are known at compile time.
template <Index Axis>
using Along = Eigen::IndexList<Eigen::type2index<Axis>>;

template <class T, int Rank>
using Map = Eigen::TensorMap<Eigen::Tensor<T, Rank, Eigen::RowMajor>>;

template <class Accumulator, class Result>
constexpr auto kSum = [](const auto& x, const auto& axes) {
  return x.template cast<Accumulator>().sum(axes).template cast<Result>();
};

template <class Result>
constexpr auto kMean = [](const auto& x, const auto& axes) {
  return x.template cast<float>().mean(axes).template cast<Result>();
};

constexpr auto kMax = [](const auto& x, const auto& axes) { return x.maximum(axes); };
constexpr auto kArgMax = [](const auto& x, const auto& axes) { return x.argmax(axes[0]); };
constexpr auto kNorm = [](const auto& x, const auto& axes) { return x.square().sum(axes).sqrt(); };

// The first call fixes the number of threads.
const Eigen::ThreadPoolDevice& pool_of(int threads) {
  static Eigen::ThreadPool pool(threads);
  static const Eigen::ThreadPoolDevice device(&pool, threads);
  return device;
}

// Reduces the middle axis of a contiguous array, at the lowest rank that describes it.
template <class T, auto kOperation>
void reduce(const void* input, void* output, Index outer, Index length, Index inner, int threads) {
  const auto* in = static_cast<const T*>(input);
  using Result = typename decltype(kOperation(Map<const T, 1>(in, 1), Along<0>{}))::Scalar;
  auto* out = static_cast<std::remove_const_t<Result>*>(output);
  using Out = std::remove_pointer_t<decltype(out)>;
  const auto& pool = pool_of(threads);
  if (outer == 1 && inner == 1) {
    Map<Out, 0>(out).device(pool) = kOperation(Map<const T, 1>(in, length), Along<0>{});
  } else if (inner == 1) {
    Map<Out, 1>(out, outer).device(pool) =
        kOperation(Map<const T, 2>(in, outer, length), Along<1>{});
  } else if (outer == 1) {
    Map<Out, 1>(out, inner).device(pool) =
        kOperation(Map<const T, 2>(in, length, inner), Along<0>{});
  } else {
    Map<Out, 2>(out, outer, inner).device(pool) =
        kOperation(Map<const T, 3>(in, outer, length, inner), Along<1>{});
  }
}

}  // namespace

using Reduction = void (*)(const void*, void*, Index, Index, Index, int);

// Null for a pair that is not compiled in.
extern "C" Reduction find_reduction(const char* operation, const char* dtype) {
  using Complex = std::complex<float>;
  using Eigen::bfloat16;
  using Eigen::half;
  const std::string name = std::string(operation) + " " + dtype;
  if (name == "sum float32") return reduce<float, kSum<float, float>>;
  if (name == "sum float64") return reduce<double, kSum<double, double>>;
  if (name == "sum float16") return reduce<half, kSum<float, half>>;
  if (name == "sum bfloat16") return reduce<bfloat16, kSum<float, bfloat16>>;
  if (name == "sum complex64") return reduce<Complex, kSum<Complex, Complex>>;
  if (name == "sum int32") return reduce<std::int32_t, kSum<std::int64_t, std::int64_t>>;
  if (name == "sum bool") return reduce<std::uint8_t, kSum<std::int64_t, std::int64_t>>;
  if (name == "mean float32") return reduce<float, kMean<float>>;
  if (name == "mean float16") return reduce<half, kMean<half>>;
  if (name == "max uint8") return reduce<std::uint8_t, kMax>;
  if (name == "max float16") return reduce<half, kMax>;
  if (name == "argmax float32") return reduce<float, kArgMax>;
  if (name == "argmax bfloat16") return reduce<bfloat16, kArgMax>;
  if (name == "norm float32") return reduce<float, kNorm>;
  return nullptr;
}
