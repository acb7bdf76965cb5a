#include "support/check.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <iomanip>
#include <numeric>
#include <span>
#include <sstream>

#include "axfold/axfold.hpp"
#include "support/device.hpp"
#include "support/reference.hpp"

namespace axfold::test {
namespace {

std::string in_words(const Case& call) {
  std::ostringstream out;
  for (const auto& [stat, dtype, initial] : call.requests) {
    out << name_of(stat) << (dtype ? ":" : "") << (dtype ? name_of(*dtype) : "") << ' ';
  }
  out << "of " << call.dtype << " on " << describe(device()) << ", seed " << call.seed << " + "
      << base_seed() << "\n  " << call.geometry.layout;
  if (!call.geometry.axes.is_all()) out << ", axes " << call.geometry.axes.list();
  if (call.keepdims) out << ", keepdims";
  if (call.skipna) out << ", skipna";
  if (call.correction != 0) out << ", correction " << call.correction;
  if (call.ord != 2) out << ", ord " << call.ord;
  if (call.offsets) out << ", " << call.offsets->values.size() - 1 << " segments";
  if (call.prefixes)
    out << ", prefixes " << call.prefixes->reverse << call.prefixes->include_initial;
  if (call.windows)
    out << ", windows of " << call.windows->width << ", " << call.windows->min_count;
  if (call.labels) out << ", " << call.labels->groups << " groups of " << call.labels->dtype;
  if (call.scattered_out) out << ", scattered out";
  if (call.where) out << "\n  where: " << *call.where;
  if (call.weights) out << "\n  weights: " << call.weights->dtype << ' ' << call.weights->layout;
  if (call.initial) {
    out << "\n  initial: " << call.initial->dtype << ' ' << call.initial->value.re
        << (call.initial->on_device ? " on the device" : "");
  }
  return out.str();
}

std::string element_in_words(DType dtype, const std::byte* element) {
  std::ostringstream out;
  const Number number = load(dtype, element);
  out << std::setprecision(20) << number.re;
  if (is_complex(dtype)) out << " + " << number.im << 'i';
  out << " (0x" << std::hex << std::setfill('0');
  for (std::size_t i = size_of(dtype); i-- > 0;) out << std::setw(2) << int(element[i]);
  return out.str() + ')';
}

// Without the options that none of them takes.
Options for_requests(Options options, std::span<const Request> requests) {
  const auto asks_for = [&](Stat stat) {
    return std::ranges::find(requests, stat, &Request::stat) != requests.end();
  };
  if (!asks_for(Stat::var) && !asks_for(Stat::std)) options.correction = 0;
  if (!asks_for(Stat::vector_norm)) options.ord = 2;
  return options;
}

// One filling of a case's operands, on the host for the reference and on the device for axfold.
class Trial {
 public:
  Trial(const Case& call, Data data, Random& random)
      : call_(call),
        host_{.axes = call.geometry.axes,
              .keepdims = call.keepdims,
              .skipna = call.skipna,
              .correction = call.correction,
              .ord = call.ord},
        options_(host_),
        input_(Tensor::input(call.dtype, call.geometry.layout)) {
    Dims shape = reference::result_shape(call.geometry.layout.shape, host_);
    std::int64_t length = input_.view().size();
    for (const std::int64_t kept : shape) length /= std::max<std::int64_t>(kept, 1);
    if (call.offsets) {
      shape = call.geometry.layout.shape;
      shape[shape.size() - axis_from_end()] = std::ssize(call.offsets->values) - 1;
      length /= std::max<std::int64_t>(std::ssize(call.offsets->values) - 1, 1);
      options_.offsets = copies_.emplace_back(call.offsets->on_device());
    }
    if (call.prefixes || call.windows) {
      shape = call.geometry.layout.shape;
      std::int64_t& results = shape[shape.size() - axis_from_end()];
      results = call.windows ? std::max<std::int64_t>(results - call.windows->width + 1, 0)
                             : results + (call.prefixes->include_initial ? 1 : 0);
      options_.prefixes = call.prefixes;
      options_.windows = call.windows;
    }
    if (call.labels) {
      shape = call.geometry.layout.shape;
      shape[shape.size() - axis_from_end()] = call.labels->groups;
      length /= std::max<std::int64_t>(call.labels->groups, 1);
      Tensor labels = Tensor::input(call.labels->dtype, call.labels->layout);
      for (std::size_t i = 0; std::byte* const element : labels.elements())
        store(call.labels->dtype, {static_cast<long double>(call.labels->values[i++]), 0}, element);
      options_.groups = {copies_.emplace_back(labels.copy_to(device())), call.labels->groups};
    }
    fill(input_, data, length, random);
    add_options(data, length, random);
    for (const Request& request : call.requests) {
      outs_.push_back(call.scattered_out ? random_layout(shape, false, random) : Layout{shape});
      expected_.push_back(
          Tensor::output(reference::result_dtype(request, call.dtype, host_), outs_.back()));
      if (call.offsets) {
        const std::vector<std::int64_t>& cuts = call.offsets->values;
        for (std::size_t s = 0; s + 1 < cuts.size(); ++s)
          reduce_slice(request, cuts[s], cuts[s + 1], static_cast<std::int64_t>(s));
      } else if (call.labels) {
        reduce_groups(request, *call.labels);
      } else if (call.prefixes || call.windows) {
        reduce_overlapping_slices(request, random);
      } else {
        reference::reduce(request, input_.view(), host_, expected_.back().view());
      }
    }
    copies_.push_back(input_.copy_to(device()));
  }

