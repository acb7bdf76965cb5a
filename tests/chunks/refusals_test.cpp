// What an accumulator refuses, and that it is then as it was. Its bytes are tested from Python.
#include <stdexcept>

#include "axfold/fold_accumulator.hpp"
#include "chunks/checksum.hpp"
#include "support.hpp"
#include "support/expect.hpp"

namespace axfold::test {
namespace {

TEST(HostRefusals, LeaveTheAccumulatorUnchanged) {
  Tensor tensor = rough_floats({9, 4});
  const View x = tensor.view();
  Accumulator accumulator(Stat::var, {.axes = {0}});
  accumulator.update(rows_of(x, 0, 0, 5));
  const std::vector<std::byte> before = accumulator.to_bytes();

  const auto from = [&](std::int64_t start, const Options& options = {.axes = {0}}) {
    Accumulator later(Stat::var, options, start);
    later.update(x);
    return later;
  };
  const bool keep = true;
  const double wide[4] = {};
  EXPECT_ERROR(value, "merge: the later accumulator starts at 6, which leaves a gap; expected 5",
               accumulator.merge(from(6)));
  EXPECT_ERROR(value, "merge: the later accumulator starts at 4, which overlaps",
               accumulator.merge(from(4)));
  EXPECT_ERROR(value, "merge: the later accumulator starts at 0", accumulator.merge(accumulator));
  EXPECT_ERROR(value, "merge: the later accumulator is for var, correction 1; expected var",
               accumulator.merge(from(5, {.axes = {0}, .correction = 1})));
  EXPECT_ERROR(value, "merge: the later accumulator has float32 of shape (n, 4) over axes (0, 1)",
               accumulator.merge(from(5, {})));
  EXPECT_ERROR(value,
               "update: the chunk has float32 of shape (n, 3) over axes (0,); expected float32 of "
               "shape (n, 4)",
               accumulator.update(rows_of(x, 1, 0, 3)));
  EXPECT_ERROR(type, "update: the chunk has float64", accumulator.update(View(wide, {1, 4})));
  EXPECT_ERROR(type, "update: the chunk has float32 with where",
               accumulator.update(x, {.where = View(&keep, {})}));
  EXPECT_ERROR(value, "update: initial, a workspace, offsets or labels",
               accumulator.update(x, {.initial = 1}));
  EXPECT_ERROR(value, "update: the chunk is a list", accumulator.update(Exprs{x, x}));
  EXPECT_EQ(accumulator.to_bytes(), before);

  accumulator.update(rows_of(x, 0, 5, 9));
  EXPECT_EQ(contents_of(accumulator.result()), contents_of(var(x, {.axes = {0}})));
}

TEST(HostRefusals, OfOptionsAndOfResultsThatDoNotExist) {
  Tensor tensor = rough_floats({3});
  const View x = tensor.view();
  EXPECT_ERROR(value, "Accumulator: start is -1", Accumulator(Stat::sum, {}, -1));
  EXPECT_ERROR(value, "Accumulator: no axis is reduced", Accumulator(Stat::sum, {.axes = {}}));
  EXPECT_ERROR(value, "Accumulator: where or weights", Accumulator(Stat::mean, {.weights = x}));
  EXPECT_ERROR(value, "Accumulator: out", Accumulator(Stat::sum, {.out = x}));
  EXPECT_ERROR(value, "Accumulator: mean takes no initial",
               Accumulator(Stat::mean, {.initial = 1}));
  EXPECT_ERROR(value, "update: 3 rows of 1 positions follow",
               Accumulator(Stat::sum, {}, (std::int64_t{1} << 62) - 2).update(x));
  EXPECT_ERROR(value, "Accumulator: start is 9", Accumulator(Stat::sum, {}, INT64_MAX - 1));

  Accumulator extremes({Stat::min, Stat::max});
  EXPECT_ERROR(value, "result: there has been no chunk", extremes.results());
  extremes.update(rows_of(x, 0, 0, 0));
  EXPECT_ERROR(value, "result: the reduced axes have 0 elements", extremes.results());
  extremes.update(x);
  EXPECT_ERROR(value, "result: there are 2 results", extremes.result());

  Accumulator narrow(Stat::argmax, {.dtype = DType::int32}, std::int64_t{1} << 31);
  narrow.update(x);
  EXPECT_ERROR(value, "result: the result may reach 2147483650", narrow.result());
}

TEST(HostRefusals, OfAnotherJoin) {
  Tensor tensor = rough_floats({3});
  const Exprs x{tensor.view()};
  const auto scaling_by = [&](float factor) {
    return Join(x,
                [&](const Exprs& left, const Exprs& right) { return left[0] * factor + right[0]; });
  };
  Accumulator later(scaling_by(3));
  later.update(x);
  EXPECT_ERROR(type, "merge: the later accumulator has another join",
               Accumulator(scaling_by(2)).merge(later));
  EXPECT_ERROR(type, "to_bytes: the accumulator is for a join", later.to_bytes());
}

TEST(HostRefusals, AReducerThatThrowsChangesNothing) {
  const auto picky = [](int a, int b) {
    return b < 0 ? throw std::range_error("negative") : a + b;
  };
  const int numbers[] = {1, 2, 3, -1, 4};
  auto accumulator = fold_accumulator<int>(picky);
  accumulator.update(TypedView(numbers, {3}));
  EXPECT_THROW(accumulator.update(TypedView(numbers + 3, {2})), std::range_error);
  EXPECT_EQ(accumulator.stop(), 3);
  EXPECT_ERROR(value, "update: where, weights, initial",
               accumulator.update(TypedView(numbers + 4, {1}), {.initial = 1}));
  accumulator.update(TypedView(numbers + 4, {1}));
  EXPECT_EQ(accumulator.results(), std::vector{10});
}

// A changed byte under a right checksum may be another accumulator, but is never a fault.
TEST(HostRefusals, ForgedBytesAreRefusedOrUsable) {
  Tensor tensor = rough_floats({7, 2, 3});
  Accumulator original({{Stat::max, {}, 1}, Stat::argmin, Stat::count, Stat::any},
                       {.axes = {0, 2}, .skipna = true}, 3);
  original.update(tensor.view());
  const std::vector<std::byte> good = original.to_bytes();
  int refused = 0;
  for (std::size_t at = 0; at + 4 < good.size(); ++at) {
    for (const int flip : {0x01, 0x40, 0xFF}) {
      std::vector<std::byte> bytes = good;
      bytes[at] ^= static_cast<std::byte>(flip);
      const std::uint32_t sum =
          detail::checksum({reinterpret_cast<const char*>(bytes.data()), bytes.size() - 4});
      std::memcpy(&bytes[bytes.size() - 4], &sum, 4);
      try {
        EXPECT_EQ(Accumulator::from_bytes(bytes).results().size(), 4U);
      } catch (const Error& error) {
        EXPECT_NE(error.kind(), Error::Kind::memory) << error.what();
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, std::ssize(good));
}

}  // namespace
}  // namespace axfold::test
