// Tiles can be loaded and evaluated from a TileSpec alone, with no reduction in sight.
#include <numeric>

#include "cpu/kernels/value.hpp"
#include "cpu/tiles/evaluator.hpp"
#include "plan/layout.hpp"
#include "support.hpp"

namespace axfold::detail::cpu {
namespace {

class Tiles : public OnEachTarget {};
AXFOLD_TEST_ON_EACH_TARGET(Tiles);

TEST_P(Tiles, AreEvaluatedWithoutASchedule) {
  constexpr int64 kRows = 3;
  constexpr int64 kLength = 20;
  std::vector<float> a(kRows * kLength);
  std::vector<int16> b(kRows * kLength);
  std::iota(a.begin(), a.end(), 0.5F);
  std::iota(b.begin(), b.end(), -7);
  const View by_rows(a.data(), {kRows, kLength});
  const View by_columns(b.data(), {kRows, kLength}, {1, kRows});
  const Layout layout(by_rows, {1}, false);
  const std::array inputs{layout.operand(by_rows, "a"), layout.operand(by_columns, "b")};
  const Program product{{{Op::input, DType::float32, {0}},
                         {Op::input, DType::int16, {1}},
                         {Op::cast, DType::float32, {1}},
                         {Op::multiply, DType::float32, {0, 2}}},
                        {{DType::float32, 3, 3}},
                        2};

  constexpr int64 kRoom = 8192;  // for each buffer
  const TileSpec spec{.target = target(),
                      .inputs = inputs,
                      .leader = inputs[0],
                      .pattern = Pattern::rows,
                      .max_elements = kRows * kLength,
                      .lanes = kRows,
                      .positions = kLength,
                      .row_buffer = 0};
  ValueKernels kernels(inputs, product, target(), Pattern::rows, false);
  kernels.inputs[0].buffer = kRoom;
  kernels.inputs[1].buffer = 2 * kRoom;
  kernels.interpreter = 3 * kRoom;
  kernels.elements = spec.max_elements;
  const int64 bytes = kernels.interpreter + kernels.program.scratch_bytes(kernels.elements);
  const GuardedPages scratch(bytes);
  Call call{};
  call.inputs = {static_cast<const std::byte*>(by_rows.data()),
                 static_cast<const std::byte*>(by_columns.data())};

  const Evaluator evaluator(spec, kernels, call, scratch.end() - bytes);
  evaluator.evaluate(
      {.output = 0, .position = 0, .lanes = kRows, .positions = kLength, .spacing = 0});
  const Lines& result = evaluator.result(0);
  for (int64 i = 0; i < kRows * kLength; ++i) {
    const int64 row = i / kLength;
    const int64 position = i % kLength;
    ASSERT_EQ(read<float>(result.data + row * result.pitch + position * 4),
              a.at(static_cast<std::size_t>(i)) *
                  static_cast<float>(b.at(static_cast<std::size_t>(position * kRows + row))));
  }
}

}  // namespace
}  // namespace axfold::detail::cpu
