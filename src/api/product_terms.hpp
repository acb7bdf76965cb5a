#pragma once

#include "axfold/products.hpp"

namespace axfold::detail {

// A product as a sum.
struct Terms {
  Expr products;
  Options options;
};

Terms matmul_terms(const View& a, const View& b, const ProductOptions& options);

}  // namespace axfold::detail
