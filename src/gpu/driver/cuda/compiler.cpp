#include "gpu/driver/cuda/compiler.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <mutex>

#include "base/environment.hpp"
#include "gpu/driver/cuda/abi.hpp"
#include "gpu/driver/runtime.hpp"
#include "gpu/driver/shared_library.hpp"

namespace axfold::detail::gpu {
namespace cuda {
namespace {

namespace fs = std::filesystem;

constexpr std::array kMajorVersions{13, 12};

struct Registry {
  std::mutex mutex;
  std::vector<fs::path> extra_directories;
  std::map<int, Compiler> by_architecture;
};

Registry& registry() {
  static auto* const instance = new Registry;  // other threads may compile during exit
  return *instance;
}

void require(Status status, const char* function) {
  if (status != kSuccess) fail(Error::Kind::device, function, " failed with status ", status);
}

// The names to try, best first.
std::vector<std::string> candidates(const std::vector<fs::path>& extra_directories) {
  std::vector<std::string> names;
  names.reserve(kMajorVersions.size());
  for (const int major : kMajorVersions) names.push_back(text("libnvrtc.so.", major));
  std::vector<std::string> found;
  for (const bool loaded : {true, false}) {
    for (const std::string& name : names) {
      if (SharedLibrary::is_loaded(name) == loaded) found.push_back(name);
    }
  }

  std::vector<fs::path> directories;
  for (const fs::path toolkit :
       {environment("CUDA_HOME"), environment("CUDA_PATH"), std::string("/usr/local/cuda")}) {
    if (!toolkit.empty())
      directories.insert(directories.end(), {toolkit / "lib64", toolkit / "lib"});
  }
  directories.insert(directories.end(), extra_directories.begin(), extra_directories.end());
  for (const fs::path& directory : directories) {
    for (const std::string& name : names) {
      std::error_code unreadable;
      if (fs::exists(directory / name, unreadable)) found.push_back(directory / name);
    }
  }
  return found;
}

Compiler find_compiler(int architecture, int driver_major,
                       const std::vector<fs::path>& extra_directories) {
  const std::string chosen = environment("AXFOLD_NVRTC");
  std::string reasons;
  for (const std::string& name :
       chosen.empty() ? candidates(extra_directories) : std::vector{chosen}) {
    try {
      return {name, architecture, driver_major};
    } catch (const Error& error) {
      reasons += text(reasons.empty() ? "" : "; ", error.what());
    }
  }
  if (!chosen.empty()) {
    fail(Error::Kind::device, "AXFOLD_NVRTC names no usable NVRTC (", reasons,
         "); set it to the path of libnvrtc.so, or unset it to have one found");
  }
  constexpr int kOldestCardOfCuda13 = 75;
  const bool takes_13 = driver_major >= 13 && architecture >= kOldestCardOfCuda13;
  fail(Error::Kind::device, "found no usable NVRTC, which compiles the GPU kernels (", reasons,
       "); install the CUDA ", takes_13 ? 13 : 12, " toolkit or, for Python, the package ",
       takes_13 ? "nvidia-cuda-nvrtc" : "nvidia-cuda-nvrtc-cu12",
       ", or set AXFOLD_NVRTC to the path of libnvrtc.so");
}

// The card's architecture, or else the newest before it that NVRTC knows; 0 if there is none.
int nearest_architecture(const Nvrtc& api, int architecture) {
  int count = 0;
  require(api.GetNumSupportedArchs(&count), "nvrtcGetNumSupportedArchs");
  std::vector<int> known(static_cast<std::size_t>(count));
  require(api.GetSupportedArchs(known.data()), "nvrtcGetSupportedArchs");
  int nearest = 0;
  for (const int each : known) {
    if (each <= architecture) nearest = std::max(nearest, each);
  }
  return nearest;
}

// NVRTC asks the loader for its built-ins by name, which fails outside the loader's path unless
// they are loaded already. If they are not beside it, its own search and message apply.
void preload_builtins(const fs::path& nvrtc, int major, int minor) {
  const fs::path builtins = nvrtc.parent_path() / text("libnvrtc-builtins.so.", major, '.', minor);
  dlopen(builtins.c_str(), RTLD_LAZY | RTLD_LOCAL);
}

std::vector<std::string> common_options() {
  std::vector<std::string> options{"--std=c++20",     "--device-as-default-execution-space",
                                   "--fmad=false",    "--device-int128",
                                   "--prec-div=true", "--prec-sqrt=true",
                                   "--ftz=false"};
  if (debugging()) options.emplace_back("--generate-line-info");
  return options;
}

}  // namespace

const Compiler& Compiler::for_architecture(int architecture, int driver_major_version) {
  auto& [mutex, extra_directories, compilers] = registry();
  const std::scoped_lock lock(mutex);
  if (!compilers.contains(architecture)) {
    compilers.emplace(architecture,
                      find_compiler(architecture, driver_major_version, extra_directories));
  }
  return compilers.at(architecture);
}

std::string Compiler::cache_key(int architecture, int driver_major_version) {
  return text("sm_", architecture, " CUDA ", driver_major_version, ' ',
              compilation_key(common_options(), environment("AXFOLD_NVRTC")));
}

Compiler::Compiler(const std::string& library, int architecture, int driver_major_version) {
  const SharedLibrary opened(library);
  Nvrtc api;
#define AXFOLD_BIND(name, ...) opened.bind(api.name, "nvrtc" #name);
  AXFOLD_NVRTC_FUNCTIONS(AXFOLD_BIND)
#undef AXFOLD_BIND

  int major = 0;
  int minor = 0;
  require(api.Version(&major, &minor), "nvrtcVersion");
  const std::string version = text("NVRTC ", major, '.', minor);
  if (major < kMajorVersions.back() || major > driver_major_version) {
    fail(Error::Kind::device, library, " is ", version, ", but this driver needs a version from ",
         kMajorVersions.back(), " to ", driver_major_version);
  }
  const int target = nearest_architecture(api, architecture);
  if (target == 0) {
    fail(Error::Kind::device, library, " is ", version, ", which no longer supports sm_",
         architecture);
  }
  const bool knows_card = target == architecture;
  using Output = ProgramCompiler::Output;
  program_ = {.name = "NVRTC",
              .create = api.CreateProgram,
              .destroy = api.DestroyProgram,
              .compile = api.CompileProgram,
              .log = {api.GetProgramLogSize, api.GetProgramLog},
              .image = knows_card ? Output{api.GetCUBINSize, api.GetCUBIN}
                                  : Output{api.GetPTXSize, api.GetPTX}};

  options_ = common_options();
  options_.push_back(text("--gpu-architecture=", knows_card ? "sm_" : "compute_", target));

  const fs::path file = SharedLibrary::file_of(api.Version);
  preload_builtins(file, major, minor);
  debug_log("using ", version, " from ", file, " with ", options_.back());
}

std::string Compiler::compile(const std::string& source, const std::string& label) const {
  return program_.run(options_, source, label);
}

}  // namespace cuda

void add_compiler_directory(const std::string& directory) {
  const std::scoped_lock lock(cuda::registry().mutex);
  cuda::registry().extra_directories.emplace_back(directory);
}

}  // namespace axfold::detail::gpu
