// Sums and means of squares, the commonest fused reductions. Leaves that square as they load
// have the same bits, and save such an expression one pass over each tile.
#pragma once

#include <optional>

#include "cpu/kernels/kernels.hpp"

namespace axfold::detail::cpu {

// The program of what is squared, if the problem is one plain sum or mean of real squares.
std::optional<Program> without_last_square(const Problem& problem);

// Makes the fold's leaves square each value that they take.
void square_on_loading(const Target& target, const Fold& fold, FoldKernels& kernels);

// Whether the program subtracts one input from the other, and both are dense rows, spaced alike and
// of the accumulator's type. The leaves can then subtract too, in either order, since they square.
bool is_plain_difference(const Problem& problem, const Program& program);

}  // namespace axfold::detail::cpu
