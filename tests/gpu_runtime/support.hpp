#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "axfold/error.hpp"
#include "base/environment.hpp"
#include "gpu/driver/runtime.hpp"

namespace axfold::test {

namespace fs = std::filesystem;
namespace gpu = detail::gpu;
using detail::text;

inline bool on_emulator() { return !detail::environment("AXFOLD_EMULATOR_WARP_SIZE").empty(); }

inline testing::AssertionResult contains(std::string_view whole, std::string_view part) {
  if (whole.find(part) != std::string_view::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "no \"" << part << "\" in: " << whole;
}

// The message of the error that `call` must throw.
template <class Call>
std::string error_of(Error::Kind kind, Call call) {
  try {
    call();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind) << error.what();
    return error.what();
  }
  ADD_FAILURE() << "nothing was thrown";
  return {};
}

inline std::string read_file(const fs::path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

inline void write_file(const fs::path& path, std::string_view contents) {
  std::ofstream(path, std::ios::binary) << contents;
}

inline std::vector<fs::path> files_in(const fs::path& directory) {
  return {fs::directory_iterator(directory), fs::directory_iterator()};
}

class TemporaryDirectory {
 public:
  TemporaryDirectory() {
    std::string name = fs::temp_directory_path() / "axfold-test-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("could not make " + name);
    path_ = name;
  }
  ~TemporaryDirectory() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

}  // namespace axfold::test
