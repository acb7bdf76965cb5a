// A vendor's library, opened at run time. It is never closed: such libraries leave threads and exit
// handlers behind.
#pragma once

#include <dlfcn.h>

#include <filesystem>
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

  // Of the library that has this function.
  template <class Function>
  static std::filesystem::path file_of(Function* function) {
    Dl_info info{};
    return dladdr(reinterpret_cast<void*>(function), &info) != 0 ? info.dli_fname : "";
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
