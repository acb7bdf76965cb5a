// Every reduction as slow, obvious code. axfold returns exactly these bits. All that it shares with
// the library is exp, log and the narrow floats' conversions, which have tests of their own.
#pragma once

#include "axfold/options.hpp"
#include "axfold/view.hpp"

namespace axfold::test::reference {

// These take valid arguments in CPU memory.
DType result_dtype(const Request& request, DType input, const Options& options);
Dims result_shape(const Dims& shape, const Options& options);
using Positions = std::vector<std::size_t>;

// With `chosen`, of only those positions of the one reduced axis.
void reduce(const Request& request, const View& input, const Options& options, const View& out,
            const Positions* chosen = nullptr);

}  // namespace axfold::test::reference
