#include <gtest/gtest.h>

#include <array>
#include <future>
#include <numeric>
#include <unsupported/Eigen/CXX11/Tensor>

#include "axfold/axfold.hpp"
#include "axfold/eigen.hpp"
#include "axfold/fold.hpp"
#include "axfold/mdspan.hpp"

namespace axfold {
namespace {

constexpr auto kXor = [](int a, int b) { return a ^ b; };

struct EigenXor {
  static void reduce(int x, int* state) { *state ^= x; }
  static int initialize() { return 0; }
  static int finalize(int state) { return state; }
};

template <int kLayout>
void compare_with_tensor_module() {
  Eigen::Tensor<int, 3, kLayout> tensor(4, 19, 35);
  for (int i = 0; i < tensor.size(); ++i) tensor.data()[i] = i * i % 1009;
  for (int axis = 0; axis < 3; ++axis) {
    const std::array<int, 1> axes{axis};
    const Eigen::Tensor<int, 2, kLayout> xors = tensor.reduce(axes, EigenXor{});
    const Eigen::Tensor<int, 2, kLayout> maxima = tensor.maximum(axes);
    Eigen::Tensor<int, 2, kLayout> out(xors.dimensions());
    fold_into(TypedView<int>(view_of(tensor)), TypedView<int>(view_of(out)), kXor, {.axes = axes});
    EXPECT_TRUE(std::equal(out.data(), out.data() + out.size(), xors.data())) << axis;
    max(view_of(tensor), {.axes = axes, .out = view_of(out)});
    EXPECT_TRUE(std::equal(out.data(), out.data() + out.size(), maxima.data())) << axis;
  }
}

TEST(Eigen, AgreesWithTheTensorModule) {
  compare_with_tensor_module<Eigen::RowMajor>();
  compare_with_tensor_module<Eigen::ColMajor>();
}

TEST(Eigen, ViewsMapsAndNarrowFloats) {
  const Eigen::half halves[] = {Eigen::half(1.5F), Eigen::half(2.F), Eigen::half(-4.F),
                                Eigen::half(8.F)};
  const View map = view_of(Eigen::TensorMap<const Eigen::Tensor<Eigen::half, 2>>(halves, 2, 2));
  EXPECT_FALSE(map.writable());
  EXPECT_EQ(sum(map, {.axes = {0}, .dtype = DType::float32}).to_vector<float>(),
            (std::vector{3.5F, 4.F}));
  Eigen::TensorFixedSize<Eigen::bfloat16, Eigen::Sizes<2, 3>> fixed;
  EXPECT_EQ(view_of(fixed).dtype(), DType::bfloat16);
  EXPECT_EQ(view_of(fixed).byte_strides(), Dims(2, 4));
  Eigen::Tensor<float, 0> scalar;
  EXPECT_EQ(view_of(scalar).rank(), 0);
}

template <class Matrix>
void expect_same_elements(const Matrix& matrix) {
  const View view = view_of(matrix);
  ASSERT_EQ(view.shape(), Matrix::IsVectorAtCompileTime ? Dims{matrix.size()}
                                                        : Dims(matrix.rows(), matrix.cols()));
  const std::vector<int> elements = max(view, {.axes = {}}).template to_vector<int>();
  for (int i = 0; i < matrix.size(); ++i) {
    EXPECT_EQ(elements[i], matrix(i / matrix.cols(), i % matrix.cols()));
  }
}

template <int kLayout>
void check_matrix_views() {
  Eigen::Matrix<int, Eigen::Dynamic, Eigen::Dynamic, kLayout> matrix(5, 7);
  std::iota(matrix.data(), matrix.data() + matrix.size(), 0);
  expect_same_elements(matrix);
  expect_same_elements(matrix.block(1, 2, 3, 4));
  expect_same_elements(matrix.transpose());
  expect_same_elements(matrix.row(2));
  expect_same_elements(matrix.col(3));
  expect_same_elements(matrix.row(2).transpose());
  expect_same_elements(matrix.row(2).segment(1, 4));
  expect_same_elements(matrix.diagonal());
  expect_same_elements(matrix.template block<1, 1>(2, 3));
  expect_same_elements(matrix.middleRows(2, 1));
  expect_same_elements(Eigen::Map<Eigen::ArrayXi, 0, Eigen::InnerStride<3>>(matrix.data(), 4));
  EXPECT_TRUE(view_of(matrix.col(3)).writable());
  EXPECT_FALSE(view_of(std::as_const(matrix).col(3)).writable());
}

TEST(Eigen, ViewsMatricesInBothLayouts) {
  check_matrix_views<Eigen::RowMajor>();
  check_matrix_views<Eigen::ColMajor>();
}

TEST(Eigen, AVectorDoesNotBroadcastIntoAnOuterProduct) {
  const Eigen::Vector3f column(1, 2, 3);
  const Eigen::RowVectorXf row = column;
  const View plain(column.data(), {3});
  EXPECT_EQ(sum(lazy(view_of(column)) * plain).item<float>(), 14);
  EXPECT_EQ(sum(lazy(view_of(column)) * view_of(row)).item<float>(), 14);
  EXPECT_EQ(view_of(column.block(0, 0, 3, 1)).shape(), Dims(3, 1));
}

template <class T>
concept Viewable = requires { view_of(std::declval<T>()); };

static_assert(Viewable<Eigen::MatrixXf&> && Viewable<Eigen::Ref<Eigen::MatrixXf>>);
static_assert(!Viewable<Eigen::MatrixXf> && !Viewable<const Eigen::Array33f>);
static_assert(!Viewable<Eigen::Ref<const Eigen::MatrixXf>>);
static_assert(!Viewable<Eigen::Tensor<float, 2>>);
static_assert(!Viewable<Eigen::TensorFixedSize<float, Eigen::Sizes<2>>>);

TEST(TypedView, KeepsATemporaryArrayAlive) {
  auto numbers = std::make_shared<std::array<int, 2>>(std::array{5, 6});
  const std::weak_ptr<void> watch = numbers;
  const TypedView<const int> view(Array(View(numbers->data(), {2}), numbers));
  numbers.reset();
  ASSERT_FALSE(watch.expired());
  EXPECT_EQ(fold_all(view, kXor), 3);
}

// Enough for several threads.
const std::vector<int>& many_ones() {
  static const std::vector<int> ones((1 << 20) + 1, 1);
  return ones;
}

void expect_reductions_on(Executor& executor) {
  const View view(many_ones().data(), {many_ones().size()});
  const auto add = [](const Expr& a, const Expr& b) { return a + b; };
  EXPECT_EQ(sum(view, {.executor = &executor}).item<std::int64_t>(), view.size());
  EXPECT_EQ(reduce(lazy(view), add, {.executor = &executor}).item<int>(), view.size());
  EXPECT_EQ(fold_all(TypedView<const int>(view), kXor, {.executor = &executor}), 1);
}

TEST(Executor, RunsOnAnEigenPoolFromOutsideAndFromAllItsThreads) {
  Eigen::ThreadPool pool(2);
  EigenExecutor executor(pool);
  expect_reductions_on(executor);
  std::array<std::promise<void>, 2> done;
  for (auto& promise : done) {
    pool.Schedule([&] {
      expect_reductions_on(executor);
      promise.set_value();
    });
  }
  for (auto& promise : done) promise.get_future().wait();
}

struct Queue : Executor {
  [[nodiscard]] int threads() const override { return 1; }
  void submit(std::function<void()> task) override {
    if (tasks.size() == capacity) throw std::length_error("full");
    tasks.push_back(std::move(task));
  }

