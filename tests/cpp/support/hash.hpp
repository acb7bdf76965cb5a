// FNV-1a, for golden hashes.
#pragma once

#include <cstdint>
#include <span>

#include "axfold/array.hpp"

namespace axfold::test {

class Hash {
 public:
  // Of a contiguous array on any device.
  Hash& add(const Array& array) {
    const Array host = Array::copy_of(array, Device::cpu());
    const std::span bytes(static_cast<const std::uint8_t*>(host.data()),
                          static_cast<std::size_t>(host.size()) * size_of(host.dtype()));
    for (const std::uint8_t byte : bytes) value_ = (value_ ^ byte) * 0x01000193U;
    return *this;
  }

  [[nodiscard]] std::uint32_t value() const { return value_; }

 private:
  std::uint32_t value_ = 0x811C9DC5U;
};

}  // namespace axfold::test
