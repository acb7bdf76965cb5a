// The paths that serve particular layouts or reducers.
#include "paths.hpp"

namespace axfold::detail::cpu {
namespace {

constexpr std::array kFloats{DType::bfloat16, DType::float16, float32, float64};

TEST_P(Paths, RowsWithEveryTail) {
  for (int length = 1; length < 2 * kRowBatch + 2; ++length) {
    for (const DType dtype : kFloats) {
      for (const Stat stat : {Stat::var, Stat::argmin, Stat::logsumexp}) {
        check({stat}, dtype, {{35, length}, {1}});
      }
    }
    check({Stat::sum}, complex128, {{35, length}, {1}});
    check({Stat::count_nonzero}, DType::uint8, {{35, length}, {1}});
  }
}

TEST_P(Paths, SmallTables) {
  for (const int width : {2, 3, 4, 5, 8, 9, 17, 64}) {
    for (const int length : {2, 3, 8, 13}) {
      for (const DType dtype : kFloats) {
        check_at_both_ends({length < 8 ? Stat::argmax : Stat::var}, dtype,
                           {{37, length, width}, {1}});
      }
      check({Stat::max}, DType::uint8, {{37, length, width}, {1}});
      check({Stat::sum, Stat::var}, DType::int16, {{37, length, width}, {1}});
      check({Stat::mean}, float32, {{37, length, width}, {1}}, {.skipna = true});
    }
  }
  check_path("tables, fused", {Stat::sum}, float32, {{700, 3, 11}, {1}});
  check_path("tables, fused", {Stat::var}, float64, {{3, 30, 5, 11}, {2}, {2000, 60, 12, 1}});
  check_path("tables, fused", {Stat::var}, float32, {{131, 200, 3, 11}, {0, 2}}, {.threads = 2});
  check_path("columns, gathered", {Stat::var}, DType::bfloat16, {{700, 5, 2}, {1}});
  check_at_both_ends({Stat::sum}, float32, {{70, 3, 11}, {1}, {-33, 11, 1}});
  check_at_both_ends({Stat::sum}, float32, {{70, 3, 11}, {1}, {33, -11, 1}});
}

TEST_P(Paths, LongNarrowColumns) {
  for (const int width : {2, 3, 4}) {
    for (const DType dtype : kFloats) {
      check_at_both_ends({Stat::var}, dtype, {{2, 4999, width}, {1}});
      check({Stat::argmax}, dtype, {{21, 601, width}, {1}});
    }
  }
  check_path("long columns, gathered, split", {Stat::logsumexp}, float32, {{140'001, 2}, {0}});
}

TEST_P(Paths, NarrowColumnsAreMergedWithTheirGaps) {
  for (const auto& [width, pitch] : {std::pair(3, 4), {2, 7}, {8, 9}, {13, 16}, {30, 61}}) {
    const Shape shape{{1103, width}, {0}, {pitch, 1}};
    for (const DType dtype : {DType::uint8, DType::int16}) {
      for (const Stat stat : {Stat::sum, Stat::min, Stat::var})
        check_at_both_ends({stat}, dtype, shape);
    }
    check_at_both_ends({Stat::max}, DType::float16, shape);
  }
}

TEST_P(Paths, ChannelsAreTakenApartIntoLines) {
  nan_share_ = 1e-4;
  const auto path = "long rows in lines";
  for (const auto& [channels, step] : {std::pair(2, 2), {3, 3}, {4, 4}, {2, 3}, {3, 4}}) {
    for (const int length : {4096, 4096 + 1024 + 256 + 37}) {
      const Dims sizes{2, length, channels};
      const Shape shape{sizes, {1}, {length * step, step, 1}};
      check_path(channels == 2 ? path : "long columns", {Stat::argmax}, DType::uint8, shape);
      check_path(path, {Stat::vector_norm}, DType::int32, shape);
      check_path(path, {Stat::mean, Stat::argmin}, float64, shape, {.skipna = true});
      check({Stat::var}, DType::float16, shape,
            {.where = make(boolean, sizes), .weights = make(DType::uint8, {1, length, 1})});
    }
  }
  check_path("long rows in lines, staged, split", {Stat::var}, DType::bfloat16,
             {{140'001, 2}, {0}});
}

TEST_P(Paths, ASearchOfChannelsGoesOnUntilAllAreSettled) {
  std::vector<float> numbers(120'064);
  numbers[0] = numbers[120'010] = 1;
  check({Stat::any}, View(numbers.data(), {40'010, 3}), {.axes = {0}});
  check({Stat::any}, View::from_bytes(numbers.data(), float32, {16, 40'000, 3}, {4, 12, 4}),
        {.axes = {0, 1}});
}

TEST_P(Paths, PoolingWindows) {
  for (const int side : {2, 3, 4, 8}) {
    for (const int width : {16, 37, 600}) {
      for (const DType dtype : {DType::uint8, DType::bfloat16, float32, float64}) {
        const Shape shape{{2000 / width / side + 2, side, width, side}, {1, 3}};
        const auto* path = side == 3 ? "rows, staged" : "short rows";
        check_path(path, {Stat::argmax}, dtype, shape);
        check_path(path, {Stat::var}, dtype, shape);
      }
    }
  }
  check_path("short rows", {Stat::max}, DType::uint8, {{3, 2, 4500, 2}, {1, 3}});
  check_path("tables", {Stat::argmax}, float32, {{5, 3, 9, 3, 24}, {1, 3}});
  check_path("tables", {Stat::var}, DType::bfloat16, {{5, 2, 70, 2, 64}, {1, 3}});
  check_path("short rows", {Stat::max}, float32, {{300, 2, 7, 2}, {1, 3}});
  check_path("short rows", {Stat::mean}, float32, {{3, 2, 5, 3, 21, 2}, {1, 3, 5}});
  check_path("short rows", {Stat::argmin}, float32, {{40, 3, 19, 2}, {1, 3}, {150, -45, 2, 1}});
}

TEST_P(Paths, AKeptAxisAmongTransposedOnesIsReadByRows) {
  check_path("rows", {Stat::var}, float32, {{40, 19, 7}, {0, 2}, {1, 40, 760}});
}

// Large enough to be prefetched, which makes the tiles of what is not copied larger.
TEST_P(Paths, LargeTilesInPlace) {
  for (const int axis : {0, 1}) {
    for (const Dims& sizes : {Dims{131, 1}, Dims{1, 1103}, Dims{131, 1103}, Dims{131, 1}})
      check({Stat::mean}, float32, {{131, 1103}, {axis}}, {.weights = make(float32, sizes)});
  }
}

TEST_P(Paths, ReducedAxesSplitIntoRuns) {
  for (const int run : {2, 3, 4, 7, 17, 49, 300}) {
    for (const int outputs : {2, 3, 19}) {
      const Shape shape{{1500 / run, outputs, run}, {0, 2}};
      for (const DType dtype : kFloats)
        check_at_both_ends({run < 7 ? Stat::var : Stat::argmax}, dtype, shape);
      check({Stat::min}, DType::int8, shape);
      check({Stat::logsumexp}, float32, shape);
    }
  }
  check_path("long rows, gathered, split", {Stat::var}, float32, {{20'001, 2, 7}, {0, 2}});
  check_path("rows, gathered", {Stat::var}, float32, {{50, 70, 3}, {0, 2}});
  for (const DType dtype : {DType::bfloat16, float64, complex128}) {
    check_path("long rows, fused", {Stat::sum}, dtype, {{2, 3, 2051}, {0, 1, 2}, {9000, 2056, 1}});
  }
  check_path("long rows, gathered", {Stat::sum}, float32, {{19, 2, 301}, {0, 2}});
}

TEST_P(Paths, RunsOfWholeBatchesAreReadInPlace) {
  for (const int run : {16, 48, 144}) {
    for (const DType dtype : {DType::int16, DType::float16, float32, float64}) {
      for (const Stat stat : {Stat::var, Stat::argmin})
        check_path("rows, fused", {stat}, dtype, {{7, 67, run}, {0, 2}});
      check_at_both_ends({Stat::std}, dtype, {{67, 6, run}, {1, 2}, {-1000, 150, 1}});
    }
  }
  check_path("rows, fused, split", {Stat::logsumexp}, float32, {{301, 32, 32}, {0, 2}});
  check_path("rows, staged", {Stat::mean}, float32, {{23, 48, 49}, {0, 2}}, {.skipna = true});
}

TEST_P(Paths, SpreadRows) {
  check_path("spread rows", {Stat::sum}, float32, {{2203, 127}, {1}}, {.threads = 1});
  check_path("spread rows", {Stat::mean}, complex64, {{16'401, 9}, {1}}, {.threads = 1});
  check_path("spread rows", {Stat::vector_norm}, float64, {{280, 1000}, {1}, {1003, 1}});
}

TEST_P(Paths, RowsInTurn) {
  const ScopedVariable streams("AXFOLD_TEST_STREAMS", "one");
  nan_share_ = 1e-5;
  for (const int length : {32, 47, 128, 129, 383, 1000}) {
    const Shape shape{{140'000 / length + 1, length}, {1}};
    check_path("rows in turn", {Stat::sum}, float32, shape);
    check_at_both_ends({Stat::vector_norm}, float64, shape);
    check_at_both_ends({Stat::mean}, DType::bfloat16, {{2 * shape.sizes[0], length}, {1}});
  }
  check_path("rows in turn", {Stat::mean}, float64, {{280, 1000}, {1}, {1003, 1}});
  check_path("rows in turn, fused, split", {Stat::sum}, float32, {{32, 20'001}, {1}});
  check_path("long rows in turn", {Stat::sum}, float32, {{3, 100'003}, {1}});
  check_at_both_ends({Stat::sum}, DType::float16, {{300'007}, {0}});
}

TEST_P(Paths, RowsOfAFewElements) {
  nan_share_ = 0.01;
  for (const int length : kShortRowLengths) {
    for (const Stat stat : {Stat::mean, Stat::max, Stat::argmin, Stat::var, Stat::vector_norm}) {
      check_path("short rows", {stat}, float32, {{1003, length}, {1}});
      for (const DType dtype : kFloats)
        check_at_both_ends({stat}, dtype, {{3, 131, length}, {2}, {1100, length, 1}});
    }
    check_path("short rows", {Stat::count_nonzero}, DType::uint8, {{1003, length}, {1}});
  }
}

TEST_P(Paths, RowsOfAFewIntegers) {
  using enum Stat;
  zero_share_ = 0.4;
  for (const int length : kShortRowLengths) {
    for (const DType dtype :
         {boolean, DType::int8, DType::uint8, DType::int16, DType::uint16, DType::int32}) {
      std::vector stats{sum, mean, min, max, any, all, vector_norm};
      if (dtype != DType::int32) stats.insert(stats.end(), {var, argmin, argmax});
      for (const Stat stat : stats) check_path("short rows", {stat}, dtype, {{1003, length}, {1}});
    }
  }
}

// Each row is filled with one of these numbers, and has another twice.
TEST_P(Paths, LongRowsAreSearchedForTheFirstExtremeOrNan) {
  constexpr int64 kLength = 2101;
  const double nan = std::nan("");
  const std::array numbers{0.0, -0.0, 6e-8, -6e-8, 1.0, -1.0, -2.0, HUGE_VAL, -HUGE_VAL, nan, -nan};
  const auto check_type = [&]<class T>(DType dtype) {
    std::vector<T> rows;
    for (const double most : numbers) {
      for (const double other : numbers) {
        const std::size_t place = rows.size() / kLength * 131 % kLength;
        rows.insert(rows.end(), kLength, T(most));
        rows[rows.size() - 1 - place] = rows[rows.size() - 1 - place / 3] = T(other);
      }
    }
    const View input = View::from_bytes(rows.data(), dtype, {std::ssize(rows) / kLength, kLength});
    for (const Stat stat : {Stat::argmin, Stat::argmax}) check({stat}, input, {.axes = {1}});
  };
  check_type.operator()<float16>(DType::float16);
  check_type.operator()<bfloat16>(DType::bfloat16);
  check_type.operator()<float>(float32);
  check_type.operator()<double>(float64);
  for (const DType dtype : kFloats) {
    check_at_both_ends({Stat::argmin}, dtype, {{19, 1500}, {1}});
    check_at_both_ends({Stat::argmax}, dtype, {{3, 5, 9001}, {0, 2}});
  }
}

TEST_P(Paths, LongStripsOfShortRows) {
  for (const int length : {2, 3, 10, 49}) {
    check_at_both_ends({Stat::argmax}, float32, {{280'000 / length, length}, {1}});
    const std::string plan =
        check({Stat::var}, DType::bfloat16, {{280'000 / length, length}, {1}}, {.threads = 1});
    if (target().lanes_of_32_bits == 1) continue;
    EXPECT_GT(std::stoi(plan.substr(plan.find("strips of") + 9)), 1000) << plan;
  }
}

TEST_P(Paths, ReversedRuns) {
  for (const int length : {7, 16, 53, 1031}) {
    for (const DType dtype : {DType::uint8, DType::int32, DType::bfloat16, float32, float64}) {
      for (const int axis : {0, 1})
        check_at_both_ends({Stat::argmax}, dtype, {{19, length}, {axis}, {length, -1}});
    }
  }
}

TEST_P(Paths, SequencesThatInterleaveAFewRows) {
  for (const int rows : {2, 3, 4, 5, 12, 33}) {
    for (const DType dtype : {DType::uint8, DType::float16, float32, float64}) {
      check_path("long rows in lines", {Stat::var}, dtype, {{701, rows}, {0, 1}, {1, 701}});
    }
  }
}

TEST_P(Paths, RowsInLines) {
  nan_share_ = 0.01;
  for (const int length : {64, 65, 127, 192, 365, 2048, 4161}) {
    for (const int outputs : {9, 16, 23}) {
      const Dims sizes{outputs, length};
      const Shape shape{sizes, {1}};
      const char* path = length < 2048 || outputs == 16 ? "rows in lines" : "long rows in lines";
      if (target().lanes_of_32_bits < 16 && length >= 2048) path = "";
      check_path(path, {Stat::min, Stat::argmax, {Stat::var, float64}, Stat::count}, float32, shape,
                 {.skipna = true});
      check({Stat::mean, Stat::var}, DType::bfloat16, shape,
            {.where = make(boolean, {1, length}), .weights = make(DType::uint8, {outputs, 1})});
    }
  }
}

TEST_P(Paths, SmallIntegers) {
  for (const DType dtype : {boolean, DType::int8, DType::uint8, DType::int16, DType::uint16}) {
    for (const Stat stat : {Stat::var, Stat::argmin, Stat::argmax}) {
      for (const int length : {4, 6, 14, 15, 16, 49, 1000, 3001})
        check_path("rows, fused", {stat}, dtype, {{32, length + 1}, {1}});
      check_path("long rows, fused", {stat}, dtype, {{3, 5, 2115}, {0, 1, 2}, {15'000, 2120, 1}});
    }
    for (const int width : {2, 3, 8, 16, 17, 70})
      check_path("columns, fused", {Stat::std}, dtype, {{2, 3333, width}, {1}});
    for (const int width : {9, 24, 33, 3001}) {
      for (const Stat stat : {Stat::var, Stat::argmax})
        check({stat}, dtype, {{2, 59, width}, {1}, {64 * width, width + 1, 1}});
    }
    for (const Stat stat : {Stat::mean, dtype == boolean ? Stat::sum : Stat::vector_norm}) {
      check_path("rows, condensed", {stat}, dtype, {{13, 71}, {1}});
      check_path("columns, condensed", {stat}, dtype, {{1101, 3}, {0}});
    }
    check_path("columns, condensed", {Stat::max}, dtype, {{2, 3, 701}, {1}});
    check_path("long rows, condensed", {Stat::mean}, dtype, {{67, 131}, {0, 1}, {1, 67}});
  }
  check({Stat::argmax}, DType::uint16, {{16, 70'001}, {1}}, {.threads = 1});
}

// These sums and squares are the largest that must still be exact.
TEST_P(Paths, SmallIntegersAtTheEndsOfTheirRange) {
  for (const int others : {0x0000, 0x7FFF, 0x8000, 0xFFFF}) {
    for (const int most : {0x8000, 0xFFFF}) {
      std::vector<uint16> numbers(std::size_t{16} * 4100, static_cast<uint16>(most));
      for (std::size_t i = 0; i < numbers.size(); i += 1499)
        numbers[i] = static_cast<uint16>(others);
      for (const DType dtype : {DType::int8, DType::uint8, DType::int16, DType::uint16}) {
        for (const Stat stat :
             {Stat::var, Stat::mean, Stat::vector_norm, Stat::argmin, Stat::argmax}) {
          check({stat}, View::from_bytes(numbers.data(), dtype, {16, 4100}), {.axes = {1}});
          check({stat}, View::from_bytes(numbers.data(), dtype, {4100, 16}), {.axes = {0}});
          check({stat}, View::from_bytes(numbers.data(), dtype, {1600, 41}), {.axes = {0}});
          check({stat}, View::from_bytes(numbers.data(), dtype, {4100, 3}), {.axes = {0}});
        }
      }
    }
  }
}

// Beyond 2^53 the tree's additions round, and so must be made.
TEST_P(Paths, AMeanOfIntegersThatRoundsKeepsTheOrder) {
  zero_share_ = 0;
  check_path("long rows in lines", {Stat::mean}, DType::uint32, {{5'000'001}, {0}});
  check_path("long rows in lines", {Stat::mean}, DType::int64, {{3001}, {0}});
  check_path("long rows in lines", {Stat::vector_norm}, DType::uint16, {{7'000'001}, {0}});
}

TEST_P(Paths, ResultsOfColumnMajorArraysAreTransposed) {
  const auto check_transposed = [&](const std::vector<Request>& requests, DType dtype,
                                    const Dims& sizes, int axis) {
    Dims strides{1};
    for (int i = 1; i < sizes.size(); ++i) strides.push_back(strides[i - 1] * sizes[i - 1]);
    const std::string plan = check(requests, dtype, {sizes, {axis}, strides});
    EXPECT_NE(plan.find("transposes results"), std::string::npos) << plan;
  };
  check_transposed({Stat::mean}, float32, {4500, 3, 21}, 1);
  check_transposed({Stat::argmax}, DType::float16, {37, 5, 1501}, 1);
  check_transposed({Stat::max}, DType::uint8, {4, 301, 230}, 0);
  check_transposed({Stat::any}, float64, {13, 25, 71, 12}, 3);
  check_transposed({Stat::min, Stat::argmin}, float64, {9, 100, 300}, 0);
  check_transposed({Stat::sum}, complex128, {17, 15, 5, 211}, 1);
}

TEST_P(Paths, StatisticsThatIgnoreOrderFollowMemory) {
  nan_share_ = 1e-4;
  const Shape transposed{{67, 131}, {0, 1}, {1, 67}};
  check_path("long rows, condensed", {Stat::max}, float32, transposed);
  check_path("long rows, condensed", {Stat::sum}, DType::int32, transposed);
  check_path("long rows, condensed", {Stat::any}, boolean, transposed);
  check_path("long rows in lines, staged", {Stat::min, Stat::count_nonzero}, float64, transposed,
             {.skipna = true});
  check_path("crossing lines", {Stat::max, Stat::sum}, float32, {{17, 1033}, {0, 1}, {1, 17}});
  check({Stat::min}, float32, {{5, 7, 3, 9}, {0, 1, 3}, {1, 0, 60, -6}});
}

TEST_P(Paths, CondensedRowsAndColumns) {
  for (const DType dtype : {boolean, DType::int8, DType::uint8, DType::int16, DType::uint16,
                            DType::int32, DType::uint32, DType::int64, DType::uint64,
                            DType::float16, DType::bfloat16, float32, float64}) {
    std::vector<Stat> stats{Stat::min, Stat::max};
    if (is_integral(dtype)) stats.insert(stats.end(), {Stat::sum, Stat::any, Stat::all});
    for (const Stat stat : stats) {
      zero_share_ = stat == Stat::any ? 0.99 : 0.01;
      nan_share_ = 0.002;
      check_path("rows, condensed", {stat}, dtype, {{13, 71}, {1}});
      check_path("columns, condensed", {stat}, dtype, {{31, 67}, {0}});
      check_path("columns, condensed", {stat}, dtype, {{1101, 3}, {0}});
    }
  }
}

// They end at each byte of a word, in either word of a block.
TEST_P(Paths, CondensedShortRows) {
  using enum Stat;
  for (const DType dtype : {boolean, DType::int8, DType::uint8, DType::int16, DType::uint16,
                            DType::int32, DType::uint32, DType::int64}) {
    for (int64 length = 2; length * static_cast<int64>(size_of(dtype)) <= 64; ++length) {
      const int64 pitch = (length + 1) * (length % 3 == 0 ? -1 : 1);
      for (const Stat stat : {sum, min, max, any, all}) {
        zero_share_ = stat == any ? 0.9 : 0.1;
        check_path("rows, condensed", {stat}, dtype, {{35, length}, {1}, {pitch, 1}});
      }
      check_at_both_ends({vector_norm}, dtype, {{35, length}, {1}});
    }
  }
  check_path("rows, condensed", {mean}, DType::uint8, {{60'001, 10}, {1}});
  check_path("rows, condensed", {max}, DType::int8, {{7, 5, 19, 5}, {1, 3}});
}

// Columns of bytes add up in 16 bits for a while.
TEST_P(Paths, CondensedSumsOfExtremeBytes) {
  const std::vector<unsigned char> bytes(std::size_t{700} * 600, 0x80);
  for (const auto& [dtype, each] :
       {std::pair(DType::int8, -128), {DType::uint8, 128}, {boolean, 1}}) {
    const Array sums = sum(View::from_bytes(bytes.data(), dtype, {700, 600}),
                           {.axes = {0}, .dtype = DType::int64, .threads = 1});
    EXPECT_EQ(sums.to_vector<int64>(), std::vector<int64>(600, int64{700} * each));
  }
}

// Each row has two values, of which one is special: zeros, infinities and NaNs of both signs.
TEST_P(Paths, CondensedExtremesOfSpecialFloats) {
  const std::vector<uint32> special{0,           0x8000'0000, 1,           0x8000'0001,
                                    0x7F80'0000, 0xFF80'0000, 0x7F80'0001, 0xFF80'0001,
                                    0x7FFF'FFFF, 0xFFFF'FFFF};
  constexpr int kLength = 33;
  std::vector<uint32> rows;
  for (const uint32 most : special) {
    for (const uint32 one : special) {
      rows.insert(rows.end(), kLength - 1, most);
      rows.push_back(one);
    }
  }
  const View input = View::from_bytes(rows.data(), float32, {std::ssize(rows) / kLength, kLength});
  for (const int axis : {0, 1}) {
    for (const Stat stat : {Stat::min, Stat::max}) check({stat}, input, {.axes = {axis}});
  }
}

}  // namespace
}  // namespace axfold::detail::cpu
