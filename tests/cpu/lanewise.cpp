// Compiled once for each instruction set.
#include "lanewise.hpp"

#include "cpu/simd/load.hpp"

namespace axfold::detail::cpu::AXFOLD_TARGET {

template <class T>
void lanewise(Operation operation, const T* a, const T* b, T* results, int64 count) {
  for (int64 i = 0; i < count; i += kLanes<T>) {
    const Pack<T> result = apply(operation, load<T>(reinterpret_cast<const std::byte*>(a + i)),
                                 load<T>(reinterpret_cast<const std::byte*>(b + i)));
    store(reinterpret_cast<std::byte*>(results + i), result);
  }
}

template void lanewise(Operation, const float*, const float*, float*, int64);
template void lanewise(Operation, const double*, const double*, double*, int64);

}  // namespace axfold::detail::cpu::AXFOLD_TARGET
