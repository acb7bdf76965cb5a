#include "axfold/detail/host/ranks.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <cstring>
#include <exception>
#include <new>
#include <numeric>
#include <string_view>

#include "base/fail.hpp"
#include "chunks/checksum.hpp"

namespace axfold::detail {
namespace {

template <class T>
T read(const char* from) {
  T value;
  std::memcpy(static_cast<void*>(&value), from, sizeof(T));
  return value;
}

template <class T>
void write(char* to, const T& value) {
  std::memcpy(to, &value, sizeof(T));
}

// What some neighbouring ranks have to say: the first failure, or else what they agree on.
struct Report {
  uint32 digest = 0;  // of all of the words, which may be cut short
  int32 rank = 0;
  int32 has_failed = 0;
  Error::Kind kind = Error::Kind::value;
  std::array<char, Ranks::kUnitBytes - 16> words{};

  void say(std::string_view given) {
    digest = checksum(given);
    words = {};
    given.copy(words.data(), words.size() - 1);
  }

  void say_failure(Error::Kind failure, std::string_view message) {
    has_failed = 1;
    kind = failure;
    say(message);
  }

  static void combine(const char* left_bytes, char* right_bytes) {
    auto left = read<Report>(left_bytes);
    const auto right = read<Report>(right_bytes);
    if (left.has_failed == 0 && right.has_failed != 0) return;
    if (left.has_failed == 0 && left.digest != right.digest) {
      left.say_failure(Error::Kind::value,
                       text("rank ", right.rank, " has ", right.words.data(),
                            "; expected what rank ", left.rank, " has, ", left.words.data()));
    }
    write(right_bytes, left);
  }
};
static_assert(sizeof(Report) == Ranks::kUnitBytes);

// Every rank runs step(report), and then all of them return or all of them throw.
template <class Step>
void agree(Ranks& ranks, std::string_view operation, const Step& step) {
  Report own{.rank = ranks.rank};
  std::exception_ptr failure;
  const auto note = [&](Error::Kind kind, std::string_view message) {
    failure = std::current_exception();
    own.say_failure(kind, text("rank ", own.rank, " failed: ", message));
  };
  try {
    step(own);
  } catch (const Error& error) {
    note(error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    note(Error::Kind::memory, "out of memory");
  } catch (const std::exception& error) {
    note(Error::Kind::value, error.what());
  } catch (...) {
    note(Error::Kind::value, "an exception was thrown");
  }
  Report all;
  ranks.reduce({reinterpret_cast<const char*>(&own), sizeof(Report)},
               {reinterpret_cast<char*>(&all), sizeof(Report)}, Report::combine, std::nullopt);
  if (failure) std::rethrow_exception(failure);
  if (all.has_failed != 0) fail(all.kind, operation, ": ", all.words.data());
}

// It saturates, and an accumulator refuses so late a start.
int64 total_of(std::span<const int64> rows) {
  return std::accumulate(rows.begin(), rows.end(), int64{0}, [](int64 sum, int64 more) {
    return sum + std::min(more, INT64_MAX - sum);
  });
}

// A message with the subtrees of any neighbouring ranks: a header, then their state buffers.
class Parcels {
 public:
  Parcels(const Subtrees& model, std::span<const int64> rows)
      : model_(model), buffer_bytes_(static_cast<std::size_t>(model.joiner()->buffer_bytes())) {
    const auto row_length = static_cast<uint64>(model.known_form().row_length);
    const auto positions = static_cast<uint64>(total_of(rows)) * row_length;
    if (positions == 0) return;
    // No subtree is shorter than what divides every share.
    const uint64 row_bits =
        std::accumulate(rows.begin(), rows.end(), uint64{0}, std::bit_or<uint64>{});
    const int shortest = std::countr_zero(row_bits) + std::countr_zero(row_length);
    max_subtrees_ = 2 * static_cast<std::size_t>(std::bit_width(positions >> shortest));
    if (bytes() / Ranks::kUnitBytes > INT_MAX) {
      fail(Error::Kind::memory, "the states take ", bytes(), " bytes; expected under 2 TiB");
    }
  }

  [[nodiscard]] std::size_t bytes() const {
    return round_up(sizeof(Header) + max_subtrees_ * buffer_bytes_, Ranks::kUnitBytes);
  }

  void pack(const Subtrees& subtrees, char* to) const {
    write(to, Header{subtrees.start(), subtrees.stop()});
    to += sizeof(Header);
    subtrees.read_each(
        [&](const Subtree& subtree) { to = std::copy_n(subtree.buffer, buffer_bytes_, to); });
  }

  [[nodiscard]] Subtrees unpack(const char* from) const {
    const auto [start, stop] = read<Header>(from);
    if (start == kSpoilt.start) {
      fail(Error::Kind::value, "the states of two ranks could not be joined: a rank was out of",
           " memory, or the reducer threw");
    }
    from += sizeof(Header);
    return model_.over(start, stop, [&](std::span<const Subtree> subtrees, int64 /*origin*/) {
      for (const Subtree& subtree : subtrees) {
        std::memcpy(subtree.buffer, from, buffer_bytes_);
        from += buffer_bytes_;
      }
    });
  }

  void combine(const char* left, char* right) const noexcept {
    try {
      Subtrees both = unpack(left);
      both.merge(unpack(right));
      pack(both, right);
    } catch (...) {
      write(right, kSpoilt);
    }
  }

 private:
  struct Header {
    int64 start;
    int64 stop;
  };
  static constexpr Header kSpoilt{-1, -1};

  Subtrees model_;
  std::size_t buffer_bytes_;
  std::size_t max_subtrees_ = 0;
};

}  // namespace

void reduce_across(Ranks& ranks, std::optional<int> root,
                   const std::function<Subtrees&(const Subtrees::Locate&)>& fold_share,
                   const std::function<void()>& finish) {
  const std::string_view operation = root ? "reduce" : "allreduce";
  bool is_located = false;
  std::vector<int64> rows;  // of each rank
  const Subtrees::Locate locate = [&](int64 own) {
    is_located = true;
    rows = ranks.gather(own);
    return total_of(std::span(rows).first(static_cast<std::size_t>(ranks.rank)));
  };
  Subtrees* share = nullptr;
  agree(ranks, operation, [&](Report& report) {
    try {
      if (root && (*root < 0 || *root >= ranks.size)) {
        fail(Error::Kind::value, operation, ": root is ", *root, "; expected 0 to ",
             ranks.size - 1);
      }
      share = &fold_share(locate);
    } catch (...) {
      if (!is_located) locate(0);  // the other ranks are waiting in it
      throw;
    }
    report.say(text(share->settings(), " of ", share->known_form().describe(),
                    root ? text(" for root ", *root) : " for all"));
  });

  const bool wants_result = !root || *root == ranks.rank;
  std::optional<Parcels> parcels;
  std::vector<char> own;
  std::vector<char> all;
  agree(ranks, operation, [&](Report& /*report*/) {
    on_behalf_of(operation, [&] {
      own.resize(parcels.emplace(*share, rows).bytes());
      if (wants_result) all.resize(own.size());
      parcels->pack(*share, own.data());
    });
  });
  ranks.reduce(
      own, all, [&](const char* left, char* right) { parcels->combine(left, right); }, root);

  agree(ranks, operation, [&](Report& /*report*/) {
    if (!wants_result) return;
    on_behalf_of(operation, [&] {
      const Place place = share->place();
      *share = parcels->unpack(all.data());
      share->move_to(place);
    });
    finish();
  });
}

}  // namespace axfold::detail
