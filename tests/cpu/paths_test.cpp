// Every reducer, type and wrapping on the main paths, and their edges.
#include "paths.hpp"

#include <numeric>

namespace axfold::detail::cpu {
namespace {

AXFOLD_TEST_ON_EACH_TARGET(Paths);

constexpr std::array kDTypes{boolean,
                             DType::int8,
                             DType::int16,
                             DType::int32,
                             DType::int64,
                             DType::uint8,
                             DType::uint16,
                             DType::uint32,
                             DType::uint64,
                             DType::float8_e4m3fn,
                             DType::float8_e5m2,
                             DType::float16,
                             DType::bfloat16,
                             float32,
                             float64,
                             complex64,
                             complex128};

std::vector<Request> every_stat(DType dtype) {
  using enum Stat;
  std::vector<Request> stats{sum,           prod, any, all, count,
                             count_nonzero, mean, var, std, vector_norm};
  if (!is_complex(dtype)) stats.insert(stats.end(), {min, max, argmin, argmax, logsumexp});
  return stats;
}

// One for each arrangement of lanes.
const std::vector<Shape> kBasicShapes{{{37}, {0}}, {{1301}, {0}}, {{67, 53}, {1}}, {{43, 35}, {0}}};

const std::vector<Shape> kOddShapes{
    {{700}, {0}, {-1}},
    {{700}, {0}, {2}},
    {{700}, {0}, {0}},
    {{33, 41}, {1}, {-41, 1}},
    {{33, 41}, {1}, {150, 3}},
    {{33, 41}, {1}, {0, 1}},
    {{33, 41}, {0}, {-41, 1}},
    {{33, 41}, {0}, {41, -1}},
    {{33, 41}, {0}, {90, 2}},
    {{33, 41}, {0}, {0, 1}},
    {{33, 41}, {0, 1}, {1, 33}},
    {{9, 11, 77}, {0, 1, 2}, {1000, 80, 1}},
    {{3, 1100}, {0, 1}, {1200, 1}},
    {{40, 9, 3}, {0, 1, 2}, {50, 4, 1}},
    {{5, 32, 49}, {0, 2}},
    {{50, 19, 3}, {0, 2}},
    {{7, 5, 21}, {2}, {200, 22, 1}},
    {{30, 17, 3}, {1}},
    {{3, 150, 3}, {1}},
    {{3, 17, 45}, {1}},
    {{4, 3, 11, 21}, {0, 2}},
    {{4, 3, 2, 21}, {0, 2}},
    {{6, 7, 8}, {1}, {1, 6, 42}},
    {{19, 23}, {}},
};

TEST_P(Paths, EachIsReachedAndNamed) {
  const auto expect_path = [&](DType dtype, const Shape& shape, int threads,
                               const std::string& path) {
    const std::string description = check({Stat::var}, dtype, shape, {.threads = threads});
    EXPECT_NE(description.find("path: " + path + "\ntarget: " + GetParam()), std::string::npos)
        << description;
  };
  expect_path(float32, {{3, 0}, {1}}, 0, "empty, 1 thread");
  expect_path(float32, {{15}, {0}}, 0, "tiny, whole, 1 thread");
  expect_path(DType::int16, {{15}, {0}}, 0, "scalar, whole, 1 thread");
  for (const auto& [dtype, load] : {std::pair(float32, "fused"), {DType::int32, "staged"}}) {
    const auto path = [&, load = load](std::string_view lanes, const char* rest) {
      const bool in_lines =
          load[0] == 's' && target().lanes_of_32_bits > 1 && lanes.ends_with("rows");
      return text(lanes, in_lines ? " in lines, " : ", ", load, ", ", rest);
    };
    expect_path(dtype, {{300'007}, {0}}, 1, path("long rows", "whole, 1 thread"));
    expect_path(dtype, {{1'000'003}, {0}}, 0, path("long rows", "split, 7 threads"));
    expect_path(dtype, {{7001, 65}, {1}}, 0, path("rows", "whole, 3 threads"));
    expect_path(dtype, {{16, 20'011}, {1}}, 2, path("rows", "split, 2 threads"));
    expect_path(dtype, {{9, 70'001}, {0}}, 0, path("columns", "whole, 4 threads"));
    expect_path(dtype, {{23'003, 29}, {0}}, 5, path("columns", "split, 5 threads"));
  }
}

TEST_P(Paths, TinyProblemsOfEveryReducerAndType) {
  const Shape shapes[] = {
      {{1}, {0}}, {{101}, {0}, {3}}, {{3, 7}, {1}}, {{5, 2, 2}, {0}, {1, 5, 20}}};
  for (const DType dtype : kDTypes) {
    for (const Shape& shape : shapes) {
      for (const Request& request : every_stat(dtype)) check({request}, dtype, shape);
    }
  }
}

TEST_P(Paths, EveryReducerOnEveryType) {
  for (const DType dtype : kDTypes) {
    for (const Shape& shape : kBasicShapes) {
      for (const Request& request : every_stat(dtype)) check({request}, dtype, shape);
      check({Stat::vector_norm}, dtype, shape, {.ord = 1});
      check({Stat::vector_norm}, dtype, shape, {.ord = INFINITY});
      check({{Stat::sum, is_complex(dtype) ? complex128 : float64}}, dtype, shape, {.initial = 3});
    }
  }
}

TEST_P(Paths, EveryWrappingWithNans) {
  nan_share_ = 0.01;
  zero_share_ = 0.4;
  for (const DType dtype : kDTypes) {
    for (const auto& [sizes, axes, strides] : kBasicShapes) {
      std::vector<Request> stats = every_stat(dtype);
      check(stats, dtype, {sizes, axes});
      check(stats, dtype, {sizes, axes}, {.skipna = true});
      if (!is_complex(dtype)) {
        check({Stat::min, Stat::max}, dtype, {sizes, axes},
              {.where = make(boolean, sizes), .initial = 1});
      }
      std::erase_if(stats,
                    [](const Request& r) { return r.stat == Stat::min || r.stat == Stat::max; });
      check(stats, dtype, {sizes, axes}, {.where = make(boolean, sizes)});
      check({Stat::mean, Stat::var, Stat::std}, dtype, {sizes, axes},
            {.where = make(boolean, sizes),
             .weights = make(DType::uint8, sizes),
             .skipna = true,
             .correction = 1});
    }
  }
}

// Leaves fold without the mask until they meet one.
TEST_P(Paths, RareElementsThatAreLeftOut) {
  zero_share_ = 0;
  constexpr int64 kElements = int64{48} * 256;
  std::vector<float> weights(kElements);
  std::iota(weights.begin(), weights.end(), 1.0F);
  for (std::size_t i = 0; i < weights.size(); i += 509) weights[i] = 0;
  weights[5000] = -1;
  for (const Shape& shape : {Shape{{48, 256}, {1}}, Shape{{48, 256}, {0}}, Shape{{12, 1024}, {1}},
                             Shape{{6, 2048}, {0}}, Shape{{kElements}, {0}}}) {
    const View given(weights.data(), shape.sizes);
    for (const DType dtype : {float32, float64}) {
      nan_share_ = 0;
      check({Stat::sum, Stat::mean, Stat::var, Stat::logsumexp}, dtype, shape, {.weights = given});
      nan_share_ = 0.001;
      check({Stat::mean, Stat::var}, dtype, shape, {.weights = given, .skipna = true});
      check({Stat::var, Stat::argmax, Stat::count}, dtype, shape, {.skipna = true});
      for (const bool kept : {false, true})
        check({Stat::var, Stat::argmax}, dtype, shape, {.where = View(&kept, {})});
    }
  }
}

TEST_P(Paths, EdgesOfVectorsBatchesAndTiles) {
  for (const int length :
       {1, 2, 3, 7, 8, 9, 15, 16, 17, 24, 31, 33, 63, 65, 127, 128, 129, 255, 257}) {
    for (const int outputs : {1, 2, 3, 4, 5, 8, 9, 15, 16, 17, 33}) {
      for (const DType dtype : {DType::uint8, DType::float16, float32, float64, complex64}) {
        const Stat stat = dtype == DType::uint8 ? Stat::argmax : Stat::sum;
        check_at_both_ends({stat}, dtype, {{outputs, length}, {1}});
        check_at_both_ends({stat}, dtype, {{length, outputs}, {0}});
      }
    }
  }
  for (const int wide : {255, 257, 4095, 4097, 8193}) {
    for (const std::vector<Request>& stats :
         {std::vector<Request>{Stat::sum}, {Stat::argmin, {Stat::var, float64}, Stat::sum}}) {
      check_at_both_ends(stats, float32, {{11, wide}, {0}});
      check_at_both_ends(stats, float32, {{wide, 3}, {1}});
      check_at_both_ends(stats, float32, {{3, 9 * wide}, {1}});
    }
  }
}

// Large states go into vectors from four positions a lane on, and others from sixteen.
TEST_P(Paths, ShortSequencesOfLargeStates) {
  const int64 lanes = target().lanes_of_32_bits;
  for (const int64 length : {2 * lanes, 4 * lanes - 1, 4 * lanes, 7 * lanes + 3, 16 * lanes - 1}) {
    for (const Shape& shape : {Shape{{length}, {0}, {3}}, Shape{{length, 2}, {0}}}) {
      for (const DType dtype : {DType::bfloat16, float32, float64}) {
        check({Stat::var}, dtype, shape, {.where = make(boolean, shape.sizes)});
        check({Stat::var, Stat::mean}, dtype, shape, {.weights = make(DType::uint8, shape.sizes)});
      }
    }
  }
}

TEST_P(Paths, RowsThatAreWholeSubtrees) {
  for (const DType dtype : {DType::float16, float32, float64, complex64}) {
    for (const Shape& shape : {Shape{{19, 512}, {1}}, Shape{{1 << 14}, {0}}}) {
      check_at_both_ends({Stat::sum}, dtype, shape);
      check_at_both_ends({Stat::var}, dtype, shape);
      if (!is_complex(dtype)) check_at_both_ends({Stat::argmax}, dtype, shape);
    }
  }
}

TEST_P(Paths, NarrowColumnsChooseNarrowVectorsUnlessTold) {
  if (GetParam() != "avx512") GTEST_SKIP() << "only AVX-512 gives way";
  const auto target_for = [&](int columns) {
    const std::string description = check({Stat::var}, float32, {{3001, columns}, {0}});
    return description.find("target: avx2") == std::string::npos ? "avx512" : "avx2";
  };
  EXPECT_STREQ(target_for(8), "avx512");
  const ScopedVariable unset("AXFOLD_CPU_TARGET", "");
  EXPECT_STREQ(target_for(8), "avx2");
  EXPECT_STREQ(target_for(9), "avx512");
}

TEST_P(Paths, SegmentsReadNothingPastTheInput) {
  const GuardedPages pages(4096);
  std::fill(pages.begin(), pages.end(), std::byte{1});
  for (const DType dtype :
       {boolean, DType::float16, DType::bfloat16, float32, float64, complex64}) {
    const Stat stat = dtype == boolean ? Stat::count_nonzero : Stat::sum;
    const auto size = static_cast<int64>(size_of(dtype));
    for (int64 length = 1; length <= 40; ++length) {
      for (int64 after = 0; after <= 16; ++after) {
        const std::byte* data = pages.end() - (length + after) * size;
        const int64 offsets[] = {0, length};
        const Array got = compute(stat, View::from_bytes(data, dtype, {length + after}),
                                  {.offsets = View(offsets, {2})});
        const Array alone = compute(stat, View::from_bytes(data, dtype, {length}));
        ASSERT_EQ(std::memcmp(got.data(), alone.data(), size_of(got.dtype())), 0) << length;
      }
    }
  }
}

TEST_P(Paths, OddStridesAtAnyAlignment) {
  for (const int skew : {0, 1}) {
    skew_ = skew;
    for (const Shape& shape : kOddShapes) {
      for (const DType dtype :
           {DType::uint8, DType::int64, DType::bfloat16, float32, float64, complex64, complex128}) {
        check_at_both_ends({Stat::sum}, dtype, shape);
        check_at_both_ends({Stat::var, Stat::sum, Stat::count_nonzero}, dtype, shape);
      }
    }
  }
}

TEST_P(Paths, MasksAndWeightsBroadcastAlongEachAxis) {
  for (const Shape& shape : kOddShapes) {
    for (int axis = 0; axis < shape.sizes.size(); ++axis) {
      Dims without = shape.sizes;
      without[axis] = 1;
      Dims only = shape.sizes;
      for (int other = 0; other < only.size(); ++other)
        only[other] = other == axis ? only[other] : 1;
      check({Stat::mean}, float32, shape,
            {.where = make(boolean, only), .weights = make(float32, without)});
      check({Stat::mean}, complex64, shape,
            {.where = make(boolean, without), .weights = make(float64, only)});
    }
  }
}

TEST_P(Paths, SeveralFoldsAcrossThreads) {
  for (const Shape& shape :
       {Shape{{150'001}, {0}}, {{3, 50'021}, {1}}, {{5003, 31}, {0}}, {{70, 3, 999}, {0, 2}}}) {
    const std::string description = check(every_stat(DType::int32), DType::int32, shape);
    EXPECT_NE(description.find("7 threads"), std::string::npos) << description;
    EXPECT_NE(check(every_stat(DType::uint8), DType::uint8, shape).find("by itself"),
              std::string::npos);
  }
}

// Witnesses so rare that some sequences settle in a late split, and some never.
TEST_P(Paths, RareWitnessesAcrossThreads) {
  for (const double share : {1.0, 1 - 3e-6, 1 - 1e-4, 1 - 1e-2}) {
    zero_share_ = share;
    for (const Shape& shape : {Shape{{3, 200'003}, {1}}, {{40'009, 11}, {0}}, {{999, 300}, {1}}}) {
      check({Stat::any}, boolean, shape);
      check({Stat::any, Stat::all}, DType::int16, shape);
    }
  }
}

TEST_P(Paths, PositionsBeyondThirtyTwoBits) {
  if (target().lanes_of_32_bits == 1)
    GTEST_SKIP() << "too slow with one lane; the tiler is the same";
  constexpr int64 kRun = 1 << 20;
  constexpr int64 kRuns = 4097;
  std::vector<unsigned char> bytes(kRun + kRuns - 1);
  bytes.back() = 1;
  const View overlapping(bytes.data(), {kRuns, kRun}, {1, 1});
  EXPECT_EQ(argmax(overlapping).item<int64>(), kRuns * kRun - 1);
}

}  // namespace
}  // namespace axfold::detail::cpu
