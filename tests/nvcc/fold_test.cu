// Users' reducers on the GPU: each layout takes the kernel meant for it, and gives the CPU's bits.
#include <thrust/device_ptr.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/tuple.h>

#include <cmath>
#include <cuda/std/functional>
#include <cuda/std/mdspan>
#include <thread>

#include "axfold/axfold.hpp"
#include "axfold/device_reduce.cuh"
#include "axfold/fold.hpp"
#include "axfold/fold_accumulator.hpp"
#include "axfold/mdspan.hpp"
#include "axfold/thread_folds.cuh"
#include "support.cuh"

namespace axfold::test {
namespace {

using detail::gpu::Route;
using std::int64_t;
using std::uint32_t;

// Any other tree, position or count changes its result.
struct Digest {
  uint32_t salt;

  __host__ __device__ uint32_t lift(uint32_t x, int64_t position) const {
    return x ^ salt * static_cast<uint32_t>(position);
  }
  __host__ __device__ static uint32_t join(uint32_t a, uint32_t b) { return Mix{}(a, b); }
  __host__ __device__ static int64_t finish(uint32_t state, int64_t count) {
    return count << 32 | state;
  }
};

constexpr auto kDigest = with_initial(Digest{77}, 9U);
constexpr int kWords = 1 << 20;

struct Case {
  Route route;
  Dims shape;
  Dims strides;
  Axes axes;
  int skew = 0;  // in bytes

