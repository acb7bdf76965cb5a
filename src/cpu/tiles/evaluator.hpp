// Computes an expression's values for one tile at a time.
#pragma once

#include "cpu/tiles/input_reader.hpp"

namespace axfold::detail::cpu {

class Evaluator {
 public:
  // `scratch` is the worker's own. `upcoming` is as for an Interpreter.
  Evaluator(const TileSpec& spec, const ValueKernels& kernels, const Call& call, std::byte* scratch,
            Upcoming* upcoming = nullptr);

  // The patch must fit a tile, or be a line for the scalar leaves. All below is about the last one.
  // A row operation's map reads `left`. `last` is as for Interpreter::run.
  void evaluate(const Patch& patch, const Lines& left = {},
                const OutputLines* last = nullptr) const;

  // Replaces each scalar that has data in `lines`. A patch's first lane then takes line `first`.
  void vary_by_lane(std::span<const Lines> lines, int64 first) const;

  // Each part of each result has an index.
  [[nodiscard]] const Lines& result(std::size_t index) const { return interpreter_.result(index); }

  // One of those, with adjacent lanes, or as lines of adjacent positions. `tile` takes any copy.
  [[nodiscard]] Plane tile(const Patch& patch, std::size_t index, const LaneConversion& conversion,
                           std::byte* tile) const;
  [[nodiscard]] Plane lines(const Patch& patch, std::size_t index, const LaneConversion& conversion,
                            std::byte* tile) const;

  // What to prefetch while reading a result that is still in its input.
  [[nodiscard]] Lookahead ahead() const;

 private:
  const TileSpec& spec_;
  const ValueKernels& kernels_;
  const Call& call_;
  std::byte* scratch_;
  Interpreter interpreter_;
};

}  // namespace axfold::detail::cpu
