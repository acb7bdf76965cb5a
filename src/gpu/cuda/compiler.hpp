// NVRTC: finding one that suits the driver and the card, and compiling with it.
#pragma once

#include <string>
#include <vector>

#include "gpu/cuda/abi.hpp"

namespace axfold::detail::gpu::cuda {

class Compiler {
 public:
  // It lasts as long as the process. A search that fails is repeated by the next call.
  static const Compiler& for_architecture(int architecture);

  // Throws unless `library` is an NVRTC whose output this driver and card can run.
  Compiler(const std::string& library, int architecture, int driver_major_version);

  // Everything but the source that decides what `compile` returns.
  [[nodiscard]] const std::string& identity() const { return identity_; }

  // A cubin, or PTX for the driver to translate if the card is newer than the compiler.
  [[nodiscard]] std::string compile(const std::string& source, const std::string& label) const;

 private:
  Nvrtc api_;
  bool knows_card_ = false;
  std::vector<std::string> options_;
  std::string identity_;
};

}  // namespace axfold::detail::gpu::cuda
