#pragma once

#include "axfold/axes.hpp"
#include "axfold/device.hpp"
#include "axfold/executor.hpp"

namespace axfold {

// Each means what it does in Options.
struct FoldOptions {
  Axes axes = Axes::all();
  bool keepdims = false;
  int threads = 0;
  Stream stream = nullptr;
  Workspace workspace = {};
  Executor* executor = nullptr;
};

}  // namespace axfold
