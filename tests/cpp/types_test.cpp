// Dims, Axes, DType, View, Scalar and Array.
#include <complex>

#include "axfold/axfold.hpp"
#include "support/check.hpp"
#include "support/device.hpp"
#include "support/expect.hpp"

namespace axfold::test {
namespace {

constexpr std::int64_t kHuge = std::int64_t{1} << 40;

TEST(HostDims, ComeFromListsAndRanges) {
  const Dims dims{2, 3U, std::size_t{4}};
  EXPECT_EQ(std::vector<std::int64_t>(dims.begin(), dims.end()),
            (std::vector<std::int64_t>{2, 3, 4}));
  EXPECT_EQ(Dims(std::vector{2, 3, 4}), dims);
  EXPECT_EQ(Dims(std::array<std::size_t, 3>{2, 3, 4}), dims);
  EXPECT_NE(Dims(2, 3), dims);
  EXPECT_NE(Dims(2, 3, 5), dims);
  EXPECT_TRUE(Dims{}.empty());
}

TEST(HostDims, HoldUpTo32) {
  EXPECT_EQ(Dims(std::vector(32, 1)).size(), 32);
  EXPECT_ERROR(value, "Dims: more than 32 axes; expected", Dims(std::vector(33, 1)));
}

TEST(HostAxes, DefaultToAllAndMayBeEmpty) {
  EXPECT_TRUE(Options{}.axes.is_all());
  const Options none{.axes = {}};
  EXPECT_FALSE(none.axes.is_all());
  EXPECT_TRUE(none.axes.list().empty());
  EXPECT_EQ(Options{.axes = {0}}.axes.list(), Dims{0});
  EXPECT_EQ(Axes({std::size_t{1}, -1}).list(), Dims(1, -1));
  static_assert(!std::is_convertible_v<int, Axes>, "sum(x, {0, 1}) would set keepdims");
  static_assert(!std::is_convertible_v<bool, Dims> && !std::is_convertible_v<std::string, Axes>);
  EXPECT_EQ(Axes(std::vector{-1, 0}).list(), Dims(-1, 0));
}

TEST(HostDType, FollowsTheCppType) {
  const std::array found{dtype_of<bool>,
                         dtype_of<std::int8_t>,
                         dtype_of<short>,
                         dtype_of<const int>,
                         dtype_of<long long>,
                         dtype_of<std::uint8_t>,
                         dtype_of<std::uint16_t>,
                         dtype_of<unsigned>,
                         dtype_of<std::size_t>,
                         dtype_of<float8_e4m3fn>,
                         dtype_of<float8_e5m2>,
                         dtype_of<float16>,
                         dtype_of<bfloat16>,
                         dtype_of<float>,
                         dtype_of<double>,
                         dtype_of<std::complex<float>>,
                         dtype_of<std::complex<double>>};
  EXPECT_EQ(found, kAllDTypes);
}

TEST(HostNames, AreNumPys) {
  std::string dtypes;
  for (const DType dtype : kAllDTypes) {
    dtypes += std::string(name_of(dtype)) + '/' + std::to_string(size_of(dtype)) + ' ';
  }
  EXPECT_EQ(dtypes,
            "bool/1 int8/1 int16/2 int32/4 int64/8 uint8/1 uint16/2 uint32/4 uint64/8 "
            "float8_e4m3fn/1 float8_e5m2/1 float16/2 bfloat16/2 float32/4 float64/8 complex64/8 "
            "complex128/16 ");
  std::string stats;
  for (const Stat stat : kAllStats) stats += std::string(name_of(stat)) + ' ';
  EXPECT_EQ(stats,
            "sum prod min max argmin argmax any all count count_nonzero mean var std vector_norm "
            "logsumexp ");
  EXPECT_EQ(name_of(Device::cpu()), "cpu");
  EXPECT_EQ(name_of(Device::cuda(3)), "cuda:3");
  EXPECT_EQ(name_of(Device::hip(1)), "hip:1");
  EXPECT_ERROR(type, "99 is not a value of DType", name_of(DType{99}));
  EXPECT_ERROR(value, "99 is not a value of Stat", name_of(Stat{99}));
}

TEST(HostView, DescribesItsMemory) {
  std::array<float, 24> data{};
  const View view(data.data(), {2, 3, 4});
  EXPECT_EQ(view.data(), data.data());
  EXPECT_EQ(view.mutable_data(), data.data());
  EXPECT_EQ(view.dtype(), DType::float32);
  EXPECT_EQ(view.device(), Device::cpu());
  EXPECT_EQ(view.rank(), 3);
  EXPECT_EQ(view.size(), 24);
  EXPECT_EQ(view.byte_strides(), Dims(48, 16, 4));
  EXPECT_EQ(view.transposed().shape(), Dims(4, 3, 2));
  EXPECT_EQ(view.transposed().byte_strides(), Dims(4, 16, 48));
  EXPECT_EQ(View(&data[9], {2, 3}, {-4, 0}).byte_strides(), Dims(-16, 0));
  EXPECT_EQ(View(data.data(), {}).size(), 1);
  EXPECT_EQ(View(static_cast<float*>(nullptr), {3, 0}).size(), 0);
}

TEST(HostView, OfConstDataIsReadOnly) {
  const float data = 1;
  EXPECT_FALSE(View(&data, {}).writable());
  EXPECT_FALSE(View(&data, {1, 1}).transposed().writable());
  EXPECT_ERROR(value, "View: the data is read-only; expected", View(&data, {}).mutable_data());
}

TEST(HostView, ComesFromAVectorAnArrayOrASpan) {
  std::vector values{1.0F, 2.0F, 4.0F};
  const std::array mask{true, false, true};
  EXPECT_EQ(sum(values, {.where = mask}).item<float>(), 5);
  EXPECT_EQ(sum(std::span(values).subspan(1)).item<float>(), 6);
  EXPECT_EQ(count(std::vector<double>()).item<std::int64_t>(), 0);
  EXPECT_EQ(View(values).mutable_data(), values.data());
  EXPECT_FALSE(View(std::as_const(values)).writable());
  EXPECT_FALSE(View(std::span<const float>(values)).writable());
  EXPECT_EQ(View(std::span(values), Device::cuda()).device(), Device::cuda());
  static_assert(!std::is_constructible_v<View, std::vector<bool>>, "its bits are packed");
  static_assert(!std::is_constructible_v<View, std::string>);
}

TEST(HostView, KeepsATemporaryContainerAlive) {
  const std::vector values{1.0, 2.0, 4.0};
  const Plan plan(Stat::mean, values,
                  {.where = std::array{true, true, false}, .weights = std::vector{3.0, 1.0, 9.0}});
  const std::vector<double> where_the_weights_were(3, 7.0);
  double result = 0;
  plan.run(values, View(&result, {}));
  EXPECT_EQ(result, 1.25);
}

TEST(HostView, RefusesWhatCannotBeAnArray) {
  const double x = 0;
  constexpr std::int64_t kLowest = std::numeric_limits<std::int64_t>::min();
  EXPECT_ERROR(value, "View: shape (2, -1) is negative; expected", View(&x, {2, -1}));
  EXPECT_ERROR(value, "View: 1 strides for shape (2, 3); expected 2", View(&x, {2, 3}, {1}));
  EXPECT_ERROR(value, "View: data is null for shape (2,); expected",
               View(static_cast<float*>(nullptr), {2}));
  EXPECT_ERROR(value, "View: the CPU's index is 1; expected 0",
               View(&x, {1}, Device{Device::Kind::cpu, 1}));
  EXPECT_ERROR(type, "99 is not a value of DType", View::from_bytes(&x, DType{99}, {1}));

  EXPECT_ERROR(value, "View: shape (1099511627776, 1099511627776) overflows; expected",
               View(&x, {kHuge, kHuge}, {0, 0}));
  EXPECT_ERROR(value, "View: shape (0, 1099511627776, 1099511627776) overflows; expected",
               View(&x, {0, kHuge, kHuge}));
  EXPECT_ERROR(value, "View: strides (2305843009213693952,) overflow; expected",
               View(&x, {2}, {kHuge << 21}));
  EXPECT_ERROR(value, "View: shape (1099511627776,) with byte strides (8796093022208,) overflows",
               View(&x, {kHuge}, {kHuge}));
  EXPECT_ERROR(value, "View: shape (2,) with byte strides (-9223372036854775808,) overflows",
               View::from_bytes(&x, DType::uint8, {2}, {kLowest}));
  EXPECT_ERROR(value, "View: shape (2, 2) with byte strides",
               View::from_bytes(&x, DType::uint8, {2, 2}, {kHuge << 22, -(kHuge << 22)}));
}

TEST(HostScalar, KeepsItsValueWhenCopied) {
  std::optional<Scalar> original = std::complex(1.0, -2.0);
  const Scalar copy = *original;
  original = 0;
  EXPECT_EQ(Array(copy.view(), nullptr).item<std::complex<double>>(), std::complex(1.0, -2.0));
}

TEST(Arrays, AreContiguousAndOnTheirDevice) {
  const Array array({2, 3}, DType::int16, device());
  EXPECT_EQ(array.device(), device());
  EXPECT_EQ(array.byte_strides(), Dims(6, 2));
  EXPECT_TRUE(array.writable());
  EXPECT_TRUE(Array({0, 3}, DType::int16, device()).to_vector<std::int16_t>().empty());
  EXPECT_EQ(devices().front(), Device::cpu());
}

TEST(Arrays, CopyStridedViewsAndReadInRowMajorOrder) {
  const std::vector data{0, 1, 2, 3, 4, 5, 6, 7};
  const Array copy = Array::copy_of(View(&data[3], {2, 2, 2}, {-2, 0, 4}), device());
  EXPECT_EQ(copy.byte_strides(), Dims(-8, 0, 16));
  EXPECT_TRUE(holds<int>(copy, {3, 7, 3, 7, 1, 5, 1, 5}));
  EXPECT_TRUE(holds<int>(Array::copy_of(copy, device()), {3, 7, 3, 7, 1, 5, 1, 5}));
}

TEST(Arrays, ShareTheirMemoryAndKeepItAlive) {
  auto owner = std::make_shared<Array>(to_device<int>({7}));
  const std::weak_ptr<Array> watcher = owner;
  std::optional<Array> first = Array(*owner, owner);
  std::optional<Array> second = first;
  owner.reset();
  first.reset();
  EXPECT_EQ(second->item<int>(), 7);
  EXPECT_FALSE(watcher.expired());
  second.reset();
  EXPECT_TRUE(watcher.expired());
}

TEST(Arrays, RefuseTheWrongTypeOrSize) {
  const Array array = to_device<int>({1, 2});
  EXPECT_ERROR(type, "Array: asked for float32; expected the array's type, int32",
               array.to_vector<float>());
  EXPECT_ERROR(value, "Array: item() of shape (2,); expected a single element", array.item<int>());
}

}  // namespace
}  // namespace axfold::test
