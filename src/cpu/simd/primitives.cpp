// This instruction set's Primitives. Most are a loop over the operation's scalar definition, which
// the compiler vectorises. Where it does not, and reducers need the operation too, Packs serve.
#include "cpu/kernels/primitives.hpp"

#include <hwy/cache_control.h>

#include <type_traits>

#include "axfold/detail/core/operations.hpp"
#include "cpu/simd/chain.hpp"
#include "cpu/simd/matmul.hpp"
#include "cpu/simd/matvec.hpp"
#include "cpu/simd/rows.hpp"
#include "cpu/simd/scan.hpp"
#include "cpu/simd/store.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {
namespace {

// An argument's place in its lines.
template <class T>
struct Cursor {
  Lines lines;
  const std::byte* at = nullptr;

  AXFOLD_INLINE void start_line(int64 line) { at = lines.data + line * lines.pitch; }

  AXFOLD_INLINE void prefetch_step() const {
    for (int64 line = 0; line < kStepElements * int64{sizeof(T)}; line += kCacheLine) {
      prefetch(at, lines.ahead + line);
    }
  }

  AXFOLD_INLINE const std::byte* next_step() {
    const std::byte* current = at;
    at += lines.step;
    return current;
  }
};

template <class>
using Address = const std::byte*;

template <auto kFunction, class... In>
using Output = Held<LaneOf<decltype(kFunction(In{}...))>>;

// `In` are numbers, or Packs of one type.
template <auto kFunction, class... In>
AXFOLD_INLINE void map_step(std::byte* __restrict to, Address<In> __restrict... from) {
  using Out = Output<kFunction, In...>;
  if constexpr ((Number<In> && ...)) {
    for (uint64 i = 0; i < kStepElements; ++i) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number
      write(to + i * sizeof(Out), static_cast<Out>(kFunction(read<In>(from + i * sizeof(In))...)));
    }
  } else {
    for (uint64 at = 0; at < kStepElements * sizeof(Out); at += sizeof(Pack<Out>)) {
      store(to + at, kFunction(load<LaneOf<In>>(from + at)...));
    }
  }
}

template <auto kFunction, class... In>
AXFOLD_INLINE void map_lines(OutputLines out, Cursor<LaneOf<In>>... from) {
  int64 step = kStepElements * sizeof(Output<kFunction, In...>);
  if (out.steps == 1) {  // the inner loop is the cheaper one
    ((from.lines.step = from.lines.pitch), ...);
    step = out.pitch;
    out.steps = out.lines;
    out.lines = 1;
  }
  const bool prefetches = (from.lines.ahead | ...) != 0;
  for (int64 line = 0; line < out.lines; ++line) {
    (from.start_line(line), ...);
    std::byte* to = out.to + line * out.pitch;
    for (int64 left = out.steps; left > 0; --left, to += step) {
      if (prefetches) (from.prefetch_step(), ...);
      map_step<kFunction, In...>(to, from.next_step()...);
    }
  }
}

template <class T, auto kFunction>
void unary(const OutputLines& out, const Lines& x, const Lines& /*b*/, const Lines& /*c*/) {
  map_lines<kFunction, T>(out, {x});
}

template <class T, auto kFunction>
void binary(const OutputLines& out, const Lines& a, const Lines& b, const Lines& /*c*/) {
  map_lines<kFunction, T, T>(out, {a}, {b});
}

// With a branch, only one side would be loaded, and so nothing vectorised.
template <class T>
AXFOLD_INLINE T select_by_flag(int32 flag, T if_true, T if_false) {
  return if_false ^ ((if_true ^ if_false) & static_cast<T>(op::negative(flag)));
}

template <class T>
void choose(const OutputLines& out, const Lines& flag, const Lines& if_true,
            const Lines& if_false) {
  map_lines<select_by_flag<T>, int32, T, T>(out, {flag}, {if_true}, {if_false});
}

