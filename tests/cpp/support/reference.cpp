#include "support/reference.hpp"

#include <algorithm>
#include <vector>

#include "support/formulas.hpp"
#include "support/numbers.hpp"
#include "support/tensor.hpp"

namespace axfold::test::reference {
namespace {

bool is_double(DType dtype) { return real_part_of(dtype) == DType::float64; }

// NumPy's promotion; where it knows no common type for two narrow floats, float32.
DType promoted(DType a, DType b) {
  if (is_integer(a) && is_integer(b)) return DType::float64;
  const auto needs_double = [](DType dtype) {
    return is_double(dtype) || (is_integer(dtype) && size_of(dtype) >= 4);
  };
  if (needs_double(a) || needs_double(b)) return is_complex(a) ? DType::complex128 : DType::float64;
  if (is_complex(a) || a == b) return a;
  if (is_integer(a) && size_of(a) == 1) return b;
  if (is_integer(b) && size_of(b) == 1) return a;
  return DType::float32;
}

DType value_dtype(DType input, const Options& options) {
  const DType values = options.weights ? promoted(input, options.weights->dtype()) : input;
  return is_float8(values) ? DType::float32 : values;
}

DType natural_dtype(Stat stat, DType values) {
  switch (stat) {
    case Stat::sum:
    case Stat::prod:
      if (!is_integer(values)) return values;
      return is_unsigned(values) ? DType::uint64 : DType::int64;
    case Stat::min:
    case Stat::max: return values;
    case Stat::any:
    case Stat::all: return DType::boolean;
    case Stat::argmin:
    case Stat::argmax:
    case Stat::count:
    case Stat::count_nonzero: return DType::int64;
    case Stat::mean: return is_integer(values) ? DType::float64 : values;
    default: return is_integer(values) ? DType::float64 : real_part_of(values);
  }
}

Accumulator accumulator_for(DType values, DType result) {
  if (is_integer(values)) return is_integer(result) ? Accumulator::integer : Accumulator::float64;
  const bool wide = is_double(values) || is_double(result);
  if (is_complex(values)) return wide ? Accumulator::complex128 : Accumulator::complex64;
  return wide ? Accumulator::float64 : Accumulator::float32;
}

bool is_reduced(int axis, int rank, const Axes& axes) {
  return axes.is_all() || std::ranges::any_of(axes.list(), [&](std::int64_t listed) {
           return listed == axis || listed == axis - rank;
         });
}

// An array broadcast to the input's shape and cut into sequences.
class Sequences {
 public:
  Sequences(const View& view, const Dims& shape, const Axes& axes, const Positions* chosen)
      : view_(view) {
    Dims kept = shape;
    Dims reduced = shape;
    Dims strides;
    for (int axis = 0; axis < shape.size(); ++axis) {
      (is_reduced(axis, shape.size(), axes) ? kept : reduced)[axis] = 1;
      const int own = axis - (shape.size() - view.rank());
      strides.push_back(own < 0 || view.shape()[own] == 1 ? 0 : view.byte_strides()[own]);
    }
    starts_ = offsets_of(kept, strides);
    if (chosen == nullptr) {
      steps_ = offsets_of(reduced, strides);
      return;
    }
    const auto axis = static_cast<int>((axes.list()[0] + shape.size()) % shape.size());
    for (const std::size_t position : *chosen)
      steps_.push_back(static_cast<std::int64_t>(position) * strides[axis]);
  }

  [[nodiscard]] std::size_t length() const { return steps_.size(); }

  template <class Visit>
  [[gnu::flatten]] void for_each(std::size_t sequence, const Visit& visit) const {
    const auto* start = static_cast<const std::byte*>(view_.data()) + starts_[sequence];
    for (std::size_t position = 0; position < steps_.size(); ++position) {
      visit(position, load(view_.dtype(), start + steps_[position]));
    }
  }

 private:
  View view_;
  std::vector<std::int64_t> starts_;
  std::vector<std::int64_t> steps_;
};

}  // namespace

DType result_dtype(const Request& request, DType input, const Options& options) {
  const DType natural = natural_dtype(request.stat, value_dtype(input, options));
  return request.dtype.value_or(options.dtype.value_or(natural));
}

Dims result_shape(const Dims& shape, const Options& options) {
  Dims result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!is_reduced(axis, shape.size(), options.axes)) {
      result.push_back(shape[axis]);
    } else if (options.keepdims) {
      result.push_back(1);
    }
  }
  return result;
}

void reduce(const Request& request, const View& input, const Options& options, const View& out,
            const Positions* chosen) {
  const Sequences values(input, input.shape(), options.axes, chosen);
  std::optional<Sequences> weights;
  std::optional<Sequences> where;
  if (options.weights)
    weights.emplace(*options.weights->view(), input.shape(), options.axes, chosen);
  if (options.where) where.emplace(*options.where->view(), input.shape(), options.axes, chosen);

  const DType result = result_dtype(request, input.dtype(), options);
  Formula formula{request.stat,        accumulator_for(value_dtype(input.dtype(), options), result),
                  weights.has_value(), options.correction,
                  options.ord,         is_integer(input.dtype())};
  if (options.initial) {
    const View initial = options.initial->view();
    formula.initial = load(initial.dtype(), static_cast<const std::byte*>(initial.data()));
  }

  const std::vector<std::int64_t> destinations = offsets_of(out.shape(), out.byte_strides());
  // Kept between calls, since fresh pages for it would cost as much as filling them.
  thread_local std::vector<Element> kept_elements;
  if (kept_elements.size() < values.length()) kept_elements.resize(values.length());
  const std::span sequence(kept_elements.data(), values.length());
  for (Element& element : sequence) element.weight = 1;
  for (std::size_t index = 0; index < destinations.size(); ++index) {
    values.for_each(index, [&](std::size_t position, const Number& value) {
      // Part by part: a wide copy of long doubles that were just stored would stall.
      sequence[position].value.re = value.re;
      sequence[position].value.im = value.im;
      sequence[position].left_out = options.skipna && is_nan(value);
    });
    if (weights) {
      weights->for_each(index, [&](std::size_t position, const Number& weight) {
        sequence[position].weight = weight.re;
        sequence[position].left_out |= weight.re == 0;
      });
    }
    if (where) {
      where->for_each(index, [&](std::size_t position, const Number& kept) {
        sequence[position].left_out |= kept.re == 0;
      });
    }
    store(result, evaluate(formula, sequence),
          static_cast<std::byte*>(out.mutable_data()) + destinations[index]);
  }
}

}  // namespace axfold::test::reference
