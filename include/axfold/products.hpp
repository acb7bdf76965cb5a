// Dot and matrix products. Each output has the bits of `sum` of its rounded products, whatever the
// other rows and columns are.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "axfold/array.hpp"
#include "axfold/detail/host/export.hpp"
#include "axfold/plan.hpp"

namespace axfold {

// Each means what it does in Options. Without a dtype, the result has the factors' type if they
// have the same, and else that of their product as an expression.
struct ProductOptions {
  std::optional<DType> dtype = std::nullopt;
  std::optional<View> out = std::nullopt;
  int threads = 0;
  Stream stream = nullptr;
  Workspace workspace = {};
  Executor* executor = nullptr;
};

// sum(conj(a) * b) along an axis, which counts from the end unless the ranks are equal. The other
// axes broadcast.
AXFOLD_API Array vecdot(const ViewOrExpr& a, const ViewOrExpr& b, int axis = -1,
                        const ProductOptions& options = {});

// Of the last two axes; the others broadcast. A vector is a row on the left and a column on the
// right, and the result lacks that axis.
AXFOLD_API Array matmul(const View& a, const View& b, const ProductOptions& options = {});

// To matmul what a Plan is to the statistics.
class AXFOLD_API MatmulPlan {
 public:
  MatmulPlan(const View& a, const View& b, const ProductOptions& options = {});

  void run(const View& a, const View& b, const View& out,
           const RunOptions& options = detail::kUsualRun) const;

  [[nodiscard]] const Dims& result_shape() const { return sum_.result_shape(); }
  [[nodiscard]] DType result_dtype() const { return sum_.result_dtype(); }
  [[nodiscard]] Device device() const { return sum_.device(); }
  [[nodiscard]] std::size_t workspace_bytes() const { return sum_.workspace_bytes(); }
  [[nodiscard]] std::string explain() const { return sum_.explain(); }

 private:
  Plan sum_;
};

}  // namespace axfold
