// What every accumulator keeps, whatever its reducer: the states of the largest aligned subtrees of
// the positions that it has seen. There are at most two of each length.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "axfold/axes.hpp"
#include "axfold/detail/core/subtree.hpp"
#include "axfold/detail/host/export.hpp"
#include "axfold/detail/host/place.hpp"

namespace axfold::detail {

// What the chunks of one array share. A row is one index of the first reduced axis.
struct AXFOLD_API ChunkForm {
  // `chunk_elements` describes their types, and is compared as it is.
  ChunkForm(const Dims& chunk_shape, const Axes& reduced, std::string chunk_elements);

  [[nodiscard]] Dims result_shape(bool keepdims) const;
  [[nodiscard]] std::string describe() const;

  friend bool operator==(const ChunkForm&, const ChunkForm&) = default;

  Dims shape;  // with no rows
  Dims axes;   // ascending
  std::string elements;
  std::int64_t outputs = 1;
  std::int64_t row_length = 1;
};

// A reducer, as far as states alone need it.
class AXFOLD_API Joiner {
 public:
  virtual ~Joiner() = default;
  [[nodiscard]] virtual std::int64_t buffer_bytes() const = 0;
  // `to` is none of the chain's buffers.
  virtual void join(const Chain& chain, char* to, Place place) const = 0;
};

// The lengths of the subtrees from `first` to `end`, in order.
std::vector<std::int64_t> subtree_lengths(std::int64_t first, std::int64_t end);

class StateBufferPool;

// A call that throws changes nothing. Copies share buffers, which are written only once.
class AXFOLD_API Subtrees {
 public:
  // Fills the buffers. Positions count from the chunk's first, which is `origin` in the whole.
  using Fill = std::function<void(std::span<const Subtree> subtrees, std::int64_t origin)>;
  // Gives the start of a chunk of so many rows.
  using Locate = std::function<std::int64_t(std::int64_t rows)>;

  // Only those whose `settings` read the same can merge.
  Subtrees(std::string settings, const Axes& axes, std::int64_t start);

  [[nodiscard]] const std::string& settings() const { return settings_; }
  [[nodiscard]] const Axes& axes() const { return axes_; }
  [[nodiscard]] std::int64_t start() const { return start_; }
  [[nodiscard]] std::int64_t stop() const { return stop_; }
  [[nodiscard]] Place place() const { return place_; }

  // Of the memory for states, which copies share.
  [[nodiscard]] std::int64_t buffer_bytes() const;

  // These two are null before the first chunk.
  [[nodiscard]] const ChunkForm* form() const { return form_.get(); }
  [[nodiscard]] const std::shared_ptr<const Joiner>& joiner() const { return joiner_; }
  // Throws before the first chunk.
  [[nodiscard]] const ChunkForm& known_form() const;

  // Lets the first chunk's size decide the start.
  void locate_by(Locate locate) { locate_ = std::move(locate); }

  void append(const Dims& shape, ChunkForm form, std::shared_ptr<const Joiner> joiner, Place place,
              const Fill& fill);
  void merge(const Subtrees& later);

  // Waits, unless the states are there already.
  void move_to(Place place);

  // Calls use(buffer) with the states of all positions, which is null if there are none or no
  // outputs.
  void use_whole(const std::function<void(const char* buffer)>& use) const;

  // Calls read(subtree) for each in order, on the CPU.
  void read_each(const std::function<void(const Subtree&)>& read) const;

  // The same settings and form over other rows, on the CPU.
  [[nodiscard]] Subtrees over(std::int64_t start, std::int64_t stop, const Fill& fill) const;

 private:
  using StateBuffer = std::shared_ptr<char>;

  struct Node {
    std::int64_t first;
    std::int64_t length;
    StateBuffer buffer;
  };

  void check_form(const ChunkForm& given, const char* role) const;
  void add_rows(std::int64_t rows, const Fill& fill);
  void join_around(std::size_t boundary);
  [[nodiscard]] Node joined(const Chain& chain, std::int64_t first) const;
  [[nodiscard]] StateBuffer copied(const StateBuffer& buffer, Place from) const;

  std::string settings_;
  Axes axes_;
  std::int64_t start_;
  std::int64_t stop_;
  Locate locate_;
  std::shared_ptr<const ChunkForm> form_;
  std::shared_ptr<const Joiner> joiner_;
  Place place_;
  std::shared_ptr<StateBufferPool> pool_;
  std::vector<Node> nodes_;
};

}  // namespace axfold::detail
