// Every GPU kernel is reached, and no tuning changes a bit.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "support/check.hpp"
#include "support/device.hpp"
#include "support/geometries.hpp"
#include "support/sweep.hpp"

namespace axfold::test {
namespace {

using namespace geometries;

// A geometry, and the words that its kernel's line must hold.
struct Route {
  const char* kernel;
  const char* loads;
  int merge_levels;  // 2 stands for more as well
  Geometry geometry;
  // Asking for many blocks gives small inputs the same merges on cards of any size.
  const char* tuning = "fill_blocks=16";
  Request request = Stat::var;
  DType dtype = DType::float32;
};

class ScopedTuning {
 public:
  explicit ScopedTuning(const char* tuning) {
    if (const char* given = std::getenv(kVariable)) saved_ = given;
    setenv(kVariable, tuning, 1);
  }
  ~ScopedTuning() { setenv(kVariable, saved_.c_str(), 1); }
  ScopedTuning(const ScopedTuning&) = delete;
  ScopedTuning& operator=(const ScopedTuning&) = delete;

 private:
  static constexpr const char* kVariable = "AXFOLD_GPU_TUNING";
  std::string saved_;
};

std::vector<Route> routes() {
  return {
      {"rows", " aligned", 0, rows(3000, 5)},
      {"rows", "unaligned", 1, shifted(rows(70'001, 2), 1)},
      {"rows", "strided", 0, strided_rows(3001, 5)},
      {"rows", "strided", 2, strided_rows(70'001, 2), "fill_blocks=16,merge_bytes=16"},
      {"rows", "32-byte aligned", 1, rows(70'000, 2)},
      {"rows", "64-byte aligned", 1, total(70'007, 1), "fill_blocks=16", Stat::var, DType::float64},
      {"rows", "16-byte unaligned loads, 8 by", 1, shifted(rows(70'000, 2), 4)},
      {"rows", "strided", 1, transposed(30'001, 3)},
      {"transposed", "by warps", 0, transposed(3, 2001)},
      {"transposed", "by warps", 0, {{{5, 2, 20, 33}, {2000, 1, 99, 3}}, {1, 2, 3}}},
      {"transposed", "strided", 0, transposed(130, 201)},
      {"transposed", "strided", 1, transposed(700, 501)},
      {"columns", "strided", 1, {{{100, 70, 3}, {211, 3, 1}}, {0, 2}}},
      {"columns", " aligned", 0, columns(50, 256)},
      {"columns", " aligned", 1, columns(100, 256)},
      {"columns", " aligned", 2, columns(5000, 128)},
      {"columns", "unaligned", 2, shifted(columns(5000, 127), 1)},
      {"columns", "strided", 2, strided_columns(5000, 100)},
      {"slab", " aligned", 0, rows(100, 700)},
      {"slab", "unaligned", 0, shifted(rows(99, 700), 1)},
      {"slab", " aligned", 1, columns(9000, 3)},
      {"slab", " aligned", 2, columns(40'000, 15), "fill_blocks=16,merge_bytes=1024"},
      {"slab", "of columns", 1, {{{30'001, 3}, {4, 1}}, {0}}},
      {"slab", "of columns", 0, {{{700, 21, 5}, {147, 7, 1}}, {1}}},
      {"slab", "of runs,", 1, split_rows(5000, 7)},
      {"slab", "of runs in windows", 1, shifted(wide_runs(300, 16), 4)},
      {"slab", "of columns in windows", 0, middle(20, 1001), "slab.line_bytes=100000"},
      {"rows", "persistent", 1, rows(70'000, 5), "rows.persistent=1,rows.nodes=1,threads=64"},
      {"slab", "of pixels", 1, columns(90'001, 3), "", Stat::argmax, DType::uint8},
      {"slab", "with two kinds of gap", 0, {{{400, 1024, 2}}, {1}}, ""},
      {"slab", "compiled for length 5", 0, rows(5, 14'000)},
      {"slab", "compiled for length 16", 0, rows(16, 70), "small_elements=0"},
      {"columns", "compiled for length 3", 0, columns(3, 700), "small_elements=0"},
      {"empty", "", 0, rows(0, 700)},
  };
}

AXFOLD_SWEEP_SUITE(Kernels);

TEST_P(Kernels, AreEachReached) {
  if (on_cpu()) GTEST_SKIP() << "these are the GPU's kernels";
  for (const Route& route : share_of(routes(), {kEvery, kEvery, kEvery})) {
    const ScopedTuning tuning(route.tuning);
    const std::string plan =
        check({.requests = {route.request},
               .dtype = route.dtype,
               .geometry = route.geometry,
               .data = {{Values::rough}, {Values::any_scale}, {Values::rough, true}}});
    const std::size_t start = plan.find(std::string("\nkernel: ") + route.kernel);
    ASSERT_NE(start, std::string::npos) << "expected " << route.kernel << " in " << plan;
    const std::string line = plan.substr(start, plan.find('\n', start + 1) - start);
    EXPECT_NE(line.find(route.loads), std::string::npos) << plan;
    const std::string levels = "merge levels ";
    EXPECT_EQ(std::min(std::stoi(line.substr(line.find(levels) + levels.size())), 2),
              route.merge_levels)
        << plan;
  }
}

// Their vectors are folded in integers, whose sums and keys are largest at the type's limits.
TEST_P(Kernels, FoldSmallIntegersExactly) {
  if (on_cpu()) GTEST_SKIP() << "these are the GPU's kernels";
  std::vector<std::pair<DType, Geometry>> cases;
  for (const DType dtype : {DType::int8, DType::uint8, DType::int16, DType::uint16}) {
    for (const Geometry& geometry :
         {rows(40'000, 2), rows(101, 700), columns(301, 500), columns(9001, 5)})
      cases.emplace_back(dtype, geometry);
  }
  for (const auto& [dtype, geometry] : share_of(cases, {kEvery, 7, 3})) {
    check({.requests = {Stat::mean, Stat::var, Stat::argmin, Stat::argmax},
           .dtype = dtype,
           .geometry = geometry,
           .data = {{Values::rough, true}, {Values::ties}, {Values::zeros}}});
  }
}

struct Retuning {
  Geometry geometry;
  const char* tuning;
};

std::vector<Retuning> retunings() {
  std::vector<Retuning> list;
  const auto add = [&](const Geometry& geometry, std::initializer_list<const char*> tunings) {
    for (const char* tuning : tunings) list.push_back({geometry, tuning});
  };
  add(rows(40'001, 7), {"rows.loads=2", "rows.adjacent=4", "threads=64,merge_bytes=64",
                        "rows.persistent=1,rows.resident=1,rows.nodes=1,rows.loads=1,threads=64"});
  add(columns(1001, 300),
      {"columns.loads=2,columns.width=4", "columns.state_bytes=12", "slab.line_bytes=2000",
       "columns.persistent=1,columns.resident=1,columns.node=2"});
  add(columns(30'001, 7), {"slab.line_bytes=0", "slab.bytes=4096",
                           "slab.persistent=1,slab.resident=1,slab.bytes=4096"});
  add(rows(301, 900),
      {"slab.row_bytes=0,slab.ragged_row_bytes=0", "slab.bytes=4096,slab.nodes=32"});
  add(rows(7, 900), {"small_elements=0"});
  add(columns(13, 900), {"small_elements=0"});
  add(wide_runs(500, 6), {"slab.run_bytes=0", "slab.window_bytes=64"});
  add(transposed(700, 401), {"transposed.loads=16,transposed.depth=1,threads=64"});
  add(transposed(3, 4001), {"transposed.few_lines=0"});
  return list;
}

// Each has the reference's bits, and so the other's.
TEST_P(Kernels, GiveEqualBitsHoweverTuned) {
  if (on_cpu()) GTEST_SKIP() << "these are the GPU's tunings";
  for (const auto& [geometry, tuning] : share_of(retunings(), {kEvery, kEvery, 6})) {
    const auto plan_with = [&geometry](const char* settings) {
      const ScopedTuning scope(settings);
      return check({.requests = {Stat::var},
                    .dtype = DType::float32,
                    .geometry = geometry,
                    .data = {{Values::rough}, {Values::any_scale}, {Values::rough, true}}});
    };
    EXPECT_NE(plan_with(""), plan_with(tuning)) << tuning << " changed nothing";
  }
}

}  // namespace
}  // namespace axfold::test
