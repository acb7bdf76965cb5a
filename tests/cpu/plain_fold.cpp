#include <bit>

#include "cpu/kernels/value.hpp"
#include "plan/initial.hpp"
#include "plan/layout.hpp"
#include "plan/typing.hpp"
#include "support.hpp"

namespace axfold::detail::cpu {
namespace {

template <class T>
T element(const View& view, const Operand& operand, int64 output, int64 position) {
  const std::byte* at = static_cast<const std::byte*>(view.data()) + operand.kept.offset(output) +
                        operand.reduced.offset(position);
  return visit_dtype(view.dtype(), [&]<class Stored>(std::type_identity<Stored>) -> T {
    if constexpr (kIsComplex<Stored> && !kIsComplex<T>) {
      throw std::logic_error("complex input for a real accumulator");
    } else {
      return convert<T>(read<Stored>(at));
    }
  });
}

template <class From>
void store(const From& value, DType result, std::byte* to) {
  visit_dtype(result, [&]<class To>(std::type_identity<To>) {
    if constexpr ((kIsComplex<From> && !kIsComplex<To>) || (NarrowFloat<To> && sizeof(To) == 1)) {
      throw std::logic_error("no such result type");
    } else {
      write(to, to_result<To>(value));
    }
  });
}

template <class Reducer, class Lift>
typename Reducer::State fold_range(const Reducer& reducer, const Lift& lift, int64 first,
                                   int64 count) {
  if (count == 1) return lift(first);
  const auto left = static_cast<int64>(std::bit_floor(static_cast<uint64>(count - 1)));
  return combine(reducer, fold_range(reducer, lift, first, left),
                 fold_range(reducer, lift, first + left, count - left),
                 Sizes<int64>{left, count - left});
}

}  // namespace

std::vector<std::byte> plain_fold(const Request& request, const View& input,
                                  const Options& options) {
  const Layout layout(input, options.axes, false);
  const int64 length = layout.length();
  Request typed = request;
  if (!typed.dtype) typed.dtype = options.dtype;
  const Fold fold = choose_fold(typed, input.dtype(), length, options);
  Destination destination{};
  Parameters& parameters = destination.parameters;
  parameters = {.correction = options.correction, .skipna = options.skipna};
  if (options.initial) set_initial(options.initial->view(), fold, Device::cpu(), destination);

  const bool one = true;
  const View weights = options.weights ? *options.weights->view() : View(&one, {});
  const View mask = options.where ? *options.where->view() : View(&one, {});
  const Operand value_at = layout.operand(input, "input");
  const Operand weight_at = layout.operand(weights, "weights");
  const Operand mask_at = layout.operand(mask, "where");

  std::vector<std::byte> bytes(static_cast<std::size_t>(layout.outputs()) * size_of(fold.result));
  Walk result_at;
  layout.walk_result(View::from_bytes(bytes.data(), fold.result, layout.result_shape()), result_at);

  const auto run = [&]<std::size_t kRow, class Accumulator, Wrapping kWrapping, bool kSafe>(
                       ReducerType<kRow, Accumulator, kWrapping, kSafe> type) {
    using Lane = RealOf<Accumulator>;
    const auto reducer = make_reducer<typename ScalarTypes<decltype(type)>::Reducer>(parameters);
    for (int64 output = 0; output < layout.outputs(); ++output) {
      const auto lift = [&](int64 position) {
        const auto value = element<Accumulator>(input, value_at, output, position);
        if constexpr (kWrapping == Wrapping::plain) {
          return reducer.lift(value);
        } else if constexpr (kWrapping == Wrapping::masked) {
          return reducer.lift({value, element<Lane>(mask, mask_at, output, position)});
        } else {
          return reducer.lift(
              {{value, element<FloatOf<Lane>>(weights, weight_at, output, position)},
               element<Lane>(mask, mask_at, output, position)});
        }
      };
      store(length == 0 ? reducer.empty()
                        : reducer.finish(fold_range(reducer, lift, 0, length), length),
            fold.result, bytes.data() + result_at.offset(output));
    }
  };
  visit_reducer_type(with_range_safety(fold), choose_wrapping(input.dtype(), options), run);
  return bytes;
}

}  // namespace axfold::detail::cpu
