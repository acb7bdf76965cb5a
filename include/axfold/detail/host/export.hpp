#pragma once

#include "axfold/detail/core/basics.hpp"  // for its check of the language's version

// Marks what the shared library exports; everything else is hidden.
#define AXFOLD_API __attribute__((visibility("default")))
