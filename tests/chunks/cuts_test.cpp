// However the data is cut, and wherever each chunk is, the result has the single call's bits.
#include <map>
#include <optional>

#include "axfold/fold_accumulator.hpp"
#include "support.hpp"
#include "support/check.hpp"
#include "support/device.hpp"
#include "support/expect.hpp"

namespace axfold::test {
namespace {

using std::int64_t;

struct Stream {
  std::vector<Request> requests;
  DType dtype;
  Layout layout;
  Dims axes;  // ascending
  bool has_where = false;
  std::optional<DType> weights = std::nullopt;
  Options options = {};
  Data data = {Values::rough, true};
};

// An array on the CPU, and on the device under test.
struct Twins {
  explicit Twins(Tensor given) : host(std::move(given)), copy(host.copy_to(device())) {}

  View on(Device place) { return place == Device::cpu() ? host.view() : View(copy); }

  Tensor host;
  Array copy;
};

class Cutter {
 public:
  Cutter(const Stream& stream, Random& random)
      : stream_(stream),
        random_(random),
        axis_(static_cast<int>(stream.axes[0])),
        values_(filled(stream.dtype, stream.layout, stream.data)) {
    stream_.options.axes = stream.axes;
    const Layout other =
        on_cpu() ? random_layout(stream.layout.shape, true, random) : stream.layout;
    const Values weights =
        stream.data.values == Values::any_scale ? Values::weights_of_any_scale : Values::weights;
    if (stream.weights) weights_.emplace(filled(*stream.weights, other, {weights}));
    if (!stream.has_where) return;
    Tensor mask = Tensor::input(DType::boolean, other);
    fill_mask(mask, length(), random);
    where_.emplace(std::move(mask));
  }

  // Accumulators take runs of chunks, and are merged in any order.
  void check(int chunks) {
    const std::vector<int64_t> cuts = random_cuts(stream_.layout.shape[axis_], chunks, random_);
    SCOPED_TRACE("cut at " + testing::PrintToString(cuts));
    std::vector<Accumulator> parts;
    for (std::size_t i = 0; i + 1 < cuts.size(); ++i) {
      if (i == 0 || random_.one_in(3))
        parts.emplace_back(stream_.requests, stream_.options, cuts[i]);
      update(parts.back(), cuts[i + 1], random_.one_in(4) ? Device::cpu() : device());
      if (parts.size() == 1 && cuts[i + 1] > 0) expect_single_call(parts[0]);
      if (random_.one_in(6)) parts.back() = Accumulator::from_bytes(parts.back().to_bytes());
    }
    while (parts.size() > 1) {
      const auto later = parts.begin() + 1 + random_.below(std::ssize(parts) - 1);
      later[-1].merge(*later);
      parts.erase(later);
    }
    update(parts[0], cuts.back(), device());
    expect_single_call(parts[0]);
    EXPECT_EQ(parts[0].results()[0].device(), device());

    Accumulator whole(stream_.requests, stream_.options);
    update(whole, cuts.back(), Device::cpu());
    EXPECT_TRUE(whole.to_bytes() == parts[0].to_bytes());
  }

 private:
  [[nodiscard]] int64_t length() const {
    int64_t product = 1;
    for (const int64_t axis : stream_.axes) product *= stream_.layout.shape[static_cast<int>(axis)];
    return product;
  }

  Tensor filled(DType dtype, const Layout& layout, Data data) {
    Tensor tensor = Tensor::input(dtype, layout);
    fill(tensor, data, length(), random_);
    return tensor;
  }

  std::optional<View> rows(std::optional<Twins>& twins, int64_t first, int64_t end,
                           Device place) const {
    return twins ? std::optional(rows_of(twins->on(place), axis_, first, end)) : std::nullopt;
  }

  void update(Accumulator& accumulator, int64_t end, Device place) {
    const int64_t first = accumulator.stop();
    accumulator.update(
        rows_of(values_.on(place), axis_, first, end),
        {.where = rows(where_, first, end, place), .weights = rows(weights_, first, end, place)});
  }

