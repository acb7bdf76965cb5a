// A stand-in for NVRTC and hipRTC. Its "cubin" is a shared object from the host's compiler. The
// real NVRTC, if there is one, must accept the source as well, and so must the hipRTC that
// AXFOLD_EMULATOR_HIPRTC names. AXFOLD_EMULATOR_SOURCES names a directory to save each source in.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <future>
#include <map>
#include <mutex>
#include <sstream>
#include <vector>

#include "base/environment.hpp"
#include "gpu/driver/cuda/abi.hpp"
#include "gpu/driver/hip/abi.hpp"
#include "gpu/driver/shared_library.hpp"
#include "interface.hpp"
#include "sanitizers.hpp"
#include "settings.hpp"

namespace axfold::emulator {
namespace {

namespace fs = std::filesystem;
using namespace detail::gpu::cuda;
using detail::text;
using detail::gpu::Handle;
using detail::gpu::Status;
using detail::gpu::hip::Hiprtc;

constexpr Status kCompilationFailed = 6;

struct Program {
  std::string source;
  std::string name;
  std::vector<std::string> header_names;
  std::vector<std::string> header_texts;
  std::string log;
  std::string image;
};

Program& program_of(Handle handle) { return *static_cast<Program*>(handle); }

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::string read_file(const fs::path& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

void write_file(const fs::path& path, const std::string& contents) {
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << contents;
}

Nvrtc load_real_nvrtc() {
  const fs::path path = AXFOLD_REAL_NVRTC;
  const detail::gpu::SharedLibrary library(path);
  Nvrtc api;
#define AXFOLD_BIND(name, ...) library.bind(api.name, "nvrtc" #name);
  AXFOLD_NVRTC_FUNCTIONS(AXFOLD_BIND)
#undef AXFOLD_BIND
  dlopen((path.parent_path() / "libnvrtc-builtins.so").c_str(), RTLD_LAZY);
  return api;
}

Hiprtc load_real_hiprtc(const std::string& path) {
  const detail::gpu::SharedLibrary library(path);
  Hiprtc api;
#define AXFOLD_BIND(name, ...) library.bind(api.name, "hiprtc" #name);
  AXFOLD_HIPRTC_FUNCTIONS(AXFOLD_BIND)
#undef AXFOLD_BIND
  return api;
}

// NVRTC spends nine tenths of its time after parsing, instantiating and type checking, on machine
// code that nothing here runs. So a process asks for that of every eighth kernel of each kind, from
// the first on, and never for warps that no CUDA card has.
bool wants_machine_code(const std::string& source) {
  static std::mutex mutex;
  static std::map<std::string, int> seen;
  const std::size_t start = std::min(source.find("KernelKind::"), source.size());
  const std::string kind = source.substr(start, source.find(',', start) - start);
  const std::scoped_lock lock(mutex);
  return warp_size() == 32 && seen[kind]++ % 8 == 0;
}

using Options = std::vector<const char*>;

// Returns the real compiler's log if it refuses the source.
template <class RealApi>
std::string check_with(const RealApi& api, const char* name, Program& program,
                       const Options& options) {
  Handle real = nullptr;
  api.CreateProgram(&real, program.source.c_str(), program.name.c_str(),
                    static_cast<int>(program.header_names.size()),
                    pointers_to(program.header_texts).data(),
                    pointers_to(program.header_names).data());
  std::string log;
  if (api.CompileProgram(real, static_cast<int>(options.size()), options.data()) != kSuccess) {
    std::size_t size = 0;
    api.GetProgramLogSize(real, &size);
    log.resize(size);
    api.GetProgramLog(real, log.data());
    log.insert(0, text("from the real ", name, ":\n"));
  }
  api.DestroyProgram(&real);
  return log;
}

std::string check_with_real_nvrtc(Program& program, Options options) {
  if (std::string_view(AXFOLD_REAL_NVRTC).empty()) return "";
  if (__lsan_disable != nullptr) __lsan_disable();  // What NVRTC leaks is not the library's fault.
  static const Nvrtc api = load_real_nvrtc();
  std::pair<int, int> version;
  api.Version(&version.first, &version.second);
  if (version >= std::pair(12, 9)) {
    // NVRTC's own cache calls private parts of the driver, which the emulator lacks.
    options.push_back("--no-cache");
    if (!wants_machine_code(program.source)) options.push_back("--fdevice-syntax-only");
  }
  std::string log = check_with(api, "NVRTC", program, options);
  if (__lsan_enable != nullptr) __lsan_enable();
  return log;
}

std::string check_with_real_hiprtc(Program& program, const Options& options) {
  const std::string path = detail::environment("AXFOLD_EMULATOR_HIPRTC");
  return path.empty() ? "" : check_with(load_real_hiprtc(path), "hipRTC", program, options);
}

// Few tests run a kernel long enough to repay optimising it, or even inlining.
std::vector<std::string> host_command(const fs::path& directory, bool is_hip) {
  std::vector<std::string> command{AXFOLD_HOST_COMPILER,
                                   "-std=c++20",
                                   "-Og",
                                   "-Dalways_inline=unused",
                                   "-w",
                                   "-pipe",
                                   "-ffp-contract=off",
                                   "-fno-math-errno",
                                   "-fno-exceptions",
                                   "-fvisibility=hidden",
                                   "-fPIC",
                                   "-shared",
                                   "-nostdlib",
                                   "-include",
                                   AXFOLD_PRELUDE,
                                   "-I",
                                   directory,
                                   directory / "kernel.cpp",
                                   "-o",
                                   directory / "kernel.so",
                                   "-lm",
                                   "-lgcc"};
  if (is_hip) {
    command.insert(command.end(),
                   {"-D__HIP__", "-D__HIPCC_RTC__", text("-DAXFOLD_WAVEFRONT=", warp_size())});
  }
  if (has_ubsan()) {
    command.insert(command.end(), {"-fsanitize=undefined", "-fno-sanitize-recover=all"});
  } else {
    command.insert(command.end(), {"-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"});
  }
  if (has_asan()) {
    // Looking for use after return would map a second stack for every thread of every block.
#if defined(__clang__)
    command.emplace_back("-fsanitize-address-use-after-return=never");
#else
    command.emplace_back("--param=asan-use-after-return=0");
#endif
    command.emplace_back("-fsanitize=address");
  }
  return command;
}

bool run(std::vector<std::string> command, const fs::path& log) {
  // The rest of this process's environment, such as a preloaded sanitizer, is not for a compiler.
  std::vector<std::string> environment{"PATH=" + detail::environment("PATH") + ":/usr/bin",
                                       text("TMPDIR=", log.parent_path().string())};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  const int error = posix_spawn(&child, command.front().c_str(), &actions, nullptr,
                                pointers_to(command).data(), pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return false;
  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

// Sets the program's image, or returns the compiler's log.
std::string compile_for_host(Program& program, bool is_hip) {
  std::string name = fs::temp_directory_path() / "axfold-emulated-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) return "could not make " + name;
  const fs::path directory = name;
  for (std::size_t i = 0; i < program.header_names.size(); ++i) {
    write_file(directory / program.header_names[i], program.header_texts[i]);
  }
  write_file(directory / "kernel.cpp",
             program.source +
                 "\nconstinit axfold::emulator::Interface axfold_emulated_kernel ="
                 " axfold::emulator::interface_of<axfold_kernel>();\n");
  std::string log;
  if (run(host_command(directory, is_hip), directory / "log")) {
    const std::string object = read_file(directory / "kernel.so");
    const ImageHeader header{ImageHeader::kMagic, object.size()};
    program.image.assign(reinterpret_cast<const char*>(&header), sizeof header).append(object);
  } else {
    log = "from " AXFOLD_HOST_COMPILER ":\n" + read_file(directory / "log");
  }
  fs::remove_all(directory);
  return log;
}

Status compile(Program& program, const Options& options, bool is_hip) {
  if (const fs::path saved = detail::environment("AXFOLD_EMULATOR_SOURCES"); !saved.empty()) {
    write_file(saved / text(std::hash<std::string>{}(program.source), ".cu"), program.source);
  }
  auto host_log = std::async(std::launch::async, compile_for_host, std::ref(program), is_hip);
  program.log =
      is_hip ? check_with_real_hiprtc(program, options) : check_with_real_nvrtc(program, options);
  if (program.log.empty()) program.log = host_log.get();
  return program.log.empty() ? kSuccess : kCompilationFailed;
}

Status set(auto* result, auto value) {
  *result = value;
  return kSuccess;
}

Status copy_out(const std::string& bytes, char* to) {
  std::memcpy(to, bytes.c_str(), bytes.size() + 1);
  return kSuccess;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// Makes a definition that differs from the library's declaration an error.
#define AXFOLD_DECLARE(name, ...) Status nvrtc##name(__VA_ARGS__);
AXFOLD_NVRTC_FUNCTIONS(AXFOLD_DECLARE)
#undef AXFOLD_DECLARE

Status nvrtcVersion(int* major, int* minor) {
  *major = cuda_version();
  return set(minor, 0);
}

Status nvrtcGetNumSupportedArchs(int* count) { return set(count, 1); }
Status nvrtcGetSupportedArchs(int* architectures) { return set(architectures, 90); }

Status nvrtcCreateProgram(Handle* handle, const char* source, const char* name, int count,
                          const char* const* texts, const char* const* names) {
  return set(handle,
             new Program{source, name, {names, names + count}, {texts, texts + count}, {}, {}});
}

Status nvrtcDestroyProgram(Handle* handle) {
  delete &program_of(*handle);
  return set(handle, nullptr);
}

Status nvrtcCompileProgram(Handle handle, int option_count, const char* const* options) {
  return compile(program_of(handle), {options, options + option_count}, false);
}

Status nvrtcGetProgramLogSize(Handle handle, std::size_t* size) {
  return set(size, program_of(handle).log.size() + 1);
}

Status nvrtcGetProgramLog(Handle handle, char* log) {
  return copy_out(program_of(handle).log, log);
}

Status nvrtcGetCUBINSize(Handle handle, std::size_t* size) {
  return set(size, program_of(handle).image.size() + 1);
}

Status nvrtcGetCUBIN(Handle handle, char* image) {
  return copy_out(program_of(handle).image, image);
}

// The emulated card is never newer than this compiler.
Status nvrtcGetPTXSize(Handle, std::size_t*) { return kCompilationFailed; }
Status nvrtcGetPTX(Handle, char*) { return kCompilationFailed; }

#define AXFOLD_DECLARE(name, ...) Status hiprtc##name(__VA_ARGS__);
AXFOLD_HIPRTC_FUNCTIONS(AXFOLD_DECLARE)
#undef AXFOLD_DECLARE

Status hiprtcCreateProgram(Handle* handle, const char* source, const char* name, int count,
                           const char* const* texts, const char* const* names) {
  return nvrtcCreateProgram(handle, source, name, count, texts, names);
}

Status hiprtcCompileProgram(Handle handle, int option_count, const char* const* options) {
  return compile(program_of(handle), {options, options + option_count}, true);
}

Status hiprtcDestroyProgram(Handle* handle) { return nvrtcDestroyProgram(handle); }
Status hiprtcGetProgramLogSize(Handle handle, std::size_t* size) {
  return nvrtcGetProgramLogSize(handle, size);
}
Status hiprtcGetProgramLog(Handle handle, char* log) { return nvrtcGetProgramLog(handle, log); }
Status hiprtcGetCodeSize(Handle handle, std::size_t* size) {
  return nvrtcGetCUBINSize(handle, size);
}
Status hiprtcGetCode(Handle handle, char* image) { return nvrtcGetCUBIN(handle, image); }

}  // extern "C"
#pragma GCC visibility pop

}  // namespace axfold::emulator
