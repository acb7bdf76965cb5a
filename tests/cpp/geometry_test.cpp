// Tile edges and threads, with a few reducers whose results show a wrong order or position.
#include <gtest/gtest.h>

#include <algorithm>

#include "support/check.hpp"
#include "support/device.hpp"
#include "support/geometries.hpp"
#include "support/sweep.hpp"

namespace axfold::test {
namespace {

using namespace geometries;

using Lengths = std::vector<std::int64_t>;
using Geometries = std::vector<Geometry>;

struct Probe {
  const char* name;
  Request request;
  DType dtype;
  std::vector<Data> data = {{Values::rough}};
  bool masked = false;
};

// Results are not rounded to 16 bits, which would hide most errors of order.
std::vector<Probe> probes() {
  std::vector<Probe> list{
      {"Sum", Stat::sum, DType::float32},
      {"Var", {Stat::var, DType::float32}, DType::float16},
      {"Argmax", Stat::argmax, DType::uint8, {{Values::zeros, true}, {Values::ties}}}};
  if (on_cpu()) {
    list.push_back({"MaskedArgmin", Stat::argmin, DType::float32, {{Values::rough}}, true});
    list.push_back({"ComplexProd", Stat::prod, DType::complex128, {{Values::near_one}}});
  }
  return list;
}

Case case_of(const Probe& probe, const Geometry& geometry, std::uint64_t seed) {
  Case call{{probe.request}, probe.dtype, geometry};
  if (probe.masked) call.where = Layout{geometry.layout.shape};
  call.data = probe.data;
  call.seed = seed;
  return call;
}

// Each power of two from 2^lowest to 2^highest, its neighbours, and an aligned length beyond it.
Lengths edges(int lowest, int highest) {
  Lengths lengths;
  for (std::int64_t power = 1L << lowest; power <= 1L << highest; power *= 2) {
    lengths.insert(lengths.end(), {power - 1, power, power + 1, power + power / 2});
  }
  return lengths;
}

Lengths each(std::int64_t first, std::int64_t last) {
  Lengths lengths;
  while (first <= last) lengths.push_back(first++);
  return lengths;
}

using Maker = Geometry (*)(std::int64_t length, std::int64_t width);

struct Family {
  const char* name;
  Maker make;
  Lengths lengths;
  Lengths widths;
  // How many pairs of those to try. Few on the emulator, where most would be a kernel of their own.
  Budget cases;
};

std::vector<Family> families() {
  return {
      {"Total", total, edges(10, 20), {1}, {kEvery, kEvery, kEvery}},
      {"TinyTotal", total, each(1, 40), {1}, {kEvery, 10, 2}},
      {"LongRows", rows, edges(10, 16), {2, 3, 9, 17}, {kEvery, kEvery, 40}},
      {"ShortRows", rows, edges(5, 9), edges(1, 11), {300, 300, 60}},
      {"TinyRows", rows, each(1, 17), {5, 64, 1000, 9001}, {kEvery, 24, 4}},
      {"PaddedRows", padded_rows, edges(1, 11), {7, 64, 300}, {kEvery, kEvery, 8}},
      {"StridedRows", strided_rows, edges(1, 14), {3, 33}, {kEvery, kEvery, 3}},
      {"WideColumns", columns, edges(5, 12), edges(6, 12), {100, 150, 30}},
      {"NarrowColumns", columns, edges(5, 15), each(2, 33), {200, 200, 60}},
      {"TinyColumns", columns, each(2, 17), {3, 8, 64, 1027, 4100}, {kEvery, 24, 4}},
      {"PaddedColumns", padded_columns, edges(5, 13), edges(1, 8), {150, 150, 30}},
      {"StridedColumns", strided_columns, edges(5, 11), edges(1, 8), {100, 100, 20}},
      {"MiddleAxis", middle, edges(5, 11), edges(1, 8), {100, 150, 30}},
      {"TinyMiddleAxis", middle, each(2, 17), edges(1, 7), {200, 16, 3}},
      {"SplitRows", split_rows, edges(1, 7), edges(1, 11), {100, 100, 5}},
      {"ShortRuns", split_rows, edges(6, 12), each(2, 18), {100, 150, 6}},
      {"WideRuns", wide_runs, edges(1, 9), edges(1, 6), {100, 150, 6}},
      {"PooledRuns", pooled, edges(1, 7), edges(1, 5), {100, 100, 4}},
      {"SplitColumns", split_columns, edges(2, 8), edges(1, 7), {100, 100, 15}},
      {"TransposedLines", transposed, edges(1, 9), edges(7, 11), {60, 150, 20}},
      {"PixelColumns", columns, edges(11, 16), each(2, 4), {20, kEvery, 12}},
      {"Transposed", transposed, edges(1, 10), edges(1, 10), {100, 100, 3}},
  };
}

Geometries sample_of(const Family& family) {
  const std::int64_t max_elements = family.make == total
                                        ? Budget{(1 << 18) + 1, 1 << 21, (1 << 18) + 1}.here()
                                        : Budget{70'000, 300'000, 100'000}.here();
  Geometries geometries;
  for (const std::int64_t length : family.lengths) {
    for (const std::int64_t width : family.widths) {
      if (length * width <= max_elements) geometries.push_back(family.make(length, width));
    }
  }
  Random(base_seed()).shuffle(geometries);
  geometries.resize(
      static_cast<std::size_t>(std::min(std::ssize(geometries), family.cases.here())));
  return geometries;
}

// A test for each family and probe, so that no two shards compile the same kernels.
struct Pairing {
  Family family;
  Probe probe;

  friend void PrintTo(const Pairing& pairing, std::ostream* out) {
    *out << pairing.family.name << pairing.probe.name;
  }
};

// The emulator has time for one probe a family, in turn.
std::vector<Pairing> pairings() {
  const std::vector<Probe> all = probes();
  std::vector<Pairing> list;
  std::size_t turn = base_seed();
  for (const Family& family : families()) {
    for (std::size_t i = 0; i < (on_emulator() ? 1 : all.size()); ++i) {
      list.push_back({family, all[turn++ % all.size()]});
    }
  }
  return list;
}

class TileEdges : public testing::TestWithParam<Pairing> {};
INSTANTIATE_TEST_SUITE_P(, TileEdges, testing::ValuesIn(pairings()),
                         testing::PrintToStringParamName());

TEST_P(TileEdges, MatchTheReference) {
  std::uint64_t seed = 0;
  for (const Geometry& geometry : sample_of(GetParam().family)) {
    // A third of the cases start a few elements off a 16-byte boundary.
    const Probe& probe = GetParam().probe;
    const std::uint64_t elements = seed % 3 == 2 ? 1 + seed / 3 % 7 : 0;
    check(case_of(probe, shifted(geometry, elements * size_of(probe.dtype)), seed++));
    if (HasFailure()) return;
  }
}

AXFOLD_SWEEP_SUITE(Threads);

TEST_P(Threads, ChangeNoBit) {
  if (!on_cpu()) GTEST_SKIP() << "these are the CPU's threads";
  const Geometries geometries{
      total(3'000'017, 1),     rows(700'001, 3),       rows(20'000, 101),
      rows(5, 400'003),        columns(700'001, 3),    columns(30'011, 70),
      columns(37, 60'013),     middle(9001, 45),       split_rows(700, 1001),
      split_columns(900, 150), transposed(1201, 1777), strided_rows(300'007, 7)};
  std::vector<Case> cases;
  const std::vector<Probe> all = probes();
  for (const Geometry& geometry : geometries) {
    for (int turn = 0; turn < 2; ++turn) {
      cases.push_back(
          case_of(all[(cases.size() + base_seed()) % all.size()], geometry, cases.size()));
      cases.back().threads = {1, 2, 3, 4, 5, 6, 7};
    }
  }
  for (const Case& call : share_of(cases, {kEvery, 0, 0})) check(call);
}

// any and all may stop at the first witness, but not before it.
TEST_P(Threads, FindALoneWitness) {
  if (on_emulator()) GTEST_SKIP() << "too large for the emulator";
  std::vector<Case> cases;
  for (const Geometry& geometry : {total(1'000'003, 1), rows(100'003, 9), columns(50'021, 19)}) {
    for (const bool masked : {false, true}) {
      const Probe any{"Any", Stat::any, DType::boolean, std::vector<Data>(3, {Values::zeros, true}),
                      masked};
      const Probe all{"All", Stat::all, DType::boolean,
                      std::vector<Data>(3, {Values::near_one, true}), masked};
      for (const Probe& probe : {any, all}) {
        cases.push_back(case_of(probe, geometry, cases.size()));
        cases.back().threads = {1, 7};
      }
    }
  }
  for (const Case& call : share_of(cases, {kEvery, kEvery, 0})) check(call);
}

}  // namespace
}  // namespace axfold::test
