#include "gpu/driver/disk_cache.hpp"

#include <unistd.h>

#include <chrono>
#include <thread>

#include "support.hpp"

namespace axfold::test {
namespace {

using gpu::DiskCache;
using namespace std::literals;

constexpr uid_t kNobody = 65534;

class Cache : public testing::Test {
 protected:
  [[nodiscard]] fs::path only_entry() const {
    const auto files = files_in(directory);
    EXPECT_EQ(files.size(), 1U);
    return files.at(0);
  }

  const TemporaryDirectory root;
  const fs::path directory = root.path() / "made" / "cache";
  const DiskCache cache{directory};
};

TEST_F(Cache, ReturnsWhatWasStoredUnderTheSameKey) {
  EXPECT_EQ(cache.find("key"), std::nullopt);
  cache.store("key", "bytes\0\n\xFF"sv);
  EXPECT_EQ(cache.find("key"), "bytes\0\n\xFF"s);
  EXPECT_EQ(cache.find("other key"), std::nullopt);
}

TEST_F(Cache, IsPrivate) {
  cache.store("key", "value");
  EXPECT_EQ(fs::status(directory.parent_path()).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(directory).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(only_entry()).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Cache, MissesOnAnyDamageAndRecovers) {
  cache.store("key", "value");
  const fs::path entry = only_entry();
  const std::string whole = read_file(entry);
  for (std::size_t at = 0; at < whole.size(); ++at) {
    write_file(entry, whole.substr(0, at));
    EXPECT_EQ(cache.find("key"), std::nullopt) << "cut at " << at;
    std::string flipped = whole;
    flipped[at] ^= 1;
    write_file(entry, flipped);
    EXPECT_EQ(cache.find("key"), std::nullopt) << "flipped at " << at;
  }
  write_file(entry, whole + '\0');
  EXPECT_EQ(cache.find("key"), std::nullopt);
  cache.store("key", "value");
  EXPECT_EQ(cache.find("key"), "value");
}

TEST_F(Cache, MissesOnAnotherKeysEntry) {
  cache.store("key", "value");
  const std::string foreign = read_file(only_entry());
  fs::remove(only_entry());
  cache.store("yek", "eulav");
  write_file(only_entry(), foreign);
  EXPECT_EQ(cache.find("yek"), std::nullopt);
}

TEST_F(Cache, MissesOnAnotherUsersEntry) {
  cache.store("key", "value");
  if (geteuid() != 0 || chown(only_entry().c_str(), kNobody, kNobody) != 0) {
    GTEST_SKIP() << "only root can give a file away";
  }
  EXPECT_EQ(cache.find("key"), std::nullopt);
}

TEST_F(Cache, LeavesNothingBehindWhenAnEntryCannotBeReplaced) {
  cache.store("key", "value");
  const fs::path entry = only_entry();
  fs::remove(entry);
  fs::create_directory(entry);
  cache.store("key", "value");
  EXPECT_EQ(cache.find("key"), std::nullopt);
  EXPECT_EQ(only_entry(), entry);
}

TEST_F(Cache, KeepsNothingWithoutAUsableDirectory) {
  write_file(root.path() / "file", "text");
  for (const fs::path& unusable : {fs::path(), root.path() / "file", root.path() / "file" / "in"}) {
    DiskCache(unusable).store("key", "value");
    EXPECT_EQ(DiskCache(unusable).find("key"), std::nullopt) << unusable;
  }
  EXPECT_EQ(read_file(root.path() / "file"), "text");
}

TEST_F(Cache, StillServesFromAReadOnlyDirectory) {
  // Permissions do not bind root.
  const bool as_root = geteuid() == 0;
  if (as_root && (chown(root.path().c_str(), kNobody, kNobody) != 0 || seteuid(kNobody) != 0)) {
    GTEST_SKIP() << "there is no other user to be";
  }
  cache.store("old", "value");
  fs::permissions(directory, fs::perms::owner_write, fs::perm_options::remove);
  cache.store("new", "value");
  EXPECT_EQ(cache.find("old"), "value");
  EXPECT_EQ(cache.find("new"), std::nullopt);
  fs::permissions(directory, fs::perms::owner_all);
  ASSERT_TRUE(!as_root || seteuid(0) == 0);
}

TEST_F(Cache, EvictsOnlyItsOwnEntriesLeastRecentlyUsedFirst) {
  const DiskCache small(directory, 2500);
  const std::string value(1000, 'v');
  const auto let_an_hour_pass = [&] {
    for (const fs::path& file : files_in(directory)) {
      fs::last_write_time(file, fs::last_write_time(file) - 1h);
    }
  };
  small.store("first", value);
  write_file(directory / "notes.txt", std::string(5000, 'n'));
  let_an_hour_pass();
  small.store("second", value);
  let_an_hour_pass();
  EXPECT_EQ(small.find("first"), value);
  small.store("third", value);
  EXPECT_EQ(small.find("second"), std::nullopt);
  EXPECT_EQ(small.find("first"), value);
  EXPECT_EQ(small.find("third"), value);
  EXPECT_TRUE(fs::exists(directory / "notes.txt"));
}

TEST_F(Cache, NeverShowsAHalfWrittenEntry) {
  constexpr std::size_t kBytes = 100'000;
  std::vector<std::jthread> writers;
  for (const char letter : "abcd"sv) {
    writers.emplace_back([&, letter] {
      for (int round = 0; round < 25; ++round) {
        cache.store("key", std::string(kBytes, letter));
        const std::string found = cache.find("key").value_or("missing");
        EXPECT_TRUE(found == std::string(kBytes, found.front()));
      }
    });
  }
  writers.clear();
  EXPECT_EQ(files_in(directory).size(), 1U);
}

}  // namespace
}  // namespace axfold::test
