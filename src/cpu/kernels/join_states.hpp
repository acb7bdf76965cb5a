// The current states of a traced join, and the runs of it that replace them.
#pragma once

#include <array>

#include "cpu/kernels/kernels.hpp"

namespace axfold::detail::cpu {

using LinesOfParts = std::array<Lines, 2 * kMaxOperands>;

class JoinStates {
 public:
  // `scratch` is the worker's own.
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): the first step sets the states
  JoinStates(const JoinKernels& kernels, const Call& call, std::byte* scratch)
      : kernels_(kernels),
        call_(call),
        initial_(scratch + kernels.initial),
        interpreter_(kernels.program, call.join_scalars, scratch + kernels.interpreter,
                     kernels.elements) {}

  Lines& operator[](std::size_t part) { return states_[part]; }
  const Lines& operator[](std::size_t part) const { return states_[part]; }

  // Folds a power of two of lines into one. A run takes the even lines as the left states and the
  // odd lines as the right, and so folds a whole level of every lane's tree.
  void fold(int64 lines, int64 lanes) {
    for (int64 pairs = lines / 2; pairs > 0; pairs /= 2) {
      join([&](std::size_t part) { return every_other(states_[part], 0); },
           [&](std::size_t part) { return every_other(states_[part], 1); }, pairs, lanes);
    }
  }

  // Joins the lines earlier(part), on the left, to the current ones.
  template <class Earlier>
  void join_after(const Earlier& earlier, int64 lanes, int64 lines = 1) {
    join(earlier, [&](std::size_t part) { return states_[part]; }, lines, lanes);
  }

  // Joins the call's initial values, if it has any, to the current states, or takes them for empty
  // ones.
  void add_initial(int64 lanes, bool are_empty, int64 lines = 1) {
    if (!call_.outputs[0].parameters.has_initial) return;
    LinesOfParts initial;
    std::byte* to = initial_;
    for (std::size_t i = 0; i < kernels_.parts.size(); ++i, to += kMaxStepBytes) {
      const JoinKernels::Part& part = kernels_.parts[i];
      const Parameters& parameters = call_.outputs[part.operand].parameters;
      initial[i] = spread(parameters.initial + part.part * part.bytes, part.type, to);
      if (are_empty) states_[i] = initial[i];
    }
    if (!are_empty) join_after([&](std::size_t part) { return initial[part]; }, lanes, lines);
  }

  // Writes one part of `count` lanes as results.
  void store(std::size_t part, int64 lane, int64 count, std::byte* to, int64 stride) const {
    const int64 step = states_[part].step / kStepElements;
    kernels_.parts[part].store(states_[part].data + lane * step, step, count, to, stride);
  }

 private:
  static Lines every_other(const Lines& lines, int64 first) {
    return {lines.data + first * lines.pitch, 2 * lines.pitch, lines.step, lines.ahead};
  }

  template <class Left, class Right>
  void join(const Left& left, const Right& right, int64 lines, int64 lanes) {
    for (std::size_t i = 0; i < kernels_.input_parts.size(); ++i) {
      const TileProgram::Input& input = kernels_.program.inputs[i];
      const std::size_t part = kernels_.input_parts[i];
      interpreter_[input] = input.instruction.op == Op::left ? left(part) : right(part);
    }
    into_twins_ = !into_twins_;
    interpreter_.run(lines, lanes, into_twins_);
    const std::size_t parts = kernels_.parts.size();
    for (std::size_t part = 0; part < parts; ++part) states_[part] = interpreter_.result(part);
  }

  const JoinKernels& kernels_;
  const Call& call_;
  std::byte* initial_;
  Interpreter interpreter_;
  LinesOfParts states_;
  bool into_twins_ = false;
};

}  // namespace axfold::detail::cpu
