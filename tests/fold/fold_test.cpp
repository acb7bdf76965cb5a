#include "axfold/fold.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cfenv>
#include <deque>
#include <numeric>
#include <random>

#include "axfold/axfold.hpp"

namespace axfold {
namespace {

using std::int64_t;
using std::uint32_t;
using std::uint64_t;

// The joins are not associative, so a result shows the whole tree.
struct Hash {
  class State {
   public:
    explicit State(uint64_t value) : bits(value) {}
    const uint64_t bits;  // which leaves it neither default-constructible nor assignable
  };

  static State lift(uint64_t x, int64_t position) {
    return State(x ^ static_cast<uint64_t>(position) << 40);
  }
  static State join(State a, State b) {
    return State(std::rotl(a.bits, 7) * 0x9E3779B97F4A7C15 + b.bits);
  }
  static uint64_t finish(State state, int64_t count) {
    return state.bits + static_cast<uint64_t>(count);
  }
};

struct WideHash {
  template <class V>
  struct State {
    V a, b;
  };

  template <class V>
  static State<V> lift(V x) {
    return {x, x >> 3};
  }
  template <class V>
  static State<V> join(State<V> left, State<V> right) {
    return {left.a * 2654435761U + right.b, (left.b ^ left.b >> 9) * 40503U + right.a};
  }
  static uint64_t finish(State<uint32_t> state) { return uint64_t{state.a} << 32 | state.b; }
};

// The order's definition.
template <class Lift, class Join>
auto plain_fold(int64_t first, int64_t count, const Lift& lift, const Join& join)
    -> decltype(lift(first)) {
  if (count == 1) return lift(first);
  const auto half = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(count - 1)));
  return join(plain_fold(first, half, lift, join),
              plain_fold(first + half, count - half, lift, join));
}

// The offsets of the elements along the axes in a bit set, in row-major order.
std::vector<int64_t> offsets_along(unsigned axes, const Dims& shape, const Dims& strides) {
  std::vector<int64_t> offsets{0};
  for (int axis = 0; axis < shape.size(); ++axis) {
    if ((axes >> axis & 1) == 0) continue;
    std::vector<int64_t> finer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < shape[axis]; ++i) finer.push_back(offset + i * strides[axis]);
    }
    offsets = std::move(finer);
  }
  return offsets;
}

// A strided array of random numbers, with permuted, padded, reversed and repeated axes.
template <class T>
struct RandomArray {
  RandomArray(const Dims& shape_, bool plain, std::mt19937& random)
      : shape(shape_), strides(shape_) {
    std::vector<int> order(static_cast<std::size_t>(shape.size()));
    std::iota(order.rbegin(), order.rend(), 0);
    if (!plain && random() % 2 == 0) std::ranges::shuffle(order, random);
    int64_t span = 1;
    for (const int axis : order) {
      const auto oddity = plain ? 9 : random() % 8;
      strides[axis] = oddity == 0 ? 0 : (oddity == 1 ? -span : (oddity == 2 ? 2 * span : span));
      if (oddity == 1) origin += span * (shape[axis] - 1);
      span = std::max(span, std::abs(strides[axis]) * shape[axis]) + (oddity == 3 ? 1 : 0);
    }
    memory.resize(static_cast<std::size_t>(span));
    for (T& x : memory) x = static_cast<T>(random());
  }

  [[nodiscard]] const T* data() const { return memory.data() + origin; }
  [[nodiscard]] TypedView<const T> view() const { return {data(), shape, strides}; }

  Dims shape;
  Dims strides;
  int64_t origin = 0;
  std::vector<T> memory;
};

void check_views(const Dims& shape, unsigned reduced, bool plain, std::mt19937& random) {
  const RandomArray<uint32_t> x(shape, plain, random);
  Dims narrow = shape;
  for (int64_t& length : narrow) length = !plain && random() % 3 == 0 ? 1 : length;
  RandomArray<std::uint8_t> y(narrow, plain, random);
  Dims axes;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if ((reduced >> axis & 1) != 0) axes.push_back(axis);
    if (narrow[axis] == 1) y.strides[axis] = 0;
  }
  const FoldOptions options{.axes = axes, .threads = static_cast<int>(random() % 5)};
  const auto mix = [](std::uint8_t b, uint32_t a) { return uint64_t{a} * 257 + b; };
  const auto fused = fold(fuse(mix, y.view(), x.view()), Hash{}, options);
  const auto wide = fold(x.view(), vectorized(WideHash{}), options);

  const auto x_kept = offsets_along(~reduced, shape, x.strides);
  const auto y_kept = offsets_along(~reduced, shape, y.strides);
  const auto x_reduced = offsets_along(reduced, shape, x.strides);
  const auto y_reduced = offsets_along(reduced, shape, y.strides);
  const int64_t length = std::ssize(x_reduced);
  ASSERT_EQ(fused.size(), x_kept.size());
  ASSERT_EQ(wide.size(), x_kept.size());
  for (std::size_t o = 0; o < x_kept.size(); ++o) {
    const auto x_at = [&](int64_t p) { return x.data()[x_kept[o] + x_reduced[p]]; };
    const auto lift = [&](int64_t p) {
      return Hash::lift(mix(y.data()[y_kept[o] + y_reduced[p]], x_at(p)), p);
    };
    const auto lift_wide = [&](int64_t p) { return WideHash::lift(x_at(p)); };
    ASSERT_EQ(fused[o], Hash::finish(plain_fold(0, length, lift, Hash::join), length)) << o;
    ASSERT_EQ(wide[o], WideHash::finish(plain_fold(0, length, lift_wide, WideHash::join<uint32_t>)))
        << o;
  }
}

