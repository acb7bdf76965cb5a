#include "gpu/driver/disk_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <iomanip>
#include <system_error>
#include <vector>

#include "base/environment.hpp"

namespace axfold::detail::gpu {
namespace {

namespace fs = std::filesystem;

// Begins the name of every entry and temporary file. Eviction touches nothing else.
constexpr std::string_view kPrefix = "axfold-kernel-";
constexpr std::size_t kDigestLength = 16;

// 64-bit FNV-1a, in hexadecimal.
std::string digest_of(std::string_view bytes) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3;
  return text(std::hex, std::setfill('0'), std::setw(kDigestLength), hash);
}

std::string heading_of(std::string_view key) { return text('\n', key.size(), '\n', key); }

struct File {
  explicit File(int opened) : descriptor(opened) {}
  ~File() {
    if (descriptor >= 0) close(descriptor);
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  const int descriptor;
};

// Empty if it cannot be read, or is another user's: its contents will be run.
std::string read_own_file(const fs::path& path, std::uintmax_t max_bytes) {
  const File file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.descriptor < 0 || fstat(file.descriptor, &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_uid != geteuid() || std::cmp_greater(status.st_size, max_bytes)) {
    return {};
  }
  std::string bytes(static_cast<std::size_t>(status.st_size), '\0');
  if (read(file.descriptor, bytes.data(), bytes.size()) != status.st_size) return {};
  return bytes;
}

void make_private_directories(const fs::path& directory) {
  fs::path partial;
  for (const fs::path& part : directory) mkdir((partial /= part).c_str(), S_IRWXU);
}

// Sets errno on failure. A file torn by a power cut fails its checksum, so nothing is flushed.
bool replace_file(const fs::path& path, std::string_view bytes) {
  std::string temporary = path.string() + ".XXXXXX";
  const File file(mkostemp(temporary.data(), O_CLOEXEC));
  if (file.descriptor < 0) return false;
  if (std::cmp_equal(write(file.descriptor, bytes.data(), bytes.size()), bytes.size()) &&
      std::rename(temporary.c_str(), path.c_str()) == 0) {
    return true;
  }
  const int cause = errno;
  unlink(temporary.c_str());
  errno = cause;
  return false;
}

}  // namespace

fs::path DiskCache::default_directory() {
  if (fs::path chosen = environment("AXFOLD_CACHE_DIR"); !chosen.empty()) return chosen;
  if (const fs::path xdg = environment("XDG_CACHE_HOME"); xdg.is_absolute()) return xdg / "axfold";
  if (const fs::path home = environment("HOME"); !home.empty()) return home / ".cache" / "axfold";
  return {};
}

fs::path DiskCache::path_of(std::string_view key) const {
  return directory_ / text(kPrefix, digest_of(key));
}

std::optional<std::string> DiskCache::find(std::string_view key) const {
  if (directory_.empty()) return std::nullopt;
  const fs::path path = path_of(key);
  const std::string entry = read_own_file(path, capacity_);
  if (entry.size() < kDigestLength) return std::nullopt;
  const std::string_view body = std::string_view(entry).substr(kDigestLength);
  const std::string heading = heading_of(key);
  if (!entry.starts_with(digest_of(body)) || !body.starts_with(heading)) return std::nullopt;
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);  // Eviction goes by this time.
  return std::string(body.substr(heading.size()));
}

void DiskCache::store(std::string_view key, std::string_view value) const {
  if (directory_.empty()) return;
  make_private_directories(directory_);
  const std::string body = heading_of(key).append(value);
  if (replace_file(path_of(key), digest_of(body) + body)) {
    evict();
  } else {
    debug_log("cannot write to the kernel cache ", directory_, ": ",
              std::generic_category().message(errno));
  }
}

void DiskCache::evict() const {
  struct Entry {
    fs::file_time_type used;
    std::uintmax_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::uintmax_t total = 0;
  std::error_code error;
  for (fs::directory_iterator file(directory_, error); !error && file != fs::directory_iterator();
       file.increment(error)) {
    if (!file->path().filename().string().starts_with(kPrefix)) continue;
    std::error_code vanished;
    Entry entry{file->last_write_time(vanished), file->file_size(vanished), file->path()};
    if (vanished) continue;
    total += entry.bytes;
    entries.push_back(std::move(entry));
  }
  if (total <= capacity_) return;
  std::ranges::sort(entries, {}, &Entry::used);
  for (auto entry = entries.begin(); total > capacity_; ++entry) {
    fs::remove(entry->path, error);
    total -= entry->bytes;
  }
}

}  // namespace axfold::detail::gpu
