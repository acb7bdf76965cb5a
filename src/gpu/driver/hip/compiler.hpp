// hipRTC: finding the one that belongs to the HIP runtime, and compiling with it.
#pragma once

#include <filesystem>
#include <string>

#include "gpu/driver/program.hpp"

namespace axfold::detail::gpu::hip {

// The HIP runtime that this process has loaded.
struct Installation {
  std::filesystem::path directory;
  int version = 0;  // 60342134 for 6.3.42134

  [[nodiscard]] int major_version() const { return version / 10'000'000; }
};

class Compiler {
 public:
  // It lasts as long as the process. A search that fails is repeated by the next call.
  static const Compiler& of(const Installation& runtime);

  // Throws unless `library` has hipRTC's functions.
  explicit Compiler(const std::string& library);

  static std::string cache_key(const std::string& target, const Installation& runtime);

  // A code object for a target such as "gfx90a:xnack-".
  [[nodiscard]] std::string compile(const std::string& target, const std::string& source,
                                    const std::string& label) const;

 private:
  ProgramCompiler program_{};
};

}  // namespace axfold::detail::gpu::hip
