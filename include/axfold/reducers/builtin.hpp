// Every built-in reducer and option wrapper.
#pragma once

#include "axfold/reducers/any_all.hpp"
#include "axfold/reducers/arg.hpp"
#include "axfold/reducers/compose.hpp"
#include "axfold/reducers/count.hpp"
#include "axfold/reducers/initial.hpp"
#include "axfold/reducers/logsumexp.hpp"
#include "axfold/reducers/masked.hpp"
#include "axfold/reducers/mean.hpp"
#include "axfold/reducers/min_max.hpp"
#include "axfold/reducers/norm.hpp"
#include "axfold/reducers/parameters.hpp"
#include "axfold/reducers/prod.hpp"
#include "axfold/reducers/range.hpp"
#include "axfold/reducers/sum.hpp"
#include "axfold/reducers/variance.hpp"
#include "axfold/reducers/weighted.hpp"
