// axfold: reductions over any axes of strided arrays, with the same bits on every device.
#pragma once

#include "axfold/array.hpp"
#include "axfold/axes.hpp"
#include "axfold/device.hpp"
#include "axfold/dims.hpp"
#include "axfold/dtype.hpp"
#include "axfold/error.hpp"
#include "axfold/executor.hpp"
#include "axfold/expr.hpp"
#include "axfold/expr_reduce.hpp"
#include "axfold/floats.hpp"
#include "axfold/options.hpp"
#include "axfold/plan.hpp"
#include "axfold/reductions.hpp"
#include "axfold/scalar.hpp"
#include "axfold/stat.hpp"
#include "axfold/view.hpp"
