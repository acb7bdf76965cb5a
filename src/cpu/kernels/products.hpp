// Sums and means of squares and products, the commonest expressions. Leaves that multiply as they
// load have the same bits, and save such an expression one pass over each tile.
#pragma once

#include <optional>

#include "cpu/kernels/kernels.hpp"

namespace axfold::detail::cpu {

// The program of the factors, if the problem is one plain sum or mean of real products. Its result
// is what is squared, or else has the two factors as the parts of a complex number.
std::optional<Program> without_last_product(const Problem& problem, const Target& target);

// Makes the fold's leaves multiply such a result.
void multiply_on_loading(const Target& target, DType factors, FoldKernels& kernels);

// Whether the program subtracts one input from the other, and both are dense rows, spaced alike and
// of the accumulator's type. The leaves can then subtract too, in either order, since they square.
bool is_plain_difference(const Problem& problem, const Program& program);

}  // namespace axfold::detail::cpu
