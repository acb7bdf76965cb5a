// Expressions and joins on every path and at its edges, against the plain fold of their values.
// Arrays touch a page that faults, at one end and then at the other, and so does the workspace.
#include <algorithm>
#include <bit>
#include <complex>
#include <cstring>
#include <functional>
#include <list>
#include <random>

#include "base/extent.hpp"
#include "cpu/kernels/value.hpp"
#include "support.hpp"

namespace axfold::detail::cpu {
namespace {

using DType::boolean, DType::float32, DType::float64, DType::complex64;

struct Extents {
  Dims sizes;
  Axes axes;
  Dims strides = {};  // in elements; none for row-major
};

// Either side of a step, a batch, a tile, a strip, a long row and a split.
std::vector<Extents> shapes() {
  std::vector<Extents> all{
      {{1, 1}, {1}},
      {{1, 255}, {1}},
      {{2, 1000}, {1}},
      {{1, 300'007}, {1}},
      {{3, 9000}, {1}},
      {{19, 2500}, {1}},
      {{32, 9000}, {1}},
      {{700, 1}, {1}},
      {{70, 2}, {1}},  // up to 4, results are taken apart and not transposed
      {{700, 3}, {1}},
      {{70, 4}, {1}},
      {{33, 41}, {1}, {50, 1}},  // lines of a few steps, with gaps
      {{70, 5}, {0}},            // a broadcast line is repeated
      {{3, 700}, {0}},
      {{90'001, 3}, {0}},
      {{3000, 100}, {0}},
      {{9, 5000}, {0}},
      {{5, 37}, {}},
      {{37, 301}, {0, 1}, {1, 37}},
      {{33, 70}, {1}, {-70, -1}},
      {{33, 70}, {0}, {-70, 1}},
      {{33, 70}, {1}, {150, 2}},
      {{70, 33}, {0}, {99, 3}},
      {{33, 70}, {1}, {1, 33}},
      {{40, 300}, {0, 1}, {301, 1}},
      {{7, 20, 45}, {0, 2}},
      {{7, 45, 20}, {1}},
      {{9, 5, 3, 6}, {0, 2}},
  };
  for (const int64 edge : {15, 16, 17, 127, 256, 257}) {
    all.push_back({{edge, 48}, {1}});
    all.push_back({{24, edge}, {1}});
    all.push_back({{edge, 48}, {0}});
    all.push_back({{24, edge}, {0}});
  }
  return all;
}

int64 size_of_shape(const Dims& sizes) { return View(sizes.begin(), sizes).size(); }

int64 coordinate(const Dims& sizes, int64 flat, int axis) {
  for (int inner = sizes.size() - 1; inner > axis; --inner) flat /= sizes[inner];
  return flat % sizes[axis];
}

// An element of a view of that rank, broadcast to `sizes`, by its row-major number.
template <class T>
T at(const View& view, const Dims& sizes, int64 flat) {
  const auto* address = static_cast<const std::byte*>(view.data());
  for (int axis = sizes.size() - 1; axis >= 0; flat /= sizes[axis--]) {
    if (view.shape()[axis] != 1) address += flat % sizes[axis] * view.byte_strides()[axis];
  }
  return read<T>(address);
}

// The same sizes, but 1 on the axis, or on all the others.
Dims without(Dims sizes, int axis) {
  sizes[axis] = 1;
  return sizes;
}
Dims only(Dims sizes, int axis) {
  for (int other = 0; other < sizes.size(); ++other)
    sizes[other] = other == axis ? sizes[other] : 1;
  return sizes;
}

class Expressions : public OnEachTarget {
 protected:
  View make(DType dtype, const Dims& sizes, const Dims& strides = {}) {
    const auto size = static_cast<int64>(size_of(dtype));
    Dims steps = View::from_bytes(this, dtype, sizes).byte_strides();
    for (int axis = 0; axis < strides.size(); ++axis) steps[axis] = strides[axis] * size;
    const Extent extent = extent_of(View::from_bytes(this, dtype, sizes, steps));
    const int64 bytes = extent.end - extent.begin;
    const GuardedPages& pages = memory_.emplace_back(bytes);
    std::byte* lowest = at_end_ ? pages.end() - bytes : pages.begin();
    visit_dtype(real_part_of(dtype), [&]<class T>(std::type_identity<T>) {
      for (std::byte* to = lowest; to < lowest + bytes; to += sizeof(T)) {
        const auto bits = static_cast<int32>(random_());
        if constexpr (Floating<T> || kSame<T, float16> || kSame<T, bfloat16>) {
          write(to, T(bits * 0x1.3p-30));
        } else if constexpr (Integer<T> || kSame<T, Boolean>) {
          write(to, convert<T>(kSame<T, Boolean> ? bits & 3 : bits));
        }
      }
    });
    return View::from_bytes(lowest - extent.begin, dtype, sizes, steps);
  }

  Workspace workspace(std::size_t bytes) {
    if (bytes == 0) return {};
    return {memory_.emplace_back(static_cast<int64>(bytes)).end() - bytes, bytes};
  }

  // Calls body(shape) for each shape at each end of its pages.
  void for_each_shape(const std::function<void(const Extents&)>& body) {
    for (const Extents& shape : shapes()) {
      for (const bool at_end : {true, false}) {
        if (!at_end && size_of_shape(shape.sizes) > 20'000) continue;
        at_end_ = at_end;
        body(shape);
        memory_.clear();
      }
    }
  }

  // `element` gives the expression's values by their row-major numbers.
  template <class Element>
  void check(const std::vector<Request>& requests, const Expr& expression, const Options& options,
             const Element& element) {
    const View values = make(expression.dtype(), expression.shape());
    for (int64 i = 0; i < values.size(); ++i) {
      write(static_cast<std::byte*>(values.mutable_data()) + i * int64{sizeof(element(i))},
            element(i));
    }
    check_against(values, requests, expression, options);
  }

  void check_against(const View& values, const std::vector<Request>& requests,
                     const Expr& expression, const Options& options) {
    const Plan plan(requests, expression, options);
    std::vector<View> outs;
    for (std::size_t i = 0; i < requests.size(); ++i) {
      outs.push_back(make(plan.result_dtype(i), plan.result_shape()));
    }
    plan.run(expression, outs, {.workspace = workspace(plan.workspace_bytes())});
    for (std::size_t i = 0; i < requests.size(); ++i) {
      const std::vector<std::byte> expected = plain_fold(requests[i], values, options);
      EXPECT_EQ(std::memcmp(expected.data(), outs[i].data(), expected.size()), 0)
          << name_of(requests[i].stat) << " differs in\n"
          << plan.explain();
    }
  }

  // State is a tuple with a number for each operand. element(i) and join(left, right) give one.
  template <class Element, class Plain>
  void check_join(const Exprs& operands, const Join& join, const Dims& sizes,
                  const ReduceOptions& options, const Element& element, const Plain& plain_join,
                  std::optional<decltype(element(0))> initial = {}) {
    using State = decltype(element(0));
    const ReducePlan plan(operands, join, options);
    std::vector<View> outs;
    for (std::size_t i = 0; i < operands.size(); ++i) {
      outs.push_back(make(plan.result_dtype(i), plan.result_shape()));
    }
    plan.run(operands, join, outs, {.workspace = workspace(plan.workspace_bytes())});

    std::vector<std::vector<State>> sequences(static_cast<std::size_t>(outs[0].size()));
    for (int64 i = 0, size = size_of_shape(sizes); i < size; ++i) {
      int64 output = 0;
      for (int axis = 0; axis < sizes.size(); ++axis) {
        if (std::ranges::count(options.axes.list(), axis) != 0) continue;
        output = output * sizes[axis] + coordinate(sizes, i, axis);
      }
      sequences[static_cast<std::size_t>(output)].push_back(element(i));
    }
    const std::function<State(std::span<const State>)> fold = [&](std::span<const State> x) {
      const std::size_t left = std::bit_floor(x.size() - 1);
      return left == 0 ? x[0] : plain_join(fold(x.first(left)), fold(x.subspan(left)));
    };
    for (std::size_t output = 0; output < sequences.size(); ++output) {
      const std::vector<State>& sequence = sequences[output];
      State expected = sequence.empty() ? initial.value() : fold(sequence);
      if (initial && !sequence.empty()) expected = plain_join(*initial, expected);
      std::size_t operand = 0;
      const auto equals = [&](const auto& value) {
        const auto* results = static_cast<const std::byte*>(outs[operand++].data());
        return std::memcmp(results + output * sizeof(value), &value, sizeof(value)) == 0;
      };
      ASSERT_TRUE(
          std::apply([&](const auto&... value) { return (equals(value) && ...); }, expected))
          << "operand " << operand - 1 << " differs at " << output << " in\n"
          << plan.explain();
    }
  }

 private:
  std::mt19937 random_{1};  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  std::list<GuardedPages> memory_;
  bool at_end_ = true;
};
AXFOLD_TEST_ON_EACH_TARGET(Expressions);

TEST_P(Expressions, TransposedInputs) {
  for (const Dims& sizes : {Dims{3, 2311}, Dims{301, 70}, Dims{19, 4099}}) {
    const View a = make(float32, sizes, {1, sizes[0]});
    const View b = make(float32, {1, sizes[1]});
    check({Stat::sum}, (lazy(a) - b) * a, {}, [&](int64 i) {
      const float x = at<float>(a, sizes, i);
      return (x - at<float>(b, sizes, i)) * x;
    });
  }
}

TEST_P(Expressions, InputsOfUnlikeLayouts) {
  for_each_shape([&](const Extents& shape) {
    const Dims& sizes = shape.sizes;
    const View a = make(float32, sizes, shape.strides);
    const View b = make(float32, sizes);
    const Expr difference = lazy(a) - b;
    check({Stat::sum}, difference * difference, {.axes = shape.axes}, [&](int64 i) {
      const float x = at<float>(a, sizes, i) - at<float>(b, sizes, i);
      return x * x;
    });
  });
}

TEST_P(Expressions, ProductsThatLeavesMultiply) {
  for_each_shape([&](const Extents& shape) {
    const Dims& sizes = shape.sizes;
    const Options options{.axes = shape.axes};
    const View a = make(float32, sizes, shape.strides);
    for (const Dims& other : {sizes, without(sizes, 0), only(sizes, 0)}) {
      const View b = make(float32, other);
      check({Stat::sum}, lazy(b) * a, options,
            [&](int64 i) { return at<float>(b, sizes, i) * at<float>(a, sizes, i); });
    }
    const View c = make(float64, sizes, shape.strides);
    check({Stat::mean}, lazy(c) * (lazy(a) + 1), options,
          [&](int64 i) { return at<double>(c, sizes, i) * (at<float>(a, sizes, i) + 1); });
    check({Stat::sum}, lazy(a) * 3, options, [&](int64 i) { return at<float>(a, sizes, i) * 3; });
    check({Stat::sum}, pow(lazy(c), 0) * 3, options, [](int64) { return 3.0; });  // reads no input
  });
}

// Every link and source, and a value that two chains use.
TEST_P(Expressions, ChainsThatReadTheirInputsInPlace) {
  const auto check_types = [&]<class T, class Stored>(const Extents& shape) {
    const Dims& sizes = shape.sizes;
    if (size_of_shape(sizes) > 100'000) return;
    const View a = make(dtype_of<Stored>, sizes, shape.strides);
    const View row = make(dtype_of<Stored>, without(sizes, 0));
    const View column = make(dtype_of<T>, only(sizes, 0));
    const auto formula = [](const auto& x, const auto& y, const auto& z) {
      using std::abs;
      const auto shared = x - z * 3;
      return (z - abs(shared * y)) * (shared + x) - y;
    };
    const Expr values = formula(cast(a, dtype_of<T>), cast(row, dtype_of<T>), lazy(column));
    check({Stat::sum}, values, {.axes = shape.axes}, [&](int64 i) {
      return formula(convert<T>(at<Stored>(a, sizes, i)), convert<T>(at<Stored>(row, sizes, i)),
                     at<T>(column, sizes, i));
    });
  };
  for_each_shape([&](const Extents& shape) {
    check_types.operator()<float, float16>(shape);
    check_types.operator()<float, bfloat16>(shape);
    check_types.operator()<double, double>(shape);
  });
}

// The row meets full lines as an input, as a result and again after that.
TEST_P(Expressions, ShortBroadcastLinesAreRepeated) {
  for (const int width : {2, 3, 15, 17, 63}) {
    const Dims sizes{701, width};
    const View a = make(float32, sizes);
    const View row = make(float32, {1, width});
    const auto formula = [](const auto& x, const auto& y) { return (x - y) / (y / 3) + y; };
    for (const int axis : {0, 1}) {
      check({Stat::sum}, formula(lazy(a), lazy(row)), {.axes = {axis}},
            [&](int64 i) { return formula(at<float>(a, sizes, i), at<float>(row, sizes, i)); });
    }
  }
}

TEST_P(Expressions, DifferencesThatLeavesSubtract) {
  const auto check_shape = [&]<class T>(const Extents& shape, const std::string& path) {
    const Dims& sizes = shape.sizes;
    const View a = make(dtype_of<T>, sizes, shape.strides);
    const View b = make(dtype_of<T>, sizes, shape.strides);
    const auto element = [&](int64 i) { return at<T>(b, sizes, i) - at<T>(a, sizes, i); };
    const Expr difference = lazy(b) - a;
    const Options options{.axes = shape.axes, .threads = 1};
    check({Stat::vector_norm}, difference, options, element);
    check({Stat::mean}, difference * difference, options,
          [&](int64 i) { return element(i) * element(i); });
    if (target().lanes_of_32_bits == 1) return;
    const std::string description = Plan(Stat::sum, difference * difference, options).explain();
    EXPECT_NE(description.find("path: " + path + ", subtracted"), std::string::npos) << description;
  };
  check_shape.operator()<float>({{3, 2555}, {1}}, "long rows");
  check_shape.operator()<float>({{41, 47}, {1}, {50, 1}}, "rows");
  check_shape.operator()<double>({{41, 15}, {1}}, "rows");
  check_shape.operator()<double>({{2403, 61}, {1}}, "spread rows");
  const ScopedVariable streams("AXFOLD_TEST_STREAMS", "one");
  check_shape.operator()<double>({{2403, 61}, {1}}, "rows in turn");
  check_shape.operator()<float>({{2, 70'001}, {1}}, "long rows in turn");
}

TEST_P(Expressions, BroadcastsScalarsAndIndicesWithAMaskAndSeveralFolds) {
  for_each_shape([&](const Extents& shape) {
    const Dims& sizes = shape.sizes;
    const int last = sizes.size() - 1;
    const View x = make(DType::float16, sizes, shape.strides);
    const View centre = make(float32, without(sizes, last));
    const View scale = make(DType::int8, only(sizes, last));
    const Expr position = cast(index(x, 0) - index(x, last), float32);
    check({{Stat::sum, float64}, Stat::argmax}, (lazy(x) - lazy(centre) * 0.5) * scale + position,
          {.axes = shape.axes, .where = make(boolean, sizes)}, [&](int64 i) {
            const float centred =
                static_cast<float>(at<float16>(x, sizes, i)) - at<float>(centre, sizes, i) * 0.5F;
            return centred * static_cast<float>(at<int8>(scale, sizes, i)) +
                   static_cast<float>(coordinate(sizes, i, 0) - coordinate(sizes, i, last));
          });
  });
}

TEST_P(Expressions, CondensedValues) {
  for (const Extents& shape : {Extents{{3, 2555}, {1}}, {{41, 17}, {1}}, {{19, 300}, {1}}}) {
    const Dims& sizes = shape.sizes;
    const View x = make(float32, sizes);
    check({Stat::max}, abs(lazy(x)), {.axes = shape.axes},
          [&](int64 i) { return std::abs(at<float>(x, sizes, i)); });
    check({Stat::sum}, lazy(x) > 0, {.axes = shape.axes},
          [&](int64 i) { return at<float>(x, sizes, i) > 0; });
  }
}

TEST_P(Expressions, ResultsOfOtherKinds) {
  for_each_shape([&](const Extents& shape) {
    const Dims& sizes = shape.sizes;
    if (size_of_shape(sizes) > 20'000) return;
    const Options options{.axes = shape.axes};
    const View z = make(complex64, sizes, shape.strides);
    const View n = make(DType::uint32, sizes, shape.strides);
    check(
        {Stat::var}, lazy(z) * z, {.axes = shape.axes, .weights = make(float64, sizes)},
        [&](int64 i) { return at<Complex<float>>(z, sizes, i) * at<Complex<float>>(z, sizes, i); });
    check({Stat::sum}, lazy(n), options, [&](int64 i) { return at<uint32>(n, sizes, i); });
    for (const Stat stat : {Stat::sum, Stat::any}) {
      check({stat}, lazy(n) < 50'000'000, options,
            [&](int64 i) { return at<uint32>(n, sizes, i) < 50'000'000; });
    }
    // These stay broadcast in one direction to the end.
    for (const int axis : {0, sizes.size() - 1}) {
      check({Stat::sum}, index(n, axis) * 3, options,
            [&](int64 i) { return coordinate(sizes, i, axis) * 3; });
      check({Stat::mean}, index(n, axis), options,
            [&](int64 i) { return coordinate(sizes, i, axis); });
    }
  });
}

// These joins are not associative, so any other bracketing shows.
TEST_P(Expressions, JoinsOperandsOfUnlikeTypes) {
  using State = std::tuple<float, int64, int8>;
  for_each_shape([&](const Extents& shape) {
    const Dims& sizes = shape.sizes;
    const int last = sizes.size() - 1;
    const View x = make(float32, sizes, shape.strides);
    const View small = make(DType::int8, without(sizes, 0));
    const Exprs operands{x, index(x, last), small};
    const Join join(operands, [](const Exprs& l, const Exprs& r) {
      return Exprs{l[0] * 0.75 + r[0], where(l[0] < r[0], l[1] + r[1], r[1] - l[1] * 2),
                   l[2] * 3 - r[2]};
    });
    check_join(
        operands, join, sizes, {.axes = shape.axes},
        [&](int64 i) {
          return State(at<float>(x, sizes, i), coordinate(sizes, i, last),
                       at<int8>(small, sizes, i));
        },
        [](const State& left, const State& right) {
          const auto [l0, l1, l2] = left;
          const auto [r0, r1, r2] = right;
          return State(l0 * 0.75F + r0, l0 < r0 ? l1 + r1 : r1 - l1 * 2,
                       static_cast<int8>(l2 * 3 - r2));
        });
  });
}

TEST_P(Expressions, JoinsThatOnlyAddRunAsSums) {
  using State = std::tuple<float, float, float>;
  for_each_shape([&](const Extents& shape) {
    const Dims& sizes = shape.sizes;
    const View x = make(float32, sizes, shape.strides);
    const View y = make(float32, only(sizes, 0));
    const Exprs operands{lazy(x) * y, x, y};
    const Join join(operands, [](const Exprs& l, const Exprs& r) {
      return Exprs{l[0] + r[0], r[1] + l[1], l[2] + r[2]};
    });
    const ReduceOptions options{.axes = shape.axes, .initial = {1.0F, 2.0F, 3.0F}};
    EXPECT_EQ(ReducePlan(operands, join, options).explain().find("joined"), std::string::npos);
    check_join(
        operands, join, sizes, options,
        [&](int64 i) {
          return State(at<float>(x, sizes, i) * at<float>(y, sizes, i), at<float>(x, sizes, i),
                       at<float>(y, sizes, i));
        },
        [](const State& l, const State& r) {
          return State(get<0>(l) + get<0>(r), get<1>(l) + get<1>(r), get<2>(l) + get<2>(r));
        },
        State(1, 2, 3));
  });
}

TEST_P(Expressions, JoinsThatPassValuesOnAndHaveInitialOnes) {
  using Z = Complex<float>;
  using State = std::tuple<Z, Z, bool, double>;
  const auto check_shape = [&](const Extents& shape) {
    const Dims& sizes = shape.sizes;
    if (size_of_shape(sizes) > 30'000) return;
    const View z = make(complex64, sizes, shape.strides);
    const View flag = make(boolean, sizes);
    const Exprs operands{z, -lazy(z), flag, lazy(Scalar(2.5))};
    const Join join(operands, [](const Exprs& l, const Exprs& r) {
      return Exprs{r[1], l[0] - r[0], l[2] & ~r[2], lazy(Scalar(4.0))};
    });
    check_join(
        operands, join, sizes,
        {.axes = shape.axes,
         .initial = {std::complex<float>(1, 2), std::complex<float>(3, 4), true, 5.0}},
        [&](int64 i) {
          const Z value = at<Z>(z, sizes, i);
          return State(value, {-value.re, -value.im}, at<uint8>(flag, sizes, i) != 0, 2.5);
        },
        [](const State& l, const State& r) {
          return State(get<1>(r), get<0>(l) - get<0>(r), get<2>(l) && !get<2>(r), 4.0);
        },
        State({1, 2}, {3, 4}, true, 5.0));
  };
  for_each_shape(check_shape);
  check_shape({{40, 0}, {1}});
}

// All the terms are alive at once.
TEST_P(Expressions, TheLargestProgramNeedsUnderAMebibyteAThread) {
  constexpr std::size_t kTerms = 250;
  const auto crowd = []<class T>(const T& x, const T& y) {
    std::vector<T> terms{x};
    while (terms.size() < kTerms) terms.push_back(y - terms.back());
    T total = terms.back();
    for (std::size_t i = kTerms - 1; i-- > 0;) total = total + terms[i];
    return total;
  };
  for (const Extents& shape :
       {Extents{{3, 700}, {1}}, {{300, 7}, {1}}, {{9, 300}, {0}}, {{4096, 3}, {0}}}) {
    const View x = make(float64, shape.sizes);
    const View y = make(float64, shape.sizes);
    const Exprs operands{crowd(lazy(x), lazy(y))};
    const auto element = [&](int64 i) {
      return crowd(at<double>(x, shape.sizes, i), at<double>(y, shape.sizes, i));
    };
    check({Stat::var}, operands[0], {.axes = shape.axes}, element);
    const Join join(operands, [&](const Exprs& l, const Exprs& r) { return crowd(l[0], r[0]); });
    check_join(
        operands, join, shape.sizes, {.axes = shape.axes},
        [&](int64 i) { return std::tuple(element(i)); },
        [&](auto l, auto r) { return std::tuple(crowd(get<0>(l), get<0>(r))); });
  }

  const double unread = 0;
  for (const Extents& shape :
       {Extents{{1, 1 << 30}, {1}}, {{1 << 20, 1 << 10}, {0}}, {{1 << 20, 5}, {1}}}) {
    const Exprs operands{crowd(lazy(View(&unread, shape.sizes)), lazy(View(&unread, shape.sizes)))};
    const Join join(operands, [&](const Exprs& l, const Exprs& r) { return crowd(l[0], r[0]); });
    EXPECT_LT(Plan(Stat::var, operands[0], {.axes = shape.axes, .threads = 1}).workspace_bytes(),
              1U << 20);
    EXPECT_LT(ReducePlan(operands, join, {.axes = shape.axes, .threads = 1}).workspace_bytes(),
              1U << 20);
  }
}

}  // namespace
}  // namespace axfold::detail::cpu