// Where the sign makes no difference, T shares the loop of `Bits`.
template <class T, class Bits = If<sizeof(T) == 4, uint32, uint64>>
Primitive on_numbers(Op operation) {
  using Signless = If<Floating<T>, T, Bits>;
  switch (operation) {
    case Op::negative: return unary<Signless, op::negative<Signless>>;
    case Op::floor_divide: return binary<T, op::floor_divide<T>>;
    case Op::remainder: return binary<T, op::remainder<T>>;
    case Op::minimum: return binary<Pack<T>, minimum<T>>;
    case Op::maximum: return binary<Pack<T>, maximum<T>>;
    case Op::equal: return binary<Signless, op::equal<Signless>>;
    case Op::not_equal: return binary<Signless, op::not_equal<Signless>>;
    case Op::less: return binary<T, op::less<T>>;
    case Op::less_equal: return binary<T, op::less_equal<T>>;
    case Op::select: return choose<Bits>;
    default: return nullptr;
  }
}

template <Integer T>
Primitive on_type(Op operation) {
  using Bits = std::make_unsigned_t<T>;
  switch (operation) {
    case Op::abs: return unary<T, op::abs<T>>;
    case Op::add: return binary<Bits, op::add<Bits>>;
    case Op::subtract: return binary<Bits, op::subtract<Bits>>;
    case Op::multiply: return binary<Bits, op::multiply<Bits>>;
    case Op::invert: return unary<Bits, op::invert<Bits>>;
    case Op::bit_and: return binary<Bits, op::bit_and<Bits>>;
    case Op::bit_or: return binary<Bits, op::bit_or<Bits>>;
    case Op::bit_xor: return binary<Bits, op::bit_xor<Bits>>;
    case Op::left_shift: return binary<Bits, op::left_shift<Bits>>;
    case Op::right_shift: return binary<T, op::right_shift<T>>;
    default: return on_numbers<T>(operation);
  }
}

template <Floating T>
Primitive on_type(Op operation) {
  switch (operation) {
    case Op::round_to_float16: return unary<T, op::round_to_float16<T>>;
    case Op::round_to_bfloat16: return unary<T, op::round_to_bfloat16<T>>;
    case Op::sqrt: return unary<T, static_cast<T (*)(T)>(op::sqrt)>;
    case Op::exp: return unary<Pack<T>, op::exp<Pack<T>>>;
    case Op::log: return unary<Pack<T>, op::log<Pack<T>>>;
    case Op::expm1: return unary<Pack<T>, op::expm1<Pack<T>>>;
    case Op::log1p: return unary<Pack<T>, op::log1p<Pack<T>>>;
    case Op::tanh: return unary<Pack<T>, op::tanh<Pack<T>>>;
    case Op::sigmoid: return unary<Pack<T>, op::sigmoid<Pack<T>>>;
    case Op::erf: return unary<Pack<T>, op::erf<Pack<T>>>;
    case Op::sin: return unary<Pack<T>, op::sin<Pack<T>>>;
    case Op::cos: return unary<Pack<T>, op::cos<Pack<T>>>;
    case Op::binade: return unary<Pack<T>, op::binade<Pack<T>>>;
    case Op::pow: return binary<Pack<T>, op::pow<Pack<T>>>;
    case Op::is_nan: return unary<T, static_cast<bool (*)(const T&)>(op::is_nan)>;
    case Op::is_finite: return unary<T, op::is_finite<T>>;
    case Op::divide: return binary<T, op::divide<T>>;
    case Op::hypot: return binary<T, op::hypot<T>>;
    default: return on_numbers<T>(operation);
  }
}

template <class Visitor>
Primitive visit_held(DType held, const Visitor& visitor) {
  return visit_dtype(held, [&]<class T>(std::type_identity<T> type) -> Primitive {
    if constexpr (Number<T> && sizeof(T) >= 4) {
      return visitor(type);
    } else {
      return nullptr;
    }
  });
}

Primitive operation(Op operation, DType held) {
  return visit_held(held, [&]<class T>(std::type_identity<T>) { return on_type<T>(operation); });
}

ChainKernel chain(DType held) {
  return held == DType::float32 ? Chain<float>::run : Chain<double>::run;
}

