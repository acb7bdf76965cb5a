// What is checked on every run, before anything is written.
#pragma once

#include <span>
#include <string_view>

#include "axfold/view.hpp"
#include "plan/problem.hpp"

namespace axfold::detail {

inline bool has_same_layout(const View& a, const View& b) {
  bool same = a.dtype() == b.dtype() && a.device() == b.device() && a.shape() == b.shape();
  for (int axis = 0; same && a.size() != 0 && axis < a.rank(); ++axis) {
    same = a.shape()[axis] == 1 || a.byte_strides()[axis] == b.byte_strides()[axis];
  }
  return same;
}

// Type, shape, strides and device must be those that the plan was made for.
void check_same_layout(const View& given, const View& planned, std::string_view role);

void check_device(const View& view, Device device, std::string_view role);

void check_out(const View& out, DType dtype, const Dims& shape, Device device);

// The part of check_out that needs no dtype.
void check_out_layout(const View& out, std::int64_t element_bytes, const Dims& shape,
                      Device device);

void check_threads(int threads);

void check_request_count(std::size_t count);

struct Region {
  std::string_view role;
  const void* data;
  Extent extent;
};

void check_apart(const Region& written, const Region& other);

void check_workspace(Workspace workspace, std::size_t needed);

// Nothing that the call writes may share memory with anything else that it uses.
void check_disjoint(const Problem& problem, const Call& call, std::span<const View> outs,
                    std::size_t workspace_bytes);

// What has no result for an empty segment, if anything. Floats have NaN, and positions -1.
std::string_view needing_elements(const Problem& problem, const Call& call);

}  // namespace axfold::detail