  // Runs `count` of the requests in one call. Returns what went wrong, if anything.
  std::string run(std::size_t first, std::size_t count, int threads, Hash* results = nullptr) {
    const auto requests = std::span(call_.requests).subspan(first, count);
    Options options = for_requests(options_, requests);
    options.threads = threads;

    std::vector<Tensor> actual;
    std::vector<Array> outs;
    for (std::size_t i = first; i < first + count; ++i) {
      actual.push_back(Tensor::output(expected_[i].view().dtype(), outs_[i]));
      outs.push_back(actual.back().copy_to(device()));
    }
    if (count == 1) options.out = outs[0];
    const Plan plan({requests.begin(), requests.end()}, copies_.back(), options);
    explanation_ = plan.explain();
    plan.run(copies_.back(), std::vector<View>(outs.begin(), outs.end()));
    for (std::size_t i = 0; i < count; ++i) {
      if (results != nullptr) results->add(outs[i]);
      actual[i].copy_from(outs[i]);
      const std::string fault = difference(actual[i], expected_[first + i]);
      if (!fault.empty()) return std::string(name_of(requests[i].stat)) + ": " + fault;
    }
    return {};
  }

  [[nodiscard]] const std::string& explanation() const { return explanation_; }

 private:
  [[nodiscard]] int axis_from_end() const {
    const auto axis = static_cast<int>(call_.geometry.axes.list()[0]);
    return axis < 0 ? -axis : call_.geometry.layout.shape.size() - axis;
  }

  // Into the last of the expected tensors. Returns the result's place.
  View reduce_slice(const Request& request, std::int64_t first, std::int64_t end,
                    std::int64_t index, std::optional<View> out = std::nullopt) {
    const auto slice = [&](const View& view, std::int64_t from, std::int64_t to) {
      const bool is_flipped = call_.prefixes && call_.prefixes->reverse;
      return sliced(is_flipped ? flipped(view, axis_from_end()) : view, axis_from_end(), from, to);
    };
    Options options = host_;
    options.keepdims = true;
    if (host_.where) options.where = slice(*host_.where->view(), first, end);
    if (host_.weights) options.weights = slice(*host_.weights->view(), first, end);
    if (!out) out = slice(expected_.back().view(), index, index + 1);
    reference::reduce(request, slice(input_.view(), first, end), options, *out);
    return *out;
  }

  void reduce_groups(const Request& request, const Labels& labels) {
    std::vector<std::vector<std::size_t>> members(static_cast<std::size_t>(labels.groups));
    for (std::size_t i = 0; i < labels.values.size(); ++i) {
      if (const auto label = static_cast<std::size_t>(labels.values[i]); label < members.size())
        members[label].push_back(i);
    }
    for (std::int64_t group = 0; group < labels.groups; ++group) {
      reference::reduce(request, input_.view(), host_,
                        sliced(expected_.back().view(), axis_from_end(), group, group + 1),
                        &members[static_cast<std::size_t>(group)]);
    }
  }

