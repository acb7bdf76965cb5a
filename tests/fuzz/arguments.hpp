// A call's arguments, from a fuzzer's bytes. Most are sound, and any may be absurd.
#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <list>
#include <numeric>
#include <vector>

#include "support/check.hpp"

namespace axfold::test {

class Arguments {
 public:
  // Throws if a view is refused.
  Arguments(const std::uint8_t* data, std::size_t size)
      : bytes_(data, size), random_(bytes_.ConsumeIntegral<std::uint8_t>()) {
    Dims shape;
    for (auto rank = one_in(16) ? below(kMaxRank + 1) : (1 + below(5)) % 5; rank > 0; --rank) {
      shape.push_back(rank > 4 && !one_in(8) ? 1 : length());
    }
    input = array(dtype(), shape);
    for (auto left = one_in(8) ? 2 + below(3) : 1; left > 0; --left) add_request();
    choose_options(shape);
  }

  // Each choice is the plainest once the bytes run out.
  std::int64_t below(std::int64_t end) {
    return bytes_.ConsumeIntegralInRange<std::int64_t>(0, end - 1);
  }
  bool one_in(std::int64_t chances) { return below(chances) == chances - 1; }

  // In any layout. Its memory ends with its last byte, or if it is too large there is none.
  View array(DType type, const Dims& shape) {
    const Dims strides = strides_for(shape, size_of(type));
    const View model = View::from_bytes(this, type, shape, strides);
    double elements = 1;
    std::int64_t origin = 0;
    auto bytes = static_cast<std::int64_t>(size_of(type));
    for (int axis = 0; axis < shape.size(); ++axis) {
      elements *= std::max(static_cast<double>(shape[axis]), 1.0);
      const std::int64_t reach = model.size() == 0 ? 0 : strides[axis] * (shape[axis] - 1);
      origin -= std::min<std::int64_t>(reach, 0);
      bytes += std::abs(reach);
    }
    can_run &= elements <= kMaxElements && bytes <= kMaxBytes;
    if (!can_run) return model;

    Tensor values = Tensor::input(type, {{static_cast<std::size_t>(bytes) / size_of(type) + 1}});
    fill(values, {static_cast<Values>(below(6)), one_in(2)}, 1 + model.size() / 4, random_);
    const std::int64_t misalignment = one_in(4) ? below(64) : 0;
    std::byte* const start = memory(static_cast<std::size_t>(misalignment + bytes)) + misalignment;
    std::copy_n(values.bytes().begin(), bytes, start);
    return View::from_bytes(start + origin, type, shape, strides);
  }

  std::byte* memory(std::size_t bytes) { return blocks_.emplace_back(bytes).data(); }

  View input{&kMaxBytes, {}};
  std::vector<Request> requests;
  Options options;
  bool can_run = true;  // whether every array is small, and has memory

 private:
  static constexpr double kMaxElements = 1 << 14;
  static constexpr std::int64_t kMaxBytes = 1 << 18;

  template <class Choices>
  auto pick(const Choices& choices) {
    return choices[static_cast<std::size_t>(below(std::ssize(choices)))];
  }

  DType dtype() { return one_in(4) ? DType::float32 : pick(kAllDTypes); }

  // Next to a power of two, of either sign.
  std::int64_t extreme(int bits = 64) {
    const std::uint64_t power = std::uint64_t{1} << below(bits);
    const std::uint64_t near = power + static_cast<std::uint64_t>(below(3)) - 1;
    return static_cast<std::int64_t>(bits == 64 && one_in(8) ? -near : near);
  }

  std::int64_t length() {
    if (one_in(16)) return extreme();
    if (one_in(4)) return extreme(14);
    return one_in(4) ? below(256) : 1 + below(8);
  }

