#pragma once

#include "axfold/device.hpp"

namespace axfold::detail {

// Where memory is, and the stream whose order its contents follow.
struct Place {
  Device device;
  Stream stream = nullptr;

  friend bool operator==(const Place& a, const Place& b) {
    return a.device == b.device && (a.device.kind == Device::Kind::cpu || a.stream == b.stream);
  }
};

}  // namespace axfold::detail