  [[nodiscard]] TypedView<const uint32_t> view(const void* data, Device device) const {
    const void* first = static_cast<const char*>(data) + skew;
    return {static_cast<const uint32_t*>(first), shape, strides, device};
  }
};

std::vector<Case> cases() {
  using enum Route;
  return {
      {empty, {300, 0}, {1, 1}, {1}},
      {rows_of_vectors, {1000003}, {1}, {0}},
      {rows_of_vectors, {37, 1027}, {1028, 1}, {1}},
      {rows_of_vectors, {50, 6, 196}, {1176, 196, 1}, {0, 2}},
      {rows_of_elements, {70001}, {1}, {0}, 4},
      {rows_of_elements, {70001}, {1}, {0}, 1},
      {rows_of_elements, {70001}, {-2}, {0}, 600000},
      {rows_of_elements, {901, 100}, {100, 1}, {1}},
      {rows_of_elements, {50, 6, 49}, {294, 49, 1}, {0, 2}},
      {rows_of_elements, {3, 4, 5, 6, 3, 44}, {99000, 20000, 3000, 400, 100, 1}, {0, 2, 3, 5}},
      {columns_of_vectors, {3001, 300}, {300, 1}, {0}},
      {columns_of_vectors, {200001, 4}, {4, 1}, {0}},
      {columns_of_vectors, {7, 5, 9, 24}, {1080, 216, 24, 1}, {0, 2}},
      {columns_of_vectors, {3, 5000}, {5000, 1}, {0}},
      {columns_of_elements, {100001, 3}, {3, 1}, {0}},
      {columns_of_elements, {100001, 3}, {3, 1}, {1}},
      {columns_of_elements, {999, 63}, {63, 1}, {1}},
      {columns_of_elements, {130, 301}, {301, 1}, {0}, 2},
      {columns_of_elements, {1}, {1}, {0}},
  };
}

TEST(Host, EachLayoutTakesItsKernel) {
  using namespace detail;
  const std::vector<uint32_t> words(kWords);
  int number = 0;
  for (const Case& layout : cases()) {
    SCOPED_TRACE(number++);
    const auto input = as_fused(layout.view(words.data(), Device::cpu()));
    const FoldPlan plan(input.views, {.axes = layout.axes}, true, kCompiledFor);
    const gpu::FoldLauncher<decltype(input.mapped), decltype(adapt<uint32_t>(kDigest))> launcher(
        plan, input.mapped, {gpu::kWarpSize, 132});
    EXPECT_EQ(launcher.route(), layout.route);
    EXPECT_LE(launcher.launch().shared_bytes, gpu::kSharedBytes);
    const Walk& walk = plan.inputs[0].reduced;
    const gpu::AnyMap map(walk);
    for (int64_t i = 0; i < plan.length; i += 7) ASSERT_EQ(map.offset(i), walk.offset(i));
  }
}

TEST(Fold, EveryLayoutHasTheCpusBits) {
  const auto words = random_values(kWords, [](unsigned bits) { return bits; });
  const Buffer<uint32_t> in(words);
  int number = 0;
  for (const Case& layout : cases()) {
    EXPECT_EQ(fold(layout.view(in.data(), Device::cuda()), kDigest, {.axes = layout.axes}),
              fold(layout.view(words.data(), Device::cpu()), kDigest, {.axes = layout.axes}))
        << number;
    ++number;
  }
}

TEST(Fold, ChunksOfEveryLayoutHaveTheCpusBits) {
  const auto words = random_values(kWords, [](unsigned bits) { return bits; });
  const Buffer<uint32_t> in(words);
  int number = 0;
  for (const Case& layout : cases()) {
    const auto axis = static_cast<int>(layout.axes.list()[0]);
    const int64_t rows = layout.shape[axis];
    auto accumulator = fold_accumulator<uint32_t>(kDigest, {.axes = layout.axes});
    for (const int64_t end : {rows / 9, rows / 8, rows / 2 & -4, rows - rows / 7, rows}) {
      Case chunk = layout;
      chunk.shape[axis] = std::max<int64_t>(end - accumulator.stop(), 0);
      chunk.skew += static_cast<int>(4 * accumulator.stop() * layout.strides[axis]);
      accumulator.update(end == rows / 8 ? chunk.view(words.data(), Device::cpu())
                                         : chunk.view(in.data(), Device::cuda()));
    }
    EXPECT_EQ(accumulator.results(),
              fold(layout.view(words.data(), Device::cpu()), kDigest, {.axes = layout.axes}))
        << number;
    ++number;
  }
}

TEST(Fold, SegmentsHaveTheCpusBits) {
  const auto words = random_values(kWords, [](unsigned bits) { return bits; });
  const Buffer<uint32_t> in(words);
  for (const int64_t width : {1, 3, 40}) {
    const std::vector<int> cuts = random_offsets(static_cast<int>(kWords / width));
    const Buffer<int> offsets(cuts);
    const auto with = [&](const uint32_t* data, const int* first_offset, Device device) {
      return segment_fold(TypedView<const uint32_t>(data, {kWords / width, width}, device),
                          View(first_offset, {cuts.size()}, device), kDigest, {.axes = {0}});
    };
    EXPECT_EQ(with(in.data(), offsets.data(), Device::cuda()),
              with(words.data(), cuts.data(), Device::cpu()))
        << width;
  }
}

TEST(Fold, EmptySegmentsWithoutAnInitialValueHaveStatedResults) {
  const Buffer<int> offsets(std::vector{0, 2, 2, 1});
  const View cuts(offsets.data(), {4}, Device::cuda());
  const auto sums_of = [&]<class T>(const std::vector<T>& values) {
    const Buffer<T> in(values);
    const Buffer<T> out(3);
    segment_fold_into(TypedView(in.data(), {2}, Device::cuda()), cuts, out.data(),
                      cuda::std::plus<T>{});
    return out.first(3);
  };
  EXPECT_EQ(sums_of(std::vector{3, 4}), (std::vector{7, 0, 0}));
  const std::vector<float> sums = sums_of(std::vector{3.F, 4.F});
  EXPECT_TRUE(sums[0] == 7 && std::isnan(sums[1]) && std::isnan(sums[2]));
}

TEST(Fold, ReplaysInAGraphWithAWorkspaceAndAStridedOutput) {
  const auto words = random_values(kWords, [](unsigned bits) { return bits; });
  const Buffer<uint32_t> in(words);
  const Buffer<int64_t> out(4);
  const int64_t unwritten = out[1];
  const TypedView<const uint32_t> rows(in.data(), {2, kWords / 2}, Device::cuda());
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));
  FoldOptions options{.axes = {1}, .stream = stream};
  const std::size_t bytes = fold_workspace_bytes(rows, kDigest, options);
  ASSERT_GT(bytes, 0U);
  const Buffer<char> workspace(bytes + 1);
  options.workspace = {workspace.data() + 1, bytes};

  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  fold_into(rows, TypedView<int64_t>(out.data(), {2}, {2}, Device::cuda()), kDigest, options);
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&runnable, graph));
  EXPECT_EQ(out[0], unwritten);
  check(cudaGraphLaunch(runnable, stream));
  check(cudaStreamSynchronize(stream));
  EXPECT_EQ((std::vector{out[0], out[2]}),
            fold(TypedView<const uint32_t>(words.data(), {2, kWords / 2}), kDigest, {.axes = {1}}));
  EXPECT_EQ(out[1], unwritten);
  check(cudaGraphExecDestroy(runnable));
  check(cudaGraphDestroy(graph));
  check(cudaStreamDestroy(stream));
}