  std::size_t capacity = 3;
  std::vector<std::function<void()>> tasks;
};

TEST(Executor, MayRunTasksLateOrRefuseThem) {
  Queue queue;
  expect_reductions_on(queue);
  EXPECT_EQ(queue.tasks.size(), 3U) << "this needs two threads; set AXFOLD_NUM_THREADS";
  expect_reductions_on(queue);
  for (const auto& task : queue.tasks) task();
}

// What view_of needs of an mdspan: here 2 x 3, column-major, from the second element on.
struct Span {
  using element_type = const int;
  using reference = const int&;

  static constexpr std::size_t rank() { return 2; }
  static std::size_t extent(std::size_t axis) { return axis + 2; }
  static std::size_t stride(std::size_t axis) { return axis + 1; }
  static auto mapping() {
    return [](std::size_t row, std::size_t column) { return 1 + row + 2 * column; };
  }
  [[nodiscard]] const int* data_handle() const { return data; }
  [[nodiscard]] bool is_strided() const { return strided; }

  const int* data;
  bool strided;
};

TEST(Mdspan, KeepsTheAxisNumbers) {
  const int data[] = {99, 1, 2, 3, 4, 5, 6};
  EXPECT_EQ(max(view_of(Span{data, true}), {.axes = {0}}).to_vector<int>(), (std::vector{2, 4, 6}));
  EXPECT_THROW(view_of(Span{data, false}), Error);
}

}  // namespace
}  // namespace axfold
