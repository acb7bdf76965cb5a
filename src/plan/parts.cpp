#include "plan/parts.hpp"

#include "base/dtypes.hpp"
#include "plan/layout.hpp"
#include "plan/states.hpp"

namespace axfold::detail {
namespace {

void slice(Operand& operand, int64 blocks, int64 length) {
  const auto [size, stride] = operand.reduced.inner();
  operand.kept = repeated(operand.kept, {blocks, length * stride});
  operand.reduced = {};
  operand.reduced.append({length, stride});
  (stride < 0 ? operand.extent.begin : operand.extent.end) -= (size - blocks * length) * stride;
}

// Loads each operand's state as it is.
Program loads_of(const std::vector<Fold>& folds) {
  Program program{.code = {}, .results = {}, .inputs = folds.size()};
  for (const Fold& fold : folds) {
    const auto load = [&](Register part) {
      const auto input = static_cast<Register>(program.results.size());
      program.code.push_back({Op::input, real_part_of(fold.accumulator), {input, part}});
      return static_cast<Register>(program.code.size() - 1);
    };
    const Register re = load(0);
    const Register im = is_complex(fold.accumulator) ? load(1) : re;
    program.results.push_back({fold.accumulator, re, im});
  }
  return program;
}

}  // namespace

Problem part_of(const Problem& chunk, int64 blocks, int64 length, bool slices) {
  Problem part = chunk;
  part.blocks = blocks;
  part.outputs *= blocks;
  part.length = length;
  for (Operand& operand : part.inputs) {
    operand.is_windowed = !slices || !can_be_sliced(operand);
    if (!operand.is_windowed) slice(operand, blocks, length);
  }
  part.pattern = pattern_of(part.inputs[part.leader]);
  return part;
}

void aim_at(const Problem& chunk, const Problem& part, int64 first, Call& call) {
  for (std::size_t i = 0; i < part.inputs.size(); ++i) {
    if (part.inputs[i].is_windowed) {
      call.first_position = first;
    } else {
      call.inputs[i] += chunk.inputs[i].reduced.offset(first);
    }
  }
}

Problem states_problem(const Problem& chunk) {
  Problem states;
  states.outputs = chunk.outputs;
  states.length = 2;
  states.wrapping = chunk.wrapping;
  states.folds = chunk.folds;
  states.join = chunk.join;
  states.max_threads = 1;
  if (!chunk.join) {
    states.inputs.push_back({chunk.folds[0].accumulator, {}, {}, {}});
    if (chunk.wrapping == Wrapping::weighted) states.inputs.push_back({DType::float32, {}, {}, {}});
    return states;
  }
  const int64 buffer_bytes = StateBufferLayout(states).bytes;
  states.values = loads_of(states.folds);
  for (const Fold& fold : states.folds) {
    const auto size = static_cast<int64>(size_of(fold.accumulator));
    Operand& operand = states.inputs.emplace_back(
        Operand{fold.accumulator, {}, {}, {0, buffer_bytes + states.outputs * size}});
    operand.kept.append({states.outputs, size});
    operand.reduced.append({2, buffer_bytes});
  }
  states.pattern = pattern_of(states.inputs[0]);
  return states;
}

}  // namespace axfold::detail
