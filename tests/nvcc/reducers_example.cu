// Compiled by nvcc, the example runs on the CPU and on each GPU.
#include "../../examples/reducers.cpp"
