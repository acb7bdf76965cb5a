// nvcc only warns where a __host__ __device__ function calls host-only code, and then builds a
// kernel without the call. Between these two macros it is an error.
#pragma once

#if defined(__NVCC__)
#define AXFOLD_BEGIN_NO_HOST_CALLS \
  _Pragma("nv_diagnostic push") _Pragma("nv_diag_error 20011, 20013, 20014, 20015")
#define AXFOLD_END_NO_HOST_CALLS _Pragma("nv_diagnostic pop")
#else
#define AXFOLD_BEGIN_NO_HOST_CALLS
#define AXFOLD_END_NO_HOST_CALLS
#endif
