// A vendor's library, opened at run time. It is never closed: such libraries leave threads and exit
// handlers behind.
#pragma once

#include <dlfcn.h>

#include <string>
#include <utility>

#include "base/fail.hpp"

namespace axfold::detail::gpu {

class SharedLibrary {
 public:
  explicit SharedLibrary(std::string name)
      : name_(std::move(name)), handle_(dlopen(name_.c_str(), RTLD_LAZY | RTLD_LOCAL)) {
    if (handle_ == nullptr) fail(Error::Kind::device, dlerror());
  }

  static bool is_loaded(const std::string& name) {
    return dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr;
  }

  template <class Function>
  void bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(dlsym(handle_, symbol));
    if (function == nullptr) fail(Error::Kind::device, name_, " has no function ", symbol);
  }

 private:
  std::string name_;
  void* handle_;
};

}  // namespace axfold::detail::gpu
