// Every built-in reducer and option wrapper.
#pragma once

#include "axfold/detail/reducers/any_all.hpp"
#include "axfold/detail/reducers/arg.hpp"
#include "axfold/detail/reducers/compose.hpp"
#include "axfold/detail/reducers/count.hpp"
#include "axfold/detail/reducers/initial.hpp"
#include "axfold/detail/reducers/logsumexp.hpp"
#include "axfold/detail/reducers/masked.hpp"
#include "axfold/detail/reducers/mean.hpp"
#include "axfold/detail/reducers/min_max.hpp"
#include "axfold/detail/reducers/norm.hpp"
#include "axfold/detail/reducers/parameters.hpp"
#include "axfold/detail/reducers/prod.hpp"
#include "axfold/detail/reducers/range.hpp"
#include "axfold/detail/reducers/sum.hpp"
#include "axfold/detail/reducers/variance.hpp"
#include "axfold/detail/reducers/weighted.hpp"