  void reduce_overlapping_slices(const Request& request, Random& random) {
    constexpr std::int64_t kSample = 16;
    const View out = expected_.back().view();
    const std::int64_t count = out.shape()[out.rank() - axis_from_end()];
    if (count > kSample) {
      Options options = for_requests(host_, {&request, 1});
      options.prefixes = call_.prefixes;
      options.windows = call_.windows;
      options.threads = 1;
      Plan({request}, input_.view(), options).run(input_.view(), out);
    }
    for (std::int64_t left = std::min(count, kSample); left > 0; --left) {
      const std::int64_t i = count > kSample && left > 1 ? random.below(count) : count - left;
      if (call_.prefixes) {
        reduce_slice(request, 0, call_.prefixes->include_initial ? i : i + 1, i);
        continue;
      }
      const View results = reduce_slice(request, i, i + call_.windows->width, i);
      if (call_.windows->min_count == 0 || (Stat::any <= request.stat && request.stat < Stat::mean))
        continue;
      Tensor counts = Tensor::output(DType::int64, {results.shape()});
      reduce_slice(Stat::count, i, i + call_.windows->width, i, counts.view());
      const bool has_two_parts =
          is_complex(reference::result_dtype(request.stat, call_.dtype, host_));
      const Number missing{is_integer(out.dtype()) ? -1 : NAN, has_two_parts ? NAN : 0};
      const std::vector<std::int64_t> places = offsets_of(results.shape(), results.byte_strides());
      const std::vector<std::byte*> kept = counts.elements();
      for (std::size_t k = 0; k < kept.size(); ++k) {
        if (load(DType::int64, kept[k]).re < call_.windows->min_count)
          store(out.dtype(), missing, static_cast<std::byte*>(results.mutable_data()) + places[k]);
      }
    }
  }

  void add_options(Data data, std::int64_t length, Random& random) {
    const auto upload = [&](const Tensor& tensor) -> View {
      return copies_.emplace_back(tensor.copy_to(device()));
    };
    if (call_.where) {
      where_ = Tensor::input(DType::boolean, *call_.where);
      fill_mask(*where_, length, random);
      host_.where = where_->view();
      options_.where = upload(*where_);
    }
    if (call_.weights) {
      weights_ = Tensor::input(call_.weights->dtype, call_.weights->layout);
      const bool any_scale = data.values == Values::any_scale;
      fill(*weights_,
           {any_scale ? Values::weights_of_any_scale : Values::weights, data.with_specials},
           2 * length, random);
      host_.weights = weights_->view();
      options_.weights = upload(*weights_);
    }
    if (call_.initial) {
      initial_ = Tensor::input(call_.initial->dtype, {.shape = {}, .misalignment = 1});
      store(call_.initial->dtype, call_.initial->value, initial_->elements()[0]);
      host_.initial = initial_->view();
      options_.initial = call_.initial->on_device ? upload(*initial_) : initial_->view();
    }
  }

