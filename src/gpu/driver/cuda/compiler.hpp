// NVRTC: finding one that suits the driver and the card, and compiling with it.
#pragma once

#include <string>
#include <vector>

#include "gpu/driver/program.hpp"

namespace axfold::detail::gpu::cuda {

class Compiler {
 public:
  // It lasts as long as the process. A search that fails is repeated by the next call.
  static const Compiler& for_architecture(int architecture, int driver_major_version);

  // Throws unless `library` is an NVRTC whose output this driver and card can run.
  Compiler(const std::string& library, int architecture, int driver_major_version);

  static std::string cache_key(int architecture, int driver_major_version);

  // A cubin, or PTX for the driver to translate if the card is newer than the compiler.
  [[nodiscard]] std::string compile(const std::string& source, const std::string& label) const;

 private:
  ProgramCompiler program_{};
  std::vector<std::string> options_;
};

}  // namespace axfold::detail::gpu::cuda