TEST(Fold, IsThePlainFoldOnRandomViews) {
  constexpr int64_t kLengths[] = {1, 2, 3, 5, 7, 8, 11, 16, 17, 31, 64, 100, 257, 700};
  for (unsigned seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    Dims shape;
    int64_t size = 1;
    for (unsigned axis = 0; axis < seed % 5; ++axis) {
      const int64_t length = kLengths[random() % std::size(kLengths)];
      shape.push_back(size * length > 12'000 ? 1 : length);
      size *= shape[shape.size() - 1];
    }
    check_views(shape, static_cast<unsigned>(random()), seed % 3 == 0, random);
  }
}

TEST(Fold, IsThePlainFoldOnManyThreads) {
  const std::pair<Dims, unsigned> cases[] = {
      {{400'003}, 0b1},    {{3, 140'001}, 0b10},   {{100'001, 3}, 0b10}, {{100'001, 3}, 0b01},
      {{131, 2100}, 0b01}, {{70, 3, 1500}, 0b101}, {{900, 7, 49}, 0b101}};
  std::mt19937 random;
  for (const auto& [shape, reduced] : cases) {
    for (const bool plain : {true, false}) {
      SCOPED_TRACE(testing::PrintToString(std::vector(shape.begin(), shape.end())));
      check_views(shape, reduced, plain, random);
    }
  }
}

// Lengths of every scale up to 2^max_bits, some of them 0.
std::vector<int64_t> random_offsets(int64_t length, unsigned max_bits, std::mt19937& random) {
  std::vector<int64_t> offsets{std::min(static_cast<int64_t>(random() % 3), length)};
  while (offsets.back() < length) {
    const auto size = static_cast<int64_t>(random() % (2U << random() % max_bits));
    offsets.push_back(std::min(offsets.back() + size, length));
  }
  return offsets;
}

TEST(SegmentFold, IsThePlainFoldOfEachSlice) {
  const std::pair<Dims, int> cases[] = {{{3000}, 0},    {{5, 700}, 1},    {{700, 3}, 0},
                                        {{300, 40}, 0}, {{2, 90, 17}, 1}, {{1, 4}, 0},
                                        {{300'000}, 0}, {{9000, 33}, 0}};
  const Hash::State initial(5);
  for (unsigned seed = 0; seed < 32; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Dims& shape = cases[seed % 8].first;
    const int axis = cases[seed % 8].second;
    const RandomArray<uint64_t> x(shape, seed < 16, random);
    const auto offsets = random_offsets(shape[axis], seed / 8 % 2 == 0 ? 7 : 19, random);
    const auto results = segment_fold(x.view(), View(offsets.data(), {offsets.size()}),
                                      with_initial(Hash{}, initial), {.axes = {axis}});

    const unsigned before = (1U << axis) - 1;
    std::vector<uint64_t> expected;
    for (const int64_t outer : offsets_along(before, shape, x.strides)) {
      for (std::size_t s = 0; s + 1 < offsets.size(); ++s) {
        const int64_t length = offsets[s + 1] - offsets[s];
        for (const int64_t inner : offsets_along(~(2 * before + 1), shape, x.strides)) {
          const auto lift = [&](int64_t p) {
            return Hash::lift(x.data()[outer + inner + (offsets[s] + p) * x.strides[axis]], p);
          };
          expected.push_back(Hash::finish(
              length == 0 ? initial : Hash::join(initial, plain_fold(0, length, lift, Hash::join)),
              length));
        }
      }
    }
    ASSERT_EQ(results, expected);
  }
}

TEST(SegmentFold, WritesToAViewAndRefusesBadOffsetsFirst) {
  const uint64_t data[] = {1, 2, 3, 4, 5};
  const TypedView x(data, {5});
  const auto with = [&](std::vector<int> offsets, uint64_t* out) {
    segment_fold_into(x, View(offsets.data(), {3}), TypedView(out, {2}, {2}), std::plus<>());
  };
  uint64_t sums[3] = {};
  with({0, 2, 5}, sums);
  for (const std::vector<int>& bad : {std::vector{0, 3, 2}, {0, 1, 6}, {0, 0, 5}}) {
    EXPECT_THROW(with(bad, sums), Error);
  }
  EXPECT_EQ(std::vector(sums, sums + 3), (std::vector<uint64_t>{3, 0, 12}));
  const int whole[] = {0, 5};
  EXPECT_EQ(segment_fold_workspace_bytes(x, View(whole, {2}), std::plus<>()), 0);
}

TEST(Fold, JoinsDigitsInOrder) {
  struct Number {
    uint64_t value, scale;
  };
  std::minstd_rand random;
  std::vector<Number> digits(1'000'000);
  uint64_t expected = 0;
  for (Number& digit : digits) {
    digit = {random() % 10, 10};
    expected = expected * 10 + digit.value;
  }
  const auto append = [](Number a, Number b) {
    return Number{a.value * b.scale + b.value, a.scale * b.scale};
  };
  EXPECT_EQ(fold_all(TypedView(digits.data(), {digits.size()}), append).value, expected);
}

constexpr auto kSum = vectorized([](auto a, auto b) { return a + b; });

TEST(Fold, HasTheBuiltInSumsBitsInAnyRoundingMode) {
  std::minstd_rand random;
  std::vector<float> values(std::size_t{300} * 1001);
  for (float& x : values) x = std::generate_canonical<float, 24>(random);
  const View view(values.data(), {300, 1001});
  for (const Axes& axes : {Axes{0}, Axes{1}, Axes::all()}) {
    std::fesetround(FE_UPWARD);
    const auto sums = fold(TypedView<const float>(view), kSum, {.axes = axes});
    std::fesetround(FE_TONEAREST);
    EXPECT_EQ(sums, sum(view, {.axes = axes}).to_vector<float>());
  }
}

TEST(Fold, JoinsTheInitialValueOnceOnTheLeft) {
  const auto subtract = with_initial([](int a, int b) { return a - b; }, 100);
  const int values[] = {9, 4, 2};
  EXPECT_EQ(fold_all(TypedView(values, {3}), subtract), 100 - ((9 - 4) - 2));
  EXPECT_EQ(fold(TypedView(values, {2, 0}), subtract, {.axes = {1}}), (std::vector{100, 100}));
  EXPECT_TRUE(fold(TypedView(values, {0, 2}), subtract, {.axes = {1}}).empty());
}

TEST(Fold, ReadsAndWritesIterators) {
  const std::deque<int> values{1, 2, 3, 4, 5, 6};
  std::deque<bool> out(3);
  const auto rises = [](int a, int b) -> int { return b == 4 * a || b == 2 * a; };
  fold_into(IteratorView(values.begin(), {2, 3}, Device::cpu()), out.rbegin(), rises,
            {.axes = {0}});
  EXPECT_EQ(out, (std::deque{true, false, true}));
}

TEST(Fold, WritesAStridedView) {
  std::vector<float> values(12);
  std::iota(values.begin(), values.end(), 0.F);
  std::vector<float> out(7, -1);
  fold_into(TypedView(values.data(), {2, 3, 2}), TypedView(&out[2], {2, 1, 2}, {-2, 0, 3}), kSum,
            {.axes = {1}, .keepdims = true});
  EXPECT_EQ(out, (std::vector<float>{24, -1, 6, 27, -1, 9, -1}));
}

// The largest state, aligned more strictly than an allocation is.
struct Histogram {
  struct alignas(128) State {
    explicit State(int bin) : counts{} { counts[bin] = 1; }
    int counts[kMaxStateBytes / sizeof(int)];
  };

  static State lift(int x) { return State(x); }
  static State join(State a, const State& b) {
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(&b) % alignof(State), 0U);
    std::ranges::transform(a.counts, b.counts, a.counts, std::plus{});
    return a;
  }
};

TEST(Fold, UsesTheCallersWorkspace) {
  const int bins[] = {3, 5};
  const TypedView input(bins, {150, 2, 40}, {0, 1, 0});
  const std::vector<int> zeros(std::size_t{300} * 40);
  const auto add = fuse(std::plus{}, TypedView(zeros.data(), {150, 2, 40}), input);
  FoldOptions options{.axes = {0, 1}};
  const std::size_t needed = fold_workspace_bytes(add, Histogram{}, options);
  ASSERT_GT(needed, 0U);
  std::vector<char> memory(needed + 2, 'x');
  options.workspace = {&memory[1], needed};
  for (const Histogram::State& state : fold(add, Histogram{}, options)) {
    EXPECT_EQ(state.counts[3], 150);
    EXPECT_EQ(state.counts[5], 150);
  }
  EXPECT_LT(std::ranges::count(memory, 'x'), std::ssize(memory));
  EXPECT_EQ(memory.front(), 'x');
  EXPECT_EQ(memory.back(), 'x');
  --options.workspace.bytes;
  EXPECT_THROW(fold(add, Histogram{}, options), Error);
}

TEST(Fold, PassesOnAnExceptionFromAnyThread) {
  std::vector<int> values(1 << 20);
  values[900'000] = 1;
  const auto refuse = [](int a, int b) { return a + b == 0 ? 0 : throw std::domain_error("one"); };
  EXPECT_THROW(fold_all(TypedView(values.data(), {values.size()}), refuse), std::domain_error);
}

void expect_error(Error::Kind kind, const std::string& words, const std::function<void()>& call) {
  try {
    call();
    ADD_FAILURE() << "no error says " << words;
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    EXPECT_NE(std::string(error.what()).find(words), std::string::npos) << error.what();
  }
}

TEST(Fold, ReadsInTheOrderOfTheInputWithTheMostDistinctElements) {
  const std::vector<double> row(64);
  const std::vector<float> table(4096);
  const auto input =
      fuse(std::plus{}, TypedView(row.data(), {64, 64}, {1, 0}), TypedView(table.data(), {64, 64}));
  const auto prefers_columns = [&](int axis) {
    return detail::FoldPlan(input.views, {.axes = {axis}}, true, Device::Kind::cpu).prefers_columns;
  };
  EXPECT_TRUE(prefers_columns(0));
  EXPECT_FALSE(prefers_columns(1));
}

TEST(Fold, RefusesBadArguments) {
  using enum Error::Kind;
  float data[8] = {};
  float other[2] = {7, 7};
  const TypedView x(data, {2, 3});
  const auto into = [&](const TypedView<float>& out) { fold_into(x, out, kSum, {.axes = {1}}); };
  expect_error(axis, "fold: axis 2 is out of range", [&] { fold(x, kSum, {.axes = {2}}); });
  expect_error(value, "threads is -1", [&] { fold(x, kSum, {.threads = -1}); });
  expect_error(value, "with_initial", [&] { fold(TypedView(data, {0}), kSum); });
  expect_error(value, "the result has shape (2,)", [&] { fold_all(x, kSum, {.axes = {1}}); });
  expect_error(value, "view 1 of the input has shape (2,)",
               [&] { fold(fuse(std::plus{}, x, TypedView(data, {2})), kSum); });
  expect_error(device, "nvcc", [&] { fold(TypedView(data, {2}, Device::cuda()), kSum); });
  expect_error(value, "out has shape (1,)", [&] { into({other, {1}}); });
  expect_error(value, "out is on cuda:0", [&] { into({other, {2}, Device::cuda()}); });
  expect_error(value, "out overlaps itself", [&] { into({other, {2}, {0}}); });
  expect_error(value, "out overlaps the input", [&] { fold_into(x, data + 5, kSum); });
  expect_error(value, "out overlaps itself",
               [&] { into(TypedView<float>(View::from_bytes(other, DType::float32, {2}, {3}))); });
  expect_error(type, "has type float32; expected int32",
               [&] { return TypedView<int>(View(data, {2})); });
  expect_error(value, "read-only",
               [&] { return TypedView<float>(View(&std::as_const(data[0]), {2})); });
  expect_error(value, "overflow", [&] { return TypedView(data, {2}, {int64_t{1} << 62}); });
  EXPECT_EQ(other[0], 7);
}

// Argument-dependent lookup finds these, and would prefer them to the engine's own.
namespace user {

void combine(auto&&...) = delete;
void join_sized(auto&&...) = delete;
void shift_state(auto&&...) = delete;
template <int...>
void fold_subtree(auto&&...) = delete;
template <int...>
void fold_many(auto&&...) = delete;
template <int...>
void fold_exactly(auto&&...) = delete;
template <int...>
void prepend_subtrees(auto&&...) = delete;

struct Add {
  auto operator()(auto a, auto b) const { return a + b; }
};

}  // namespace user

TEST(Fold, IgnoresFunctionsBesideTheReducer) {
  std::vector<int> ones(100, 1);
  const TypedView x(ones.data(), {ones.size()});
  EXPECT_EQ(fold_all(x, user::Add{}), 100);
  EXPECT_EQ(fold_all(x, vectorized(user::Add{})), 100);
}

static_assert(ReducerOf<Hash, int> && ReducerOf<std::plus<>, float> && !ReducerOf<Hash, Dims>);

}  // namespace
}  // namespace axfold
