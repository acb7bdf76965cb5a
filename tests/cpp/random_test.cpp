// Seeded random shapes, views, axes, types, statistics and options, all at once.
#include <algorithm>
#include <cmath>
#include <limits>

#include "support/check.hpp"
#include "support/reference.hpp"
#include "support/sweep.hpp"

namespace axfold::test {
namespace {

// Small, or next to a power of two, or anything.
std::int64_t random_length(std::int64_t limit, Random& random) {
  const std::int64_t power = std::int64_t{1} << random.between(1, 13);
  const std::int64_t length =
      random.pick<std::int64_t>({random.between(1, 5), random.between(1, 20),
                                 power + random.between(-1, 1), power, 1 + random.below(power)});
  return length <= limit ? length : 1 + random.below(limit);
}

Dims random_shape(std::int64_t max_elements, Random& random) {
  const int rank = random.one_in(10) ? random.pick({0, 9, 17, 31, 32}) : random.between(1, 5);
  std::vector<std::int64_t> lengths;
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t limit = rank > 5 ? std::min<std::int64_t>(max_elements, 3) : max_elements;
    lengths.push_back(random_length(limit, random));
    max_elements /= lengths.back();
  }
  if (rank > 0 && random.one_in(40)) lengths[0] = 0;
  random.shuffle(lengths);
  return lengths;
}

// In any order, and counted from either end.
Axes random_axes(int rank, Random& random) {
  if (random.one_in(6)) return Axes::all();
  std::vector<int> axes;
  for (int axis = 0; axis < rank; ++axis) {
    if (random.one_in(2)) axes.push_back(random.one_in(3) ? axis - rank : axis);
  }
  if (axes.empty() && rank > 0 && !random.one_in(4)) axes.push_back(random.between(0, rank - 1));
  random.shuffle(axes);
  return axes;
}

// Of the shape's last `rank` axes, some of them with length 1.
Layout broadcasting_layout(const Dims& shape, int rank, Random& random) {
  Dims own;
  for (int axis = shape.size() - rank; axis < shape.size(); ++axis) {
    own.push_back(random.one_in(4) ? 1 : shape[axis]);
  }
  return random.one_in(2) ? Layout{own} : random_layout(own, true, random);
}

std::int64_t sequence_length(const Geometry& geometry) {
  const Dims& shape = geometry.layout.shape;
  const Dims kept = reference::result_shape(shape, {.axes = geometry.axes, .keepdims = true});
  std::int64_t length = 1;
  for (int axis = 0; axis < shape.size(); ++axis) length *= kept[axis] == 1 ? shape[axis] : 1;
  return length;
}

void add_options(Case& call, Random& random) {
  const Dims& shape = call.geometry.layout.shape;
  const int rank = shape.size();
  call.keepdims = random.one_in(3);
  call.skipna = random.one_in(4);
  call.correction = random.pick({0.0, 0.0, 1.0, 2.5, -1.0});
  call.ord = random.pick({1.0, 2.0, std::numeric_limits<double>::infinity()});
  call.scattered_out = random.one_in(2);
  call.threads = {random.between(0, 7)};
  if (random.one_in(4)) {
    call.where =
        broadcasting_layout(shape, random.one_in(3) ? random.between(0, rank) : rank, random);
  }
  if (random.one_in(6)) {
    const DType dtype = real_part_of(random.pick(kAllDTypes));
    call.weights = {dtype, broadcasting_layout(shape, random.one_in(6) ? 0 : rank, random)};
  } else if (random.one_in(5)) {
    const double value = is_integer(call.dtype) ? random.between(0, 1)
                                                : random.pick({-0.0, 0.3, -2.0, std::nan("")});
    call.initial = {call.dtype, {value, 0.25}, random.one_in(2)};
  }
}

bool is_valid(Stat stat, const Case& call) {
  if (call.weights) return takes_weights(stat) && is_defined(stat, call.dtype);
  if (!is_defined(stat, call.dtype)) return false;
  if (call.initial) return takes_initial(stat);
  if (needs_elements(stat) && sequence_length(call.geometry) == 0) return false;
  return !(call.where && is_integer(call.dtype) && needs_elements(stat) && takes_initial(stat));
}

void add_requests(Case& call, Random& random) {
  const auto wanted = static_cast<std::size_t>(random.one_in(4) ? random.between(2, 4) : 1);
  const bool may_retype = !call.weights && !(call.initial && is_integer(call.dtype)) &&
                          sequence_length(call.geometry) < 1 << 15;
  while (call.requests.size() < wanted) {
    Request request = random.pick(kAllStats);
    if (!is_valid(request.stat, call)) continue;
    const DType result = random.pick(kAllDTypes);
    if (may_retype && random.one_in(3) && may_give(request.stat, call.dtype, result)) {
      request.dtype = result;
    }
    call.requests.push_back(request);
  }
}

Case random_case(std::uint64_t seed, std::int64_t max_elements) {
  Random random(Random(~base_seed()).bits() + seed);
  const Dims shape = random_shape(max_elements, random);
  Case call{.requests = {},
            .dtype = random.one_in(4) ? DType::float32 : random.pick(kAllDTypes),
            .geometry = {random.one_in(4) ? Layout{shape} : random_layout(shape, true, random),
                         random_axes(shape.size(), random)},
            .seed = seed};
  add_options(call, random);
  add_requests(call, random);
  random.shuffle(call.data);
  call.data = {{Values::rough}, call.data[0], {call.data[1].values, true}};
  return call;
}

// One axis has most of the elements. The others make strips of every kind of width.
Case random_case_along_an_axis(std::uint64_t seed, std::int64_t max_elements, Random& random) {
  const auto others = random.pick<Dims>(
      {{}, {}, {}, {2}, {3}, {15}, {16}, {37}, {600}, {2, 1, 5}, {3, 20}, {4, 4}});
  const int axis = random.between(0, others.size());
  Dims shape;
  for (const std::int64_t size : others) max_elements /= size;
  for (int i = 0; i <= others.size(); ++i) {
    if (i == axis)
      shape.push_back(random.one_in(30) ? random.between(0, 1)
                                        : 1 + random.below(max_elements + 1));
    if (i < others.size()) shape.push_back(others[i]);
  }
  Case call{.requests = {},
            .dtype = random.one_in(3) ? DType::float32 : random.pick(kAllDTypes),
            .geometry = {random.one_in(2) ? Layout{shape} : random_layout(shape, true, random),
                         {random.one_in(3) ? axis - shape.size() : axis}},
            .seed = seed};
  add_options(call, random);
  add_requests(call, random);
  call.keepdims = false;
  return call;
}

Case random_segments(std::uint64_t seed, std::int64_t max_elements) {
  Random random(Random(~base_seed()).bits() + seed);
  Case call = random_case_along_an_axis(seed, max_elements, random);
  const bool needs_initial = is_integer(call.dtype) && !call.initial &&
                             std::ranges::any_of(call.requests, [](const Request& request) {
                               return needs_elements(request.stat) && takes_initial(request.stat);
                             });
  call.offsets = random_offsets(sequence_length(call.geometry), !needs_initial, random);
  call.data = {{Values::rough}, {random.pick(call.data).values, true}};
  return call;
}

// Few groups or many, of even sizes or with one huge among tiny ones, and some labels of none.
Case random_groups(std::uint64_t seed, std::int64_t max_elements) {
  Random random(Random(~base_seed()).bits() + seed);
  Case call = random_case_along_an_axis(seed, max_elements, random);
  const std::int64_t length = sequence_length(call.geometry);
  const bool needs_each = is_integer(call.dtype) && !call.initial &&
                          std::ranges::any_of(call.requests, [](const Request& request) {
                            return needs_elements(request.stat) && takes_initial(request.stat);
                          });
  const std::int64_t groups =
      needs_each ? std::min<std::int64_t>(length, 12) : random_length(length + 3, random);
  const bool has_huge_one = random.one_in(3);
  std::vector<std::int64_t> values;
  for (std::int64_t i = 0; i < length; ++i) {
    values.push_back(has_huge_one && !random.one_in(8) ? 0 : random.below(groups + 2) - 1);
    if (needs_each && i < groups) values.back() = i;
  }
  const DType dtype = groups < 127 && random.one_in(2)
                          ? random.pick({DType::int8, DType::uint8, DType::int16})
                          : random.pick({DType::int32, DType::uint32, DType::int64, DType::uint64});
  call.labels = {values, groups, dtype, random_layout({length}, false, random)};
  call.data = {{Values::rough}, {random.pick(call.data).values, true}};
  return call;
}

Case random_prefixes_or_windows(std::uint64_t seed, std::int64_t max_elements) {
  Random random(Random(~base_seed()).bits() + seed);
  Case call =
      random_case_along_an_axis(seed, 1 + max_elements / random.pick({1, 1, 8, 64}), random);
  const auto any_request = [&](const auto& test) {
    return std::ranges::any_of(call.requests, test);
  };
  if (random.one_in(2)) {
    const bool has_empty = call.initial || !any_request([](const Request& request) {
                             return needs_elements(request.stat);
                           });
    call.prefixes = {random.one_in(3), has_empty && random.one_in(4)};
  } else {
    const std::int64_t width = random_length(sequence_length(call.geometry) + 1, random);
    const bool has_nan = !is_integer(call.dtype) || !any_request([](const Request& request) {
      return takes_initial(request.stat);
    });
    const std::int64_t min_count = random.pick({width, width - width / 8, random.below(width + 1)});
    call.windows = {width, has_nan && random.one_in(2) ? min_count : 0};
    if (width >= 1 << 15) {
      for (Request& request : call.requests) request.dtype.reset();
    }
  }
  call.data = {{Values::rough}, {random.pick(call.data).values, true}, {Values::any_scale}};
  return call;
}

AXFOLD_SWEEP_SUITE(RandomCalls);

TEST_P(RandomCalls, Small) {
  for (const std::size_t seed : share_of_indices(4000, {kEvery, 64, 8})) {
    check(random_case(seed, 5000));
  }
}

// Enough for several threads or many blocks.
TEST_P(RandomCalls, Large) {
  for (const std::size_t seed : share_of_indices(64, {kEvery, 16, 2})) {
    check(random_case(1'000'000 + seed, Budget{400'000, 400'000, 60'000}.here()));
  }
}

AXFOLD_SWEEP_SUITE(SegmentCalls);

TEST_P(SegmentCalls, Small) {
  for (const std::size_t seed : share_of_indices(600, {kEvery, 64, 4})) {
    check(random_segments(2'000'000 + seed, 4000));
  }
}

TEST_P(SegmentCalls, Large) {
  for (const std::size_t seed : share_of_indices(32, {kEvery, 32, 2})) {
    check(random_segments(3'000'000 + seed, Budget{300'000, 400'000, 60'000}.here()));
  }
}

AXFOLD_SWEEP_SUITE(GroupCalls);

TEST_P(GroupCalls, Small) {
  for (const std::size_t seed : share_of_indices(20'000, {400, 64, 2})) {
    check(random_groups(6'000'000 + seed, 4000));
  }
}

TEST_P(GroupCalls, Large) {
  for (const std::size_t seed : share_of_indices(2000, {12, 24, 1})) {
    check(random_groups(7'000'000 + seed, Budget{300'000, 400'000, 60'000}.here()));
  }
}

AXFOLD_SWEEP_SUITE(ScanAndWindowCalls);

TEST_P(ScanAndWindowCalls, Small) {
  for (const std::size_t seed : share_of_indices(20'000, {500, 128, 4})) {
    check(random_prefixes_or_windows(4'000'000 + seed, 4000));
  }
}

TEST_P(ScanAndWindowCalls, Large) {
  for (const std::size_t seed : share_of_indices(2000, {16, 48, 2})) {
    check(random_prefixes_or_windows(5'000'000 + seed, Budget{200'000, 400'000, 60'000}.here()));
  }
}

}  // namespace
}  // namespace axfold::test