// A thread without a context is on device 0, and going back there would open that.
TEST(Fold, LeavesAThreadWithoutAContext) {
  int (*current_context)(void**) = nullptr;
  check(cudaGetDriverEntryPointByVersion("cuCtxGetCurrent",
                                         reinterpret_cast<void**>(&current_context), 12000, 0));
  const Buffer<uint32_t> in(std::vector{3U, 4U});
  std::jthread([&] {
    EXPECT_EQ(fold_all(TypedView(in.data(), {2}, Device::cuda()), Mix{}), Mix{}(3, 4));
    void* context = &context;
    current_context(&context);
    EXPECT_EQ(context, nullptr);
  });
}

// An extended lambda cannot be written in a test's body, which is private.
void expect_fused(int rows, int columns, bool byte_for_each_row, int axis) {
  const auto words = random_values(rows * columns, [](unsigned bits) { return bits; });
  const auto bytes = random_values(byte_for_each_row ? rows : columns,
                                   [](unsigned bits) { return static_cast<std::uint8_t>(bits); });
  const Buffer<uint32_t> word_in(words);
  const Buffer<std::uint8_t> byte_in(bytes);
  const int outputs = axis == 1 ? rows : columns;
  const Buffer<uint32_t> out(outputs);
  const uint32_t salt = 31;
  const auto element = [salt] __host__ __device__(uint32_t word, std::uint8_t byte, int count) {
    return word * salt + byte * count;
  };
  const auto join = [] __host__ __device__(uint32_t a, uint32_t b) { return Mix{}(a, b); };

  const Device gpu = Device::cuda();
  fold_into(fuse(element, TypedView(word_in.data(), {rows, columns}, gpu),
                 TypedView(byte_in.data(), byte_for_each_row ? Dims{rows, 1} : Dims{columns}, gpu),
                 IteratorView(thrust::make_counting_iterator(5), {columns}, gpu)),
            thrust::device_pointer_cast(out.data()), join, {.axes = {axis}});
  for (int output = 0; output < outputs; output += 1 + outputs / 20) {
    const auto leaf = [&](std::size_t position) {
      const int row = axis == 1 ? output : static_cast<int>(position);
      const int column = axis == 1 ? static_cast<int>(position) : output;
      return element(words[row * columns + column], bytes[byte_for_each_row ? row : column],
                     5 + column);
    };
    ASSERT_EQ(out[output], plain_fold(0, axis == 1 ? columns : rows, leaf, Mix{}))
        << rows << " by " << columns << ", axis " << axis << ", output " << output;
  }
}

TEST(Fold, LambdasOverBroadcastViewsAndThrustIterators) {
  for (const int columns : {3, 1001, 2052}) {
    for (const int axis : {0, 1}) {
      expect_fused(301, columns, true, axis);
      expect_fused(301, columns, false, axis);
    }
  }
}

