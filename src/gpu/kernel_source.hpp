// The source of a kernel: its loader, reducer and storer, put into the templates of detail/gpu.
#pragma once

#include <string>

#include "gpu/variant.hpp"

namespace axfold::detail::gpu {

// What a kernel does with its loader, reducer and storer.
struct KernelBody {
  std::string_view header;
  std::string_view job;         // the type of one more field of its arguments, if any
  std::string_view call;        // may use `arguments`, `reducer`, `kShape` and `Index`
  std::string_view label = {};  // in place of kernel_label
  std::string_view opening = "wait_for_earlier_kernels()";  // before any read of global memory
  bool uses_state_buffers = false;  // then `call` may use their type, `Stored`
  bool has_wide_index = false;      // whatever the problem's length
  bool is_range_safe = false;       // whether `reducer` is so throughout, and so never refolds
};

// That of the kernels that Chooser picks from.
KernelBody usual_body(const Problem& problem);

std::string kernel_source(const KernelPlan& plan, const Variant& variant, const KernelBody& body);

// The kernel in a few words.
std::string kernel_label(const KernelPlan& plan, const Variant& variant);

// The type of a loader or writer, whose template is `kind`.
std::string array_source(std::string_view kind, const Operand& operand, const Placement& placement);

// The field of `Arguments` that holds the program's scalars, if it has any.
std::string scalars_source(std::string_view name, const Program& program);

// The kernel itself, which calls `run`.
std::string entry_source(int threads, int resident_blocks);

// As an initializer.
std::string shape_source(const KernelShape& shape);

}  // namespace axfold::detail::gpu
