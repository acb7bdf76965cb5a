// Computes an expression's values for one tile at a time.
#pragma once

#include "cpu/tiles/input_reader.hpp"

namespace axfold::detail::cpu {

class Evaluator {
 public:
  // `scratch` is the worker's own.
  Evaluator(const TileSpec& spec, const ValueKernels& kernels, const Call& call,
            std::byte* scratch);

  // The patch must fit a tile, or be a line for the scalar leaves. All below is about the last one.
  void evaluate(const Patch& patch) const;

  // Each part of each result has an index.
  [[nodiscard]] const Lines& result(std::size_t index) const { return interpreter_.result(index); }

  // The one result, with adjacent lanes, or as lines of adjacent positions.
  [[nodiscard]] Parts tile(const Patch& patch, const LaneConversion& conversion) const;
  [[nodiscard]] Parts lines(const Patch& patch, const LaneConversion& conversion) const;

  // What to prefetch while reading a result that is still in its input.
  [[nodiscard]] Lookahead ahead() const;

 private:
  template <class Present>
  Parts each_part(const Present& present) const;

  const TileSpec& spec_;
  const ValueKernels& kernels_;
  const Call& call_;
  std::byte* scratch_;
  Interpreter interpreter_;
};

}  // namespace axfold::detail::cpu