template <class T>
struct EveryOther : cuda::std::default_accessor<T> {
  static T& access(T* data, std::size_t i) { return data[2 * i]; }
};
static_assert(detail::HasOwnAccessor<cuda::std::mdspan<int, cuda::std::dextents<int, 1>,
                                                       cuda::std::layout_right, EveryOther<int>>>);

TEST(Host, ViewsARealMdspan) {
  const int data[] = {1, 2, 3, 4, 5, 6};
  using Extents = cuda::std::dextents<int, 2>;
  const cuda::std::mdspan<const int, Extents> rows(data, 2, 3);
  const cuda::std::mdspan<const int, Extents, cuda::std::layout_left> columns(data, 2, 3);
  EXPECT_EQ(max(view_of(rows), {.axes = {0}}).to_vector<int>(), (std::vector{4, 5, 6}));
  EXPECT_EQ(max(view_of(columns), {.axes = {0}}).to_vector<int>(), (std::vector{2, 4, 6}));
}

// The namespaces of these two have an exchange and a bit_cast of their own.
using Tuple = thrust::tuple<uint32_t, uint32_t>;
using Couple = std::array<uint32_t, 2>;

struct MixBoth {
  __host__ __device__ Tuple operator()(const Tuple& a, const Tuple& b) const {
    return {Mix{}(thrust::get<0>(a), thrust::get<0>(b)),
            Mix{}(thrust::get<1>(b), thrust::get<1>(a))};
  }
  // Device code cannot call the members of a std::array.
  __host__ __device__ Couple operator()(const Couple& a, const Couple& b) const {
    const auto x = detail::bit_cast<uint2>(a);
    const auto y = detail::bit_cast<uint2>(b);
    return {Mix{}(x.x, y.x), Mix{}(y.y, x.y)};
  }
};

template <class T>
__global__ void fold_one_warp(const T* in, T* out) {
  const T all = warp_fold(in[threadIdx.x], MixBoth{});
  if (threadIdx.x == 0) *out = all;
}

template <class T>
void expect_state_of_another_namespace() {
  constexpr int kCount = 70001;
  const auto values = random_values(kCount, [](unsigned bits) { return T{bits, ~bits}; });
  const Buffer<T> in(values);
  const Buffer<Couple> out(1);
  auto* const result = reinterpret_cast<T*>(out.data());
  const auto expected = [&](int count) {
    return bytes_of(plain_fold(values.data(), count, MixBoth{}));
  };

  fold_one_warp<<<1, 32>>>(in.data(), result);
  EXPECT_EQ(bytes_of(out[0]), expected(32));
  if constexpr (std::is_same_v<T, Couple>) {
    fold_into(TypedView(in.data(), {kCount}, Device::cuda()), result, MixBoth{});
    EXPECT_EQ(bytes_of(out[0]), expected(kCount));
  } else {
    const auto total = run<Couple>([&](void* storage, std::size_t& bytes, Couple* to) {
      return DeviceReduce::Reduce(storage, bytes, in.data(), reinterpret_cast<T*>(to), kCount,
                                  MixBoth{});
    });
    EXPECT_EQ(bytes_of(total), expected(kCount));
  }
}

TEST(Fold, StatesFromStdAndThrust) {
  expect_state_of_another_namespace<Couple>();
  expect_state_of_another_namespace<Tuple>();
}

TEST(DeviceReduce, SumHasTheBitsOfTheLibrarys) {
  const auto values =
      random_values(kLongest, [](unsigned bits) { return static_cast<float>(bits) - 2e9F; });
  const Buffer<float> in(values);
  const float total = run<float>([&](void* storage, std::size_t& bytes, float* out) {
    return DeviceReduce::Sum(storage, bytes, in.data(), out, kLongest);
  });
  EXPECT_EQ(total, sum(View(values.data(), {kLongest})).item<float>());
}

}  // namespace
}  // namespace axfold::test