  // Unsigned, since they may wrap.
  Dims strides_for(const Dims& shape, std::uint64_t span) {
    std::vector<int> inner_first(static_cast<std::size_t>(shape.size()));
    std::iota(inner_first.rbegin(), inner_first.rend(), 0);
    if (one_in(3)) Random(static_cast<std::uint64_t>(below(256))).shuffle(inner_first);
    const bool is_dense = !one_in(2);
    Dims strides = shape;
    for (const int axis : inner_first) {
      std::uint64_t stride = span;
      if (!is_dense && one_in(2)) stride *= static_cast<std::uint64_t>(below(6) - 2);
      if (!is_dense && one_in(8)) stride += static_cast<std::uint64_t>(below(64) - 32);
      if (!is_dense && one_in(16)) stride = static_cast<std::uint64_t>(extreme());
      strides[axis] = static_cast<std::int64_t>(stride);
      span = std::max(span, std::min(stride, -stride) * static_cast<std::uint64_t>(shape[axis]));
    }
    return strides;
  }

  Dims broadcasting_to(const Dims& shape) {
    Dims own;
    for (auto axis = one_in(4) ? below(shape.size() + 1) : 0; axis < shape.size(); ++axis) {
      own.push_back(one_in(32) ? length() : (one_in(4) ? 1 : shape[static_cast<int>(axis)]));
    }
    return own;
  }

  void add_request() {
    Request& request = requests.emplace_back(pick(kAllStats));
    if (one_in(8)) request.dtype = dtype();
  }

  // An option that the first statistic does not take is rare.
  void choose_options(const Dims& shape) {
    const Stat stat = requests[0].stat;
    const auto wants = [&](bool is_taken) { return one_in(is_taken ? 3 : 64); };
    const auto real = [&] {
      return one_in(8) ? bytes_.ConsumeFloatingPoint<double>()
                       : pick(std::array<double, 5>{1, kMaxNorm, 2.5, -1, kNaN});
    };
    if (!shape.empty() && one_in(4)) {
      choose_segments(shape);
    } else if (!one_in(4)) {
      Dims axes;
      for (int axis = shape.size() - 1; axis >= 0; --axis) {
        if (!one_in(2)) axes.push_back(one_in(32) ? extreme() : axis - below(2) * shape.size());
      }
      options.axes = axes;
    }
    options.keepdims = wants(!options.offsets);
    options.skipna = one_in(4);
    options.threads = one_in(32) ? static_cast<int>(extreme()) : static_cast<int>(below(4));
    if (wants(stat == Stat::var || stat == Stat::std)) options.correction = real();
    if (wants(stat == Stat::vector_norm)) options.ord = real();
    if (wants(takes_initial(stat))) options.initial = array(dtype(), {});
    if (wants(takes_weights(stat))) options.weights = array(dtype(), broadcasting_to(shape));
    if (one_in(4)) {
      options.where = array(one_in(32) ? dtype() : DType::boolean, broadcasting_to(shape));
    }
  }

  void choose_segments(const Dims& shape) {
    const auto axis = static_cast<int>(below(shape.size()));
    const DType type = one_in(32) ? dtype() : pick(std::array{DType::int64, DType::int32});
    const View offsets = array(type, {length()});
    options.axes = {axis};
    options.offsets = offsets;
    if (!can_run) return;
    std::vector<std::int64_t> cuts(static_cast<std::size_t>(offsets.size()));
    for (std::int64_t& cut : cuts) cut = random_.below(shape[axis] + 1);
    if (cuts.size() > 1 && !one_in(2)) std::tie(cuts[0], cuts[1]) = std::pair(0, shape[axis]);
    std::ranges::sort(cuts);
    if (!cuts.empty() && one_in(16))
      cuts[static_cast<std::size_t>(below(offsets.size()))] = extreme();
    for (std::int64_t i = 0; i < offsets.size(); ++i) {
      store(type, {static_cast<long double>(cuts[static_cast<std::size_t>(i)])},
            static_cast<std::byte*>(offsets.mutable_data()) + i * offsets.byte_strides()[0]);
    }
  }

  FuzzedDataProvider bytes_;
  Random random_;  // for the elements, which no plan depends on
  std::list<std::vector<std::byte>> blocks_;
};

}  // namespace axfold::test
