// Compiled kernels, kept between processes. Whatever goes wrong here is a miss, never an error.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace axfold::detail::gpu {

// An entry is one file, which holds a checksum, its whole key and its value, and appears by a
// rename. So processes share a directory without locks.
class DiskCache {
 public:
  static constexpr std::uintmax_t kDefaultCapacity = std::uintmax_t{256} << 20;

  // AXFOLD_CACHE_DIR, else XDG_CACHE_HOME/axfold, else ~/.cache/axfold, else empty.
  static std::filesystem::path default_directory();

  // With an empty path it keeps nothing.
  explicit DiskCache(std::filesystem::path directory = default_directory(),
                     std::uintmax_t capacity = kDefaultCapacity)
      : directory_(std::move(directory)), capacity_(capacity) {}

  [[nodiscard]] std::optional<std::string> find(std::string_view key) const;

  // Evicts the entries used longest ago, to stay within the capacity in bytes.
  void store(std::string_view key, std::string_view value) const;

 private:
  [[nodiscard]] std::filesystem::path path_of(std::string_view key) const;
  void evict() const;

  std::filesystem::path directory_;
  std::uintmax_t capacity_;
};

}  // namespace axfold::detail::gpu