Primitive cast(DType held, DType type) {
  return visit_held(held, [&]<class From>(std::type_identity<From>) {
    return visit_dtype(type, []<class Stored>(std::type_identity<Stored>) -> Primitive {
      using To = If<kSame<Stored, Boolean>, bool, Stored>;
      if constexpr (Number<To> || kSame<To, bool>) {
        return unary<From, op::cast<To, From>>;
      } else {
        return nullptr;
      }
    });
  });
}

void ramp(const Ramp& given) {
  const Ramp job = given;
  constexpr int64 kWidth = kLanes<uint64>;
  constexpr int64 kSize = sizeof(uint64);
  const auto step = static_cast<uint64>(job.step);
  const auto offsets = lane_by_lane<uint64>(
      [&](int64 lane) AXFOLD_INLINE_LAMBDA { return static_cast<uint64>(lane) * step; });
  const Pack<uint64> advance(kWidth * step);
  for (int64 line = 0; line < job.lines; ++line) {
    Pack<uint64> values = Pack<uint64>(job.first + line * job.line_step) + offsets;
    std::byte* to = job.to + line * job.pitch;
#pragma GCC unroll 4
    for (int64 done = 0; done < job.count; done += kWidth) {
      store(to + done * kSize, values);
      values = values + advance;
    }
  }
}

Storer storer(DType stored) {
  return visit_dtype(stored, []<class Stored>(std::type_identity<Stored>) -> Storer {
    if constexpr (kIsComplex<Stored> || (NarrowFloat<Stored> && sizeof(Stored) == 1)) {
      return nullptr;
    } else {
      return store_lines<Stored>;
    }
  });
}

void fence() { hwy::FlushStream(); }

template <class Stored>
RowKernel row_kernel_in(RowOperation operation) {
  using enum RowOperation;
  switch (operation) {
    case softmax: return CachedRows<softmax, Stored>::run;
    case log_softmax: return CachedRows<log_softmax, Stored>::run;
    case layer_norm: return CachedRows<layer_norm, Stored>::run;
    default: return CachedRows<rms_norm, Stored>::run;
  }
}

RowKernel row_kernel(RowOperation operation, DType stored) {
  switch (stored) {
    case DType::float16: return row_kernel_in<float16>(operation);
    case DType::bfloat16: return row_kernel_in<bfloat16>(operation);
    case DType::float32: return row_kernel_in<float>(operation);
    default: return row_kernel_in<double>(operation);
  }
}

LineFold line_fold(Stat stat, DType accumulator) {
  if (accumulator == DType::float32)
    return stat == Stat::sum ? fold_lines<float, true> : fold_lines<float, false>;
  return stat == Stat::sum ? fold_lines<double, true> : fold_lines<double, false>;
}

ScanLoops scan_loops([[maybe_unused]] Stat stat, [[maybe_unused]] DType accumulator,
                     [[maybe_unused]] bool lines_are_sequences) {
#if HWY_TARGET < HWY_EMU128
  if (accumulator == DType::float32) return scan_loops_in<float>(stat, lines_are_sequences);
  if (accumulator == DType::float64) return scan_loops_in<double>(stat, lines_are_sequences);
  if (accumulator == DType::uint64) return scan_loops_in<uint64>(stat, lines_are_sequences);
#endif
  return {};
}

MatmulKernel matmul_kernel(DType accumulator) {
  return accumulator == DType::float32 ? multiply_tile<float> : multiply_tile<double>;
}

MatvecKernel matvec_kernel(DType stored, bool columns_are_adjacent) {
  return visit_dtype(stored, [&]<class Stored>(std::type_identity<Stored>) -> MatvecKernel {
    if constexpr (Floating<Stored> || (NarrowFloat<Stored> && sizeof(Stored) == 2)) {
      using T = Held<Stored>;
      return columns_are_adjacent ? multiply_across<T, Stored> : multiply_along<T, Stored>;
    } else {
      return nullptr;
    }
  });
}

}  // namespace

extern constinit const Primitives kPrimitives{operation,  chain,         cast,         ramp,
                                              storer,     fence,         row_kernel,   line_fold,
                                              scan_loops, matmul_kernel, matvec_kernel};

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