  const Case& call_;
  Options host_;
  Options options_;
  Tensor input_;
  std::optional<Tensor> where_;
  std::optional<Tensor> weights_;
  std::optional<Tensor> initial_;
  std::vector<Array> copies_;  // the input's is the last
  std::vector<Layout> outs_;
  std::vector<Tensor> expected_;
  std::string explanation_;
};

}  // namespace

bool may_give(Stat stat, DType input, DType result) {
  const DType natural = reference::result_dtype(stat, input, {});
  if (result == natural) return true;
  switch (stat) {
    case Stat::any:
    case Stat::all: return false;
    case Stat::argmin:
    case Stat::argmax: return is_signed(result) && size_of(result) > 1;
    case Stat::count:
    case Stat::count_nonzero: return is_integer(result) && size_of(result) > 1;
    default: break;
  }
  if (result == DType::boolean || is_float8(result)) return false;
  return is_complex(natural) ? is_complex(result) : is_integer(natural) || !is_integer(result);
}

std::string check(const Case& call, Hash* results) {
  Random random((results == nullptr ? Random(base_seed()).bits() : 0) + call.seed);
  std::string explanation;
  try {
    const std::size_t together = call.requests.size();
    for (const Data data : call.data) {
      Trial trial(call, data, random);
      for (const int threads : call.threads) {
        std::string fault = trial.run(0, together, threads, results);
        explanation = trial.explanation();
        for (std::size_t i = 0; call.also_alone && fault.empty() && i < together; ++i) {
          fault = trial.run(i, 1, threads);
        }
        if (fault.empty()) continue;
        ADD_FAILURE() << fault << "\nin " << in_words(call) << "\n  data " << data << ", threads "
                      << threads << '\n'
                      << trial.explanation();
        return explanation;
      }
    }
  } catch (const Error& error) {
    ADD_FAILURE() << error.what() << "\nin " << in_words(call);
  }
  return explanation;
}

std::string difference(Tensor& actual, Tensor& expected) {
  const auto text_of = [](const Tensor& tensor) {  // which, unlike bytes, memcmp compares
    return std::string_view(reinterpret_cast<const char*>(tensor.bytes().data()),
                            tensor.bytes().size());
  };
  if (text_of(actual) == text_of(expected)) return {};
  const DType dtype = expected.view().dtype();
  const std::vector<std::byte*> got = actual.elements();
  const std::vector<std::byte*> wanted = expected.elements();
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (std::memcmp(got[i], wanted[i], size_of(dtype)) == 0) continue;
    return "element " + std::to_string(i) + " of " + std::to_string(wanted.size()) + " is " +
           element_in_words(dtype, got[i]) + "; expected " + element_in_words(dtype, wanted[i]);
  }
  return "a byte outside the output's elements was written";
}

Array Offsets::on_device() const {
  Tensor tensor = Tensor::input(dtype, {{values.size()}, {stride}});
  const std::vector<std::byte*> elements = tensor.elements();
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto narrow = static_cast<std::int32_t>(values[i]);
    std::memcpy(elements[i], dtype == DType::int32 ? static_cast<const void*>(&narrow) : &values[i],
                size_of(dtype));
  }
  return tensor.copy_to(device());
}

Offsets random_offsets(std::int64_t length, bool may_be_empty, Random& random) {
  const int max_bits = random.pick({1, 3, 5, 8, 11, 20});
  const bool mixed = random.one_in(2);
  const std::int64_t end = length - (random.one_in(4) ? random.below(length / 8 + 1) : 0);
  Offsets offsets{{random.one_in(4) ? random.below(end / 8 + 1) : 0},
                  random.pick({DType::int32, DType::int64}),
                  random.pick({1, 1, 1, 2, -1})};
  while (offsets.values.back() < end || (may_be_empty && random.one_in(2))) {
    const std::int64_t power = std::int64_t{1} << (mixed ? random.between(0, max_bits) : max_bits);
    const std::int64_t size =
        random.one_in(3) ? power + random.between(-1, 1) : random.below(power + 1);
    if (size > 0 || may_be_empty)
      offsets.values.push_back(std::min(offsets.values.back() + size, end));
  }
  return offsets;
}

Layout random_layout(const Dims& shape, bool may_repeat, Random& random) {
  std::vector<int> inner_first(static_cast<std::size_t>(shape.size()));
  std::iota(inner_first.rbegin(), inner_first.rend(), 0);
  if (random.one_in(2)) random.shuffle(inner_first);

  Layout layout{shape, shape};
  const int rarely = std::max(6, shape.size());  // gaps on many axes would multiply
  std::int64_t span = 1;
  for (const int axis : inner_first) {
    std::int64_t stride = span;
    if (random.one_in(rarely)) stride *= random.between(2, 3);
    if (random.one_in(rarely)) stride += random.between(1, 5);
    if (may_repeat && random.one_in(10)) stride = random.pick({0, 0, 1});
    span += stride * std::max<std::int64_t>(shape[axis] - 1, 0);
    layout.strides[axis] = random.one_in(5) ? -stride : stride;
  }
  if (random.one_in(2)) layout.misalignment = random.one_in(2) ? random.between(1, 63) : 8;
  if (random.one_in(8)) layout.element_padding = random.between(1, 7);
  if (random.one_in(8)) layout.outer_padding = random.between(1, 7);
  return layout;
}

}  // namespace axfold::test
