#include "gpu/driver/hip/compiler.hpp"

#include <vector>

#include "base/environment.hpp"
#include "gpu/driver/hip/abi.hpp"
#include "gpu/driver/shared_library.hpp"

namespace axfold::detail::gpu::hip {
namespace {

std::vector<std::string> options_for(const std::string& target) {
  return {"-std=c++20",
          "-O3",
          "-ffp-contract=off",
          "-fhip-fp32-correctly-rounded-divide-sqrt",
          "-fno-gpu-flush-denormals-to-zero",
          "--gpu-architecture=" + target};
}

// The names to try, best first. PyTorch's wheels drop the version from their copies' names.
std::vector<std::string> candidates(const Installation& runtime) {
  const std::string name = text("libhiprtc.so.", runtime.major_version());
  return {runtime.directory / name, runtime.directory / "libhiprtc.so", name};
}

Compiler find_compiler(const Installation& runtime) {
  const std::string chosen = environment("AXFOLD_HIPRTC");
  std::string reasons;
  for (const std::string& name : chosen.empty() ? candidates(runtime) : std::vector{chosen}) {
    try {
      return Compiler(name);
    } catch (const Error& error) {
      reasons += text(reasons.empty() ? "" : "; ", error.what());
    }
  }
  if (!chosen.empty()) {
    fail(Error::Kind::device, "AXFOLD_HIPRTC names no usable hipRTC (", reasons,
         "); set it to the path of libhiprtc.so, or unset it to have one found");
  }
  fail(Error::Kind::device, "found no usable hipRTC, which compiles the GPU kernels (", reasons,
       "); install that of ROCm ", runtime.major_version(),
       ", or set AXFOLD_HIPRTC to the path of libhiprtc.so");
}

}  // namespace

const Compiler& Compiler::of(const Installation& runtime) {
  static const Compiler compiler = find_compiler(runtime);
  return compiler;
}

Compiler::Compiler(const std::string& library) {
  const SharedLibrary opened(library);
  Hiprtc api;
#define AXFOLD_BIND(name, ...) opened.bind(api.name, "hiprtc" #name);
  AXFOLD_HIPRTC_FUNCTIONS(AXFOLD_BIND)
#undef AXFOLD_BIND
  program_ = {.name = "hipRTC",
              .create = api.CreateProgram,
              .destroy = api.DestroyProgram,
              .compile = api.CompileProgram,
              .log = {api.GetProgramLogSize, api.GetProgramLog},
              .image = {api.GetCodeSize, api.GetCode}};
  debug_log("using hipRTC from ", SharedLibrary::file_of(api.CreateProgram));
}

std::string Compiler::cache_key(const std::string& target, const Installation& runtime) {
  return text("HIP ", runtime.version, ' ',
              compilation_key(options_for(target), environment("AXFOLD_HIPRTC")));
}

std::string Compiler::compile(const std::string& target, const std::string& source,
                              const std::string& label) const {
  return program_.run(options_for(target), source, label);
}

}  // namespace axfold::detail::gpu::hip
