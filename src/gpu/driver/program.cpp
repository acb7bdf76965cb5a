#include "gpu/driver/program.hpp"

#include <sys/stat.h>

#include <memory>
#include <vector>

#include "base/fail.hpp"
#include "base/float_environment.hpp"
#include "gpu/driver/embedded_headers.hpp"

namespace axfold::detail::gpu {

std::string ProgramCompiler::run(std::span<const std::string> options, const std::string& source,
                                 const std::string& label) const {
  const auto require = [&](Status status, const char* action) {
    if (status == abi::kSuccess) return;
    fail(Error::Kind::device, name, " could not ", action, " (status ", status, ")");
  };
  const DefaultFloatEnvironment float_environment;  // constants are folded on this thread
  const EmbeddedHeaders headers = embedded_headers();
  Handle program = nullptr;
  require(
      create(&program, source.c_str(), "axfold_kernel.cu", static_cast<int>(headers.names.size()),
             headers.texts.data(), headers.names.data()),
      "start a program");
  const std::unique_ptr<Handle, decltype(destroy)> owner(&program, destroy);
  const auto contents_of = [&](const Output& output) {
    std::size_t size = 0;
    require(output.size(program, &size), "measure its output");
    std::string contents(size, '\0');
    require(output.read(program, contents.data()), "give its output");
    return contents;
  };

  std::vector<const char*> pointers;
  pointers.reserve(options.size());
  for (const std::string& option : options) pointers.push_back(option.c_str());
  if (const Status status = compile(program, static_cast<int>(pointers.size()), pointers.data());
      status != abi::kSuccess) {
    fail(Error::Kind::device, "could not compile the kernel ", label, " (", name, " status ",
         status, "):\n", contents_of(log).c_str());
  }
  return contents_of(image);
}

std::string compilation_key(std::span<const std::string> options, const std::string& chosen) {
  std::string key = embedded_headers().digest;
  for (const std::string& option : options) key += ' ' + option;
  if (chosen.empty()) return key;
  struct stat file{};  // which changes when the file is replaced
  stat(chosen.c_str(), &file);
  return text(key, ' ', chosen, ' ', file.st_size, ' ', file.st_mtime);
}

}  // namespace axfold::detail::gpu
