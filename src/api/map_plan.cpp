// Expr::compute, and its plans.
#include <algorithm>

#include "api/mapping.hpp"
#include "api/plan_cache.hpp"
#include "api/reduction.hpp"
#include "cpu/map/backend.hpp"
#include "gpu/map/backend.hpp"

namespace axfold {
namespace {

using namespace detail;  // NOLINT(google-build-using-namespace): this file is its front door

constexpr std::string_view kCompute = "compute";

// `lazy` widens 16-bit floats, and the values must still be able to replace them.
DType stored_type(const Expr& values, const std::optional<View>& out) {
  const auto has_its_type = [&](const auto& input) { return input->array.dtype() == out->dtype(); };
  const bool narrows = out && values.dtype() == DType::float32 &&
                       (out->dtype() == DType::float16 || out->dtype() == DType::bfloat16) &&
                       std::ranges::any_of(Term::of(values).inputs, has_its_type);
  if (narrows) return out->dtype();
  return is_float8(values.dtype()) ? DType::float32 : values.dtype();
}

}  // namespace

class MapPlan::Implementation : public Mapping {
 public:
  Implementation(Fusion fusion, DType dtype, const MapOptions& options)
      : Mapping(std::move(fusion), dtype, options.out, options.threads) {
    std::vector<View> arrays;
    for (const auto& [view, is_index] : fusion_.inputs()) arrays.push_back(view);
    problem_ = problem_in(Layout::of_map(result(), arrays));
    problem_.values = without_last_rounding(fusion_.program());
    for (const Operand& input : problem_.inputs) {
      if (input.reduced.inner().stride != 0 && pattern_of(input) == Pattern::columns)
        problem_.pattern = Pattern::columns;
    }
    if (result().size() == 0) return;
    backend_ = problem_.device == Device::cpu() ? cpu::make_backend(problem_)
                                                : gpu::make_backend(problem_);
  }

  void run(const Expr& values, const View& out, const MapRunOptions& options) const {
    const Fusion::Arguments arguments = fusion_.arguments_of({&values, 1});
    Destination destination;
    const Call call = checked_call(arguments, out, options, workspace_bytes(), destination);
    if (backend_) backend_->run(call);
  }

  [[nodiscard]] std::size_t workspace_bytes() const {
    return backend_ ? backend_->workspace_bytes() : 0;
  }
  [[nodiscard]] std::string explain() const { return describe(kCompute, problem_); }

 private:
  MapProblem problem_;
};

MapPlan::MapPlan(const Expr& values, const MapOptions& options) {
  Fusion fusion({&values, 1}, kCompute);
  implementation_ = on_behalf_of(kCompute, [&] {
    return std::make_shared<const Implementation>(std::move(fusion),
                                                  stored_type(values, options.out), options);
  });
}

void MapPlan::run(const Expr& values, const View& out, const MapRunOptions& options) const {
  on_behalf_of(kCompute, [&] { implementation_->run(values, out, options); });
}

const Dims& MapPlan::result_shape() const { return implementation_->result().shape(); }
DType MapPlan::result_dtype() const { return implementation_->result().dtype(); }
Device MapPlan::device() const { return implementation_->result().device(); }
std::size_t MapPlan::workspace_bytes() const { return implementation_->workspace_bytes(); }
std::string MapPlan::explain() const { return implementation_->explain(); }

Array Expr::compute() const { return compute({}); }

Array Expr::compute(const MapOptions& options) const {
  const auto plan = cached_plan<MapPlan>(device(), shape(), *this, options);
  Array result = options.out ? Array(*options.out, nullptr, options.stream)
                             : allocate_result(kCompute, shape(), plan.result_dtype(), device(),
                                               options.stream);
  plan.run(*this, result, {options.stream, options.workspace, options.executor});
  return result;
}

}  // namespace axfold
