#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "axfold/detail/host/export.hpp"
#include "axfold/expr.hpp"
#include "axfold/options.hpp"
#include "axfold/stat.hpp"
#include "axfold/view.hpp"

namespace axfold {

namespace detail {
// Making one for each call would be a quarter of a small one.
inline const RunOptions kUsualRun;
}  // namespace detail

// A reduction checked and compiled once, for inputs of one type, shape, strides and device.
// Any number of threads may run a plan at once. Copies share it.
class AXFOLD_API Plan {
 public:
  // Reads no element of `input`. The options' stream, workspace and executor are not kept: pass
  // them to run. An Array among `where`, `weights`, `initial` and `offsets` is kept alive; your own
  // memory there must outlast the runs that use it.
  Plan(Stat stat, const View& input, const Options& options = {});

  // Several statistics of the input.
  Plan(const std::vector<Request>& requests, const View& input, const Options& options = {});

  // For expressions with the structure of `input`, and its arrays' layouts. It keeps none alive.
  Plan(Stat stat, const Expr& input, const Options& options = {});
  Plan(const std::vector<Request>& requests, const Expr& input, const Options& options = {});

  // Given a workspace, it allocates nothing. On a GPU it queues the work and waits for nothing, but
  // its first call with another alignment, or another layout of `out`, may compile a kernel.
  void run(const View& input, const View& out, const RunOptions& options = detail::kUsualRun) const;

  // One output for each statistic, in the order they were requested.
  void run(const View& input, std::span<const View> outs,
           const RunOptions& options = detail::kUsualRun) const;

  // The expression's addresses and the values of its scalars may be new.
  void run(const Expr& input, const View& out, const RunOptions& options = detail::kUsualRun) const;
  void run(const Expr& input, std::span<const View> outs,
           const RunOptions& options = detail::kUsualRun) const;

  [[nodiscard]] const Dims& result_shape() const;
  [[nodiscard]] DType result_dtype(std::size_t request = 0) const;
  [[nodiscard]] Device device() const;

  // The size a caller's workspace needs. It may be 0.
  [[nodiscard]] std::size_t workspace_bytes() const;

  // The plan and its kernel, for people to read. The wording may change.
  [[nodiscard]] std::string explain() const;

 private:
  class Implementation;
  std::shared_ptr<const Implementation> implementation_;
};

}  // namespace axfold