  void expect_single_call(const Accumulator& accumulator) {
    Options options = stream_.options;
    options.where = rows(where_, 0, accumulator.stop(), Device::cpu());
    options.weights = rows(weights_, 0, accumulator.stop(), Device::cpu());
    const View seen = rows_of(values_.host.view(), axis_, 0, accumulator.stop());
    EXPECT_TRUE(contents_of(accumulator.results()) ==
                contents_of(stats(seen, stream_.requests, options)))
        << "after " << accumulator.stop() << " rows";
  }

  Stream stream_;
  Random& random_;
  int axis_;
  Twins values_;
  std::optional<Twins> where_;
  std::optional<Twins> weights_;
};

std::string in_words(const Stream& stream) {
  std::ostringstream out;
  for (const Request& request : stream.requests) out << name_of(request.stat) << ' ';
  out << "of " << stream.dtype << ' ' << stream.layout << " over " << stream.axes
      << (stream.has_where ? ", where" : "") << (stream.weights ? ", weights" : "")
      << (stream.options.skipna ? ", skipna" : "") << ", " << stream.data;
  return out.str();
}

// A shape and axes with up to about `elements`.
Geometry random_geometry(int64_t elements, Random& random) {
  const int rank = random.between(1, 4);
  const int longest = random.between(0, rank - 1);
  Dims shape;
  Dims axes;
  for (int axis = 0; axis < rank; ++axis) {
    shape.push_back(axis == longest ? 1 : random.pick({1, 2, 3, 4, 7, 8, 12, 16, 20, 33, 49}));
    elements /= shape[axis];
    if (random.one_in(2) || (axes.empty() && axis == rank - 1)) axes.push_back(axis);
  }
  shape[longest] = 1 + random.below(1 + (elements >> random.between(0, 6)));
  return {random.one_in(2) ? Layout{shape} : random_layout(shape, true, random), axes};
}

Stream random_stream(Random& random) {
  const Geometry geometry = random_geometry(Budget{120000, 2000000, 20000}.here(), random);
  Stream stream{{},
                random.one_in(3) ? DType::float32 : random.pick(kAllDTypes),
                geometry.layout,
                geometry.axes.list()};
  stream.has_where = random.one_in(4);
  if (random.one_in(6))
    stream.weights = random.pick({DType::float32, DType::float64, DType::uint8});
  stream.options.skipna = random.one_in(4);
  stream.options.keepdims = random.one_in(4);
  stream.data = {random.pick({Values::rough, Values::near_one, Values::ties, Values::zeros,
                              Values::any_scale, Values::tiny}),
                 random.one_in(2)};
  for (const int count = random.pick({1, 1, 1, 2, 4}); std::ssize(stream.requests) < count;) {
    const Stat stat = random.pick(kAllStats);
    if (!is_defined(stat, stream.dtype) || (stream.weights && !takes_weights(stat))) continue;
    Request& request = stream.requests.emplace_back(stat);
    if (takes_initial(stat) && !stream.weights && (stream.has_where || random.one_in(3)))
      request.initial = 1;
    if (random.one_in(6) && may_give(stat, stream.dtype, DType::float64))
      request.dtype = DType::float64;
    if (stat == Stat::var && random.one_in(2)) stream.options.correction = 1;
    if (stat == Stat::vector_norm) stream.options.ord = random.pick({1.0, 2.0, kMaxNorm});
  }
  return stream;
}

TEST(Cuts, OfRandomCalls) {
  Random random(base_seed());
  for (int64_t left = Budget{500, 8, 1}.here(); left > 0 && !HasFailure(); --left) {
    const Stream stream = random_stream(random);
    SCOPED_TRACE(in_words(stream));
    Cutter(stream, random).check(random.between(1, on_cpu() ? 8 : 3));
  }
}

// Between them they have each kind of state, and reach the rows, columns and slab kernels, with
// sliced and windowed inputs. Chunks are few, since each length may be another kernel.
TEST(Cuts, OfEachPattern) {
  using enum Stat;
  const int64_t scale = Budget{4, 256, 1}.here();
  const std::vector<Stream> streams{
      {{sum}, DType::float32, {{20011 * scale}}, {0}},
      {{var, argmax}, DType::float16, {{1500 * scale, 70}}, {0}, true},
      {{mean}, DType::complex64, {{90 * scale, 3, 49}}, {0, 2}, false, DType::float32},
      {{sum}, DType::float32, {{70 * scale, 3, 36}}, {0, 2}},
      {.requests = {Stat::std, prod},
       .dtype = DType::float32,
       .layout = {{3000 * scale, 5}},
       .axes = {0},
       .data = {Values::any_scale}},
      {{min}, DType::int16, {{5, 700 * scale, 6}, {1, 30, 5}}, {1}},
  };
  Random random(base_seed());
  for (const Stream& stream : streams) {
    SCOPED_TRACE(in_words(stream));
    Cutter cutter(stream, random);
    for (int64_t left = Budget{10, 3, 1}.here(); left > 0; --left) cutter.check(3);
  }
}

TEST(Cuts, OfATracedJoinAndAnExpression) {
  Random random(base_seed());
  for (int64_t left = Budget{60, 3, 1}.here(); left > 0 && !HasFailure(); --left) {
    const Geometry geometry =
        on_emulator() ? Geometry{{{400, 5, 3}}, {0, 2}} : random_geometry(100000, random);
    SCOPED_TRACE(testing::PrintToString(geometry.layout) +
                 testing::PrintToString(geometry.axes.list()));
    Tensor host = Tensor::input(DType::float32, geometry.layout);
    fill(host, {}, 1, random);
    const Array values = host.copy_to(device());
    const auto axis = static_cast<int>(geometry.axes.list()[0]);
    const auto operands = [&](const View& view, int64_t first, int64_t end) {
      const Expr x = lazy(rows_of(view, axis, first, end));
      return Exprs{x, index(x, axis) + first};
    };
    const int64_t rows = values.shape()[axis];
    const Exprs whole = operands(host.view(), 0, rows);
    const Join join(whole, weigh_and_mix);
    const ReduceOptions options{.axes = geometry.axes, .initial = {2.0F, 5}};

    const std::vector<int64_t> cuts = random_cuts(rows, 3, random);
    Accumulator joined(join, options);
    Accumulator later(join, options, cuts[1]);
    Accumulator squares(Stat::sum, {.axes = geometry.axes});
    for (std::size_t i = 0; i + 1 < cuts.size(); ++i) {
      const Exprs chunk = operands(values, cuts[i], cuts[i + 1]);
      (i == 0 ? joined : later).update(chunk);
      if (!on_emulator()) squares.update(chunk[0] * chunk[0]);
    }
    joined.merge(later);
    EXPECT_TRUE(contents_of(joined.results()) == contents_of(reduce(whole, join, options)));
    if (on_emulator()) continue;
    EXPECT_TRUE(contents_of(squares.result()) ==
                contents_of(sum(whole[0] * whole[0], {.axes = geometry.axes})));
  }
}

TEST(Cuts, FromALaterStartLeaveOutWhatCameBefore) {
  Random random(base_seed());
  Tensor host = rough_floats({300, 6, 2});
  const Array values = host.copy_to(device());
  const std::vector<Request> requests{Stat::var, Stat::argmax};
  for (int64_t left = Budget{200, 20, 10}.here(); left > 0; --left) {
    // Chunks this short need no kernel for blocks.
    const int64_t start = random.below(299);
    const int64_t stop = std::min<int64_t>(300, start + 1 + random.below(on_emulator() ? 15 : 300));
    Accumulator accumulator(requests, {.axes = {0, 2}}, start);
    accumulator.update(rows_of(values, 0, start, stop));
    std::array<bool, 300> is_seen{};
    std::fill(is_seen.begin() + start, is_seen.begin() + stop, true);
    const Options masked{.axes = {0, 2}, .where = View(is_seen.data(), {300, 1, 1})};
    EXPECT_TRUE(contents_of(accumulator.results()) ==
                contents_of(stats(host.view(), requests, masked)))
        << start << " to " << stop;
  }
}

TEST(Cuts, CountAndPointPast32Bits) {
  const Array values = to_device(std::vector<float>{1, 3, 2});
  Accumulator piece({Stat::argmax, Stat::count, Stat::mean}, {.skipna = true},
                    (int64_t{5} << 31) - 1);
  piece.update(values);
  EXPECT_EQ(piece.results()[0].item<int64_t>(), int64_t{5} << 31);
  EXPECT_EQ(piece.results()[1].item<int64_t>(), 3);
  EXPECT_EQ(piece.results()[2].item<float>(), 2);
}

// Only chunks of megabytes are cut into pieces for the threads.
TEST(HostCuts, OfLargeChunks) {
  Random random(base_seed());
  Tensor tensor = rough_floats({3 << 20});
  const auto digest = with_initial(Digest{}, 9U);
  const std::vector<Request> requests{Stat::var, Stat::argmax};
  const std::vector<Geometry> geometries{{{{3 << 20}, {1}}, {0}},
                                         {{{30011, 10, 10}, {100, 1, 10}}, {0}},
                                         {{{20011, 3, 49}, {147, 49, 1}}, {0, 2}}};
  for (const auto& [layout, axes] : geometries) {
    SCOPED_TRACE(testing::PrintToString(layout));
    const View whole = restrided(tensor.view(), layout.shape, layout.strides);
    const int64_t rows = layout.shape[0];
    const int64_t cut = rows / 2 + random.below(rows / 16);
    const Join join(Exprs{whole}, [](const Exprs& a, const Exprs& b) { return a[0] - b[0]; });
    Accumulator statistics(requests, {.axes = axes});
    Accumulator joined(join, {.axes = axes});
    auto digests = fold_accumulator<float>(digest, {.axes = axes});
    for (const View& chunk : {rows_of(whole, 0, 0, cut), rows_of(whole, 0, cut, rows)}) {
      statistics.update(chunk);
      joined.update(chunk);
      digests.update(TypedView<const float>(chunk));
    }
    EXPECT_TRUE(contents_of(statistics.results()) ==
                contents_of(stats(whole, requests, {.axes = axes})));
    EXPECT_TRUE(contents_of(joined.results()) ==
                contents_of(reduce({whole}, join, {.axes = axes})));
    EXPECT_EQ(digests.results(), fold(TypedView<const float>(whole), digest, {.axes = axes}));
  }
}

TEST(HostCuts, OfAFold) {
  Random random(base_seed());
  const auto digest = with_initial(Digest{}, 9U);
  const auto add = vectorized([](auto a, auto b) { return a + b; });
  for (int left = 150; left > 0 && !HasFailure(); --left) {
    const Geometry geometry = random_geometry(300000, random);
    SCOPED_TRACE(testing::PrintToString(geometry.layout) +
                 testing::PrintToString(geometry.axes.list()));
    Tensor tensor = Tensor::input(DType::float32, geometry.layout);
    fill(tensor, {}, 1, random);
    const auto axis = static_cast<int>(geometry.axes.list()[0]);
    const auto rows = [&](int64_t first, int64_t end) {
      return TypedView<const float>(rows_of(tensor.view(), axis, first, end));
    };
    const FoldOptions options{.axes = geometry.axes};
    const std::vector<int64_t> cuts = random_cuts(tensor.view().shape()[axis], 5, random);
    auto digests = fold_accumulator<float>(digest, options);
    auto later = fold_accumulator<float>(digest, options, cuts[2]);
    auto sums = fold_accumulator<float>(add, options);
    for (std::size_t i = 0; i + 1 < cuts.size(); ++i) {
      (i < 2 ? digests : later).update(rows(cuts[i], cuts[i + 1]));
      sums.update(rows(cuts[i], cuts[i + 1]));
    }
    EXPECT_EQ(digests.results(), fold(rows(0, cuts[2]), digest, options));
    digests.merge(later);
    EXPECT_EQ(digests.results(), fold(rows(0, cuts.back()), digest, options));
    EXPECT_TRUE(holds(sum(tensor.view(), {.axes = geometry.axes}), sums.results()));
  }
}

}  // namespace
}  // namespace axfold::test
