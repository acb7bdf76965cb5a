// tanh, the logistic function and erf within 2 ulp, for scalar or SIMD floats. The polynomials are
// weighted least-squares fits at Chebyshev nodes, each within a seventh of an ulp of the result.
#pragma once

#include "axfold/detail/core/exp_log.hpp"

namespace axfold::detail {

// From the constant term up.
template <class V, class... Rest>
AXFOLD_INLINE V polynomial(const V& x, LaneOf<V> first, Rest... rest) {
  if constexpr (sizeof...(Rest) == 0) {
    return V(first);
  } else {
    return fma(polynomial(x, rest...), x, V(first));
  }
}

// `size` is not negative.
template <class V>
AXFOLD_INLINE V with_sign_of(const V& x, const V& size) {
  return from_bits(to_bits(size) | (to_bits(x) & to_bits(V(-0.0))));
}

// (tanh(x) / x - 1) / z of z = x^2, for x up to 0.625.
template <class V>
AXFOLD_INLINE V tanh_fit(const V& z) {
  if constexpr (kSame<LaneOf<V>, float>) {
    return polynomial(z, -0.3333328F, 0.13331419F, -0.053738292F, 0.02063543F, -0.0057016346F);
  } else {
    return polynomial(z, -0.3333333333333285, 0.13333333333261696, -0.05396825393120126,
                      0.02186948757606972, -0.008863221014018948, 0.0035919893245426743,
                      -0.0014549598448373813, 0.0005863201152185597, -0.00022857197243905818,
                      7.715357711892396e-05, -1.6077188462172977e-05);
  }
}

template <class V>
AXFOLD_INLINE V tanh(const V& x) {
  const V size = abs(x);
  const V z = size * size;
  const V e = scaled_exp<0>(at_least(size * V(-2), V(-64)));
  return with_sign_of(x, select(size < V(0.625), fma(size * z, tanh_fit(z), size),
                                fma(e / (V(1) + e), V(-2), V(1))));
}

// 1 / (1 + exp(-x)), from an exponential that cannot overflow.
template <class V>
AXFOLD_INLINE V sigmoid(const V& x) {
  const V e = exp_of_nonpositive(-abs(x));
  const auto [high, low] = quotient_of(select(x < V(0), e, V(1)), exact_ordered_sum(V(1), e));
  return high + low;
}

// erf(x) / x - 1 of z = x^2, for x up to 1.
template <class V>
AXFOLD_INLINE V erf_fit(const V& z) {
  if constexpr (kSame<LaneOf<V>, float>) {
    return polynomial(z, 0.12837917F, -0.3761263F, 0.11283618F, -0.026855124F, 0.0051907245F,
                      -0.0008030636F, 7.919866e-05F);
  } else {
    return polynomial(z, 0.12837916709551256, -0.3761263890318347, 0.11283791670943219,
                      -0.026866170643026575, 0.005223977605729017, -0.0008548325919650351,
                      0.00012055293465202454, -1.4924712509759736e-05, 1.644715487903636e-06,
                      -1.6206608509905453e-07, 1.3712629789027252e-08, -7.783074442548702e-10);
  }
}

// log(1 - erf(1 + t)), which stays the same from where erf rounds to 1.
template <class V>
AXFOLD_INLINE V log_erfc_fit(const V& t) {
  if constexpr (kSame<LaneOf<V>, float>) {
    return polynomial(clamped(t, 0, 3), -1.8496056F, -2.6389651F, -0.8431348F, -0.041438274F,
                      0.009785582F, -0.0017471036F, 0.00016422902F);
  } else {
    return polynomial(clamped(t, 0, 5), -1.8496055099332482, -2.638967514234789,
                      -0.8431072563587075, -0.0415610980403184, 0.010033825351590033,
                      -0.001977902384558938, 0.00023732157759939662, 2.628083529488729e-05,
                      -2.716586860041371e-05, 9.619977974417919e-06, -2.0730677959898646e-06,
                      1.5467615432545243e-07, 8.978364186245124e-08, -4.8273358461005166e-08,
                      1.3587084766666079e-08, -2.5360671572389762e-09, 3.1415664245851825e-10,
                      -2.3492425805339466e-11, 8.030321152756225e-13);
  }
}

template <class V>
AXFOLD_INLINE V erf(const V& x) {
  const V size = abs(x);
  return with_sign_of(x, select(size < V(1), fma(size, erf_fit(size * size), size),
                                V(1) - scaled_exp<0>(log_erfc_fit(size - V(1)))));
}

}  // namespace axfold::detail
