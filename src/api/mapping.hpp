// What the plans of `compute` and of the row operations share: a result for each element.
#pragma once

#include <optional>
#include <string>

#include "axfold/map.hpp"
#include "expr/fusion.hpp"
#include "plan/map_problem.hpp"

namespace axfold::detail {

// Of its first result, since storing a float32 in 16 bits rounds it anyway.
Program without_last_rounding(Program program);

// A derived class makes the back end, unless there are no elements.
class Mapping {
 public:
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  // Has the results' type, shape, strides and device.
  [[nodiscard]] const View& result() const { return result_; }

 protected:
  Mapping(Fusion fusion, DType result, const std::optional<View>& out, int threads);
  ~Mapping() = default;

  // All of the problem but its program.
  [[nodiscard]] MapProblem problem_in(const Layout& layout) const;

  // Makes every check of a run, and gives its call. `destination` must outlive that.
  [[nodiscard]] Call checked_call(const Fusion::Arguments& arguments, const View& out,
                                  const MapRunOptions& options, std::size_t workspace_bytes,
                                  Destination& destination) const;

  [[nodiscard]] std::string describe(std::string_view operation, const MapProblem& problem) const;

  Fusion fusion_;
  std::unique_ptr<Backend> backend_;

 private:
  View result_;
  int threads_;
};

}  // namespace axfold::detail
