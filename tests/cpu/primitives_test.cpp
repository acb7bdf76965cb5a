// Each operation on each type, as a program runs it, against its scalar definition.
#include <cmath>
#include <functional>
#include <limits>
#include <random>

#include "axfold/detail/core/operations.hpp"
#include "cpu/kernels/tile_program.hpp"
#include "cpu/kernels/value.hpp"
#include "support.hpp"

namespace axfold::detail::cpu {
namespace {

template <class T>
std::vector<Held<T>> samples() {
  using Limits = std::numeric_limits<T>;
  std::vector<Held<T>> values{0, 1, Limits::max(), Limits::lowest()};
  std::mt19937_64 random(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  if constexpr (Floating<T>) {
    for (const double x : {0.0, 0.5, 1.5, 3.0, 88.7, 104.0, 127.9, 255.9, 709.7, 0x1p15, 65520.0,
                           0x1p31, 0x1p32, 0x1p63, 0x1p64, 0x1.002001p0, 0x1p-25}) {
      values.insert(values.end(), {static_cast<T>(x), static_cast<T>(-x)});
    }
    values.insert(values.end(), {Limits::min(), Limits::denorm_min(), Limits::infinity(),
                                 -Limits::infinity(), Limits::quiet_NaN(), -Limits::quiet_NaN()});
    for (int i = 0; i < 40; ++i) {
      values.push_back(std::ldexp(static_cast<T>(static_cast<int64>(random())), i - 80));
    }
  } else if constexpr (Integer<T>) {
    for (const int x : {1, 2, 7, 8, 15, 16, 31, 32, 63, 64}) {
      values.insert(values.end(), {static_cast<T>(x), static_cast<T>(-x)});
    }
    for (int i = 0; i < 30; ++i) values.push_back(static_cast<T>(random() >> i));
  }
  return values;
}

// A held number, with one NaN for all.
template <class T>
ScalarSlot bits_of(T x) {
  ScalarSlot bits = 0;
  write(reinterpret_cast<std::byte*>(&bits), canonical(x));
  return bits;
}

ScalarSlot bits_at(const Lines& lines, DType type, int64 line, int64 index) {
  const std::byte* at = lines.data + line * lines.pitch + index * lines.step / kStepElements;
  return visit_dtype(held_as(type), [&]<class T>(std::type_identity<T>) -> ScalarSlot {
    if constexpr (Number<T>) return bits_of(read<T>(at));
    return 0;
  });
}

// All pairs of samples: the first argument varies along a line, and the second from line to line.
template <class T>
class Checker {
 public:
  explicit Checker(const Target& target) : target_(target) {
    for (const Held<T> value : along_) across_.insert(across_.end(), kStepElements, value);
    for (int64 i = 0; i < count_ + kStepElements; ++i) flags_.push_back(i % 3 == 0 ? 1 : 0);
    along_.resize(along_.size() + kStepElements);
  }

  template <class Result>
  void check(Op op, Result (*definition)(T, T, bool)) const {
    run(op, dtype_of<Result>, [&](T a, T b, bool flag) {
      // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number
      return bits_of(static_cast<Held<Result>>(definition(a, b, flag)));
    });
  }

 private:
  void run(Op op, DType type, const std::function<ScalarSlot(T, T, bool)>& expected) const {
    Program program{{{Op::input, dtype_of<T>, {0}},
                     {Op::input, dtype_of<T>, {1}},
                     {Op::input, DType::boolean, {2}},
                     {op, type, {0, 1}}},
                    {{type, 3, 3}}};
    if (op == Op::select) program.code[3].arguments = {2, 0, 1};
    const TileProgram lowered(program, primitives_of(target_), TileProgram::Results::in_buffers);
    const int64 elements = count_ * std::max(count_, kStepElements);
    const GuardedPages scratch(lowered.scratch_bytes(elements));
    const Interpreter interpreter(lowered, {}, scratch.end() - lowered.scratch_bytes(elements),
                                  elements);
    constexpr int64 kStep = kStepElements * sizeof(Held<T>);
    interpreter[lowered.inputs[0]] = {reinterpret_cast<const std::byte*>(along_.data()), 0, kStep,
                                      0};
    interpreter[lowered.inputs[1]] = {reinterpret_cast<const std::byte*>(across_.data()), kStep, 0,
                                      0};
    interpreter[lowered.inputs[2]] = {reinterpret_cast<const std::byte*>(flags_.data()), 0,
                                      kStepElements * 4, 0};
    interpreter.run(count_, count_);
    for (int64 pair = 0; pair < count_ * count_; ++pair) {
      const auto line = static_cast<std::size_t>(pair / count_);
      const auto index = static_cast<std::size_t>(pair % count_);
      ASSERT_EQ(
          bits_at(interpreter.result(0), type, pair / count_, pair % count_),
          expected(static_cast<T>(along_[index]), static_cast<T>(along_[line]), flags_[index] != 0))
          << name_of(op) << " from " << name_of(dtype_of<T>) << " to " << name_of(type) << " of "
          << along_[index] << " and " << along_[line];
    }
  }

  const Target& target_;
  std::vector<Held<T>> along_ = samples<T>();
  int64 count_ = std::ssize(along_);
  std::vector<Held<T>> across_;
  std::vector<int32> flags_;
};

#define CHECK_UNARY(name) checker.check(Op::name, +[](T a, T, bool) { return op::name(a); })
#define CHECK_BINARY(name) checker.check(Op::name, +[](T a, T b, bool) { return op::name(a, b); })

template <class... Types>
struct Operations {
  template <class T>
  static void check(const Target& target) {
    const Checker<T> checker(target);
    (checker.check(Op::cast, +[](T a, T, bool) { return op::cast<Types>(a); }), ...);
    checker.check(Op::select, +[](T a, T b, bool flag) { return op::select(flag, a, b); });
    CHECK_BINARY(equal);
    CHECK_BINARY(not_equal);
    CHECK_BINARY(less);
    CHECK_BINARY(less_equal);
    if constexpr (Number<T>) {
      CHECK_UNARY(negative);
      CHECK_UNARY(abs);
      CHECK_BINARY(add);
      CHECK_BINARY(subtract);
      CHECK_BINARY(multiply);
      CHECK_BINARY(floor_divide);
      CHECK_BINARY(remainder);
      CHECK_BINARY(minimum);
      CHECK_BINARY(maximum);
    }
    if constexpr (Integer<T>) {
      CHECK_BINARY(left_shift);
      CHECK_BINARY(right_shift);
    }
    if constexpr (Floating<T>) {
      CHECK_UNARY(round_to_float16);
      CHECK_UNARY(round_to_bfloat16);
      CHECK_UNARY(sqrt);
      CHECK_UNARY(exp);
      CHECK_UNARY(log);
      CHECK_UNARY(expm1);
      CHECK_UNARY(log1p);
      CHECK_UNARY(tanh);
      CHECK_UNARY(sigmoid);
      CHECK_UNARY(erf);
      CHECK_UNARY(sin);
      CHECK_UNARY(cos);
      CHECK_UNARY(binade);
      CHECK_BINARY(pow);
      CHECK_UNARY(is_nan);
      CHECK_UNARY(is_finite);
      CHECK_BINARY(divide);
      CHECK_BINARY(hypot);
    } else {
      CHECK_UNARY(invert);
      CHECK_BINARY(bit_and);
      CHECK_BINARY(bit_or);
      CHECK_BINARY(bit_xor);
    }
  }

  static void check_all(const Target& target) { (check<Types>(target), ...); }
};

class TilePrograms : public OnEachTarget {};
AXFOLD_TEST_ON_EACH_TARGET(TilePrograms);

TEST_P(TilePrograms, EachOperationHasTheBitsOfItsDefinition) {
  Operations<bool, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float,
             double>::check_all(target());
}

// A vector takes a shorter way if all of its lanes can, so here neighbours are close.
template <class T>
void check_exp_and_log_of_a_ramp() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> ramp;
  for (int i = -Limits::max_exponent * 48; i < Limits::max_exponent * 48; ++i)
    ramp.push_back(static_cast<T>(i) / 61);
  const std::vector<T> powers = axfold::exp(lazy(View(ramp))).compute().template to_vector<T>();
  const std::vector<T> logs = axfold::log(lazy(View(powers))).compute().template to_vector<T>();
  for (std::size_t i = 0; i < ramp.size(); ++i) {
    ASSERT_EQ(bits_of(powers[i]), bits_of(op::exp(ramp[i]))) << ramp[i];
    ASSERT_EQ(bits_of(logs[i]), bits_of(op::log(powers[i]))) << powers[i];
  }
}

TEST_P(TilePrograms, ExpAndLogKeepTheirBitsToTheEndsOfTheRange) {
  check_exp_and_log_of_a_ramp<float>();
  check_exp_and_log_of_a_ramp<double>();
}

TEST_P(TilePrograms, NestedFunctionsTakeTurnsInTwoBuffers) {
  Program program{{{Op::input, DType::float32}}, {{DType::float32, 100, 100}}};
  for (Register last = 0; last < 100; ++last)
    program.code.push_back({Op::exp, DType::float32, {last}});
  const TileProgram lowered(program, primitives_of(target()), TileProgram::Results::in_buffers);
  EXPECT_EQ(lowered.buffers, 3);  // and the result's own
}

TEST_P(TilePrograms, AChainNeedsOnlyTheBufferOfItsResult) {
  Program program{{{Op::input, DType::float32}}, {{DType::float32, 100, 100}}};
  for (Register last = 0; last < 100; ++last)
    program.code.push_back({Op::subtract, DType::float32, {0, last}});
  const TileProgram lowered(program, primitives_of(target()), TileProgram::Results::in_buffers);
  EXPECT_EQ(lowered.buffers, 1);
}

}  // namespace
}  // namespace axfold::detail::cpu
