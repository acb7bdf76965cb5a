#include "axfold/detail/host/subtrees.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/fail.hpp"
#include "base/float_environment.hpp"
#include "chunks/state_buffer_pool.hpp"
#include "gpu/driver/runtime.hpp"

namespace axfold::detail {
namespace {

using enum Error::Kind;

constexpr int64 kMaxPositions = int64{1} << 62;

// The length of the largest subtree that starts at `first` and ends by `end`.
int64 longest_at(int64 first, int64 end) {
  const auto fitting = static_cast<int64>(std::bit_floor(static_cast<uint64>(end - first)));
  return (first | fitting) & -(first | fitting);
}

bool is_right_child(int64 first, int64 length) { return (first & length) != 0; }

void add_link(Chain& chain, const char* buffer, int64 length, bool is_on_left) {
  chain.left_links |= uint64{is_on_left} << chain.count;
  chain.links[chain.count++] = {buffer, length};
}

}  // namespace

std::vector<std::int64_t> subtree_lengths(std::int64_t first, std::int64_t end) {
  std::vector<std::int64_t> lengths;
  while (first < end) first += lengths.emplace_back(longest_at(first, end));
  return lengths;
}

Subtrees::Subtrees(std::string settings, const Axes& axes, std::int64_t start)
    : settings_(std::move(settings)), axes_(axes), start_(start), stop_(start) {
  if (start < 0 || start > kMaxPositions) fail(value, "start is ", start, "; expected 0 to 2^62");
  if (!axes.is_all() && axes.list().empty()) {
    fail(value, "no axis is reduced; expected one, for chunks to follow each other along");
  }
}

const ChunkForm& Subtrees::known_form() const {
  if (!form_) {
    fail(value, "there has been no chunk, so the result has no type or shape; expected one, which",
         " may be empty");
  }
  return *form_;
}

void Subtrees::check_form(const ChunkForm& given, const char* role) const {
  if (!form_) {
    const Dims axes = ChunkForm(given.shape, axes_, {}).axes;
    if (given.axes != axes) fail(value, role, " has ", given.describe(), "; expected axes ", axes);
  } else if (given != *form_) {
    fail(given.elements == form_->elements ? value : type, role, " has ", given.describe(),
         "; expected ", form_->describe());
  }
}

void Subtrees::append(const Dims& shape, ChunkForm form, std::shared_ptr<const Joiner> joiner,
                      Place place, const Fill& fill) {
  const int64 rows = shape[static_cast<int>(form.axes[0])];
  Subtrees next = *this;
  if (form_) {
    check_form(form, "the chunk");
  } else {
    next.form_ = std::make_shared<const ChunkForm>(std::move(form));
    if (locate_) next.start_ = next.stop_ = std::exchange(next.locate_, nullptr)(rows);
  }
  next.joiner_ = std::move(joiner);
  next.move_to(place);
  next.add_rows(rows, fill);
  *this = std::move(next);
}

void Subtrees::merge(const Subtrees& later) {
  if (later.settings_ != settings_) {
    fail(value, "the later accumulator is for ", later.settings_, "; expected ", settings_);
  }
  if (later.start_ != stop_) {
    fail(value, "the later accumulator starts at ", later.start_, ", which ",
         later.start_ > stop_ ? "leaves a gap" : "overlaps or comes earlier", "; expected ", stop_);
  }
  if (!later.form_) {
    if (form_) later.check_form(*form_, "the earlier accumulator");
    return;
  }
  check_form(*later.form_, "the later accumulator");
  Subtrees next = *this;
  if (!form_) {
    next.form_ = later.form_;
    next.joiner_ = later.joiner_;
    next.move_to(later.place_);
  }
  for (const Node& node : later.nodes_) {
    next.nodes_.push_back({node.first, node.length, next.copied(node.buffer, later.place_)});
  }
  next.stop_ = later.stop_;
  next.join_around(nodes_.size());
  *this = std::move(next);
}

std::int64_t Subtrees::buffer_bytes() const { return pool_ ? pool_->bytes() : 0; }

void Subtrees::move_to(Place place) {
  if (pool_ && place == place_) return;
  Subtrees next = *this;
  next.place_ = place;
  next.pool_ = std::make_shared<StateBufferPool>(joiner_->buffer_bytes(), place);
  for (Node& node : next.nodes_) node.buffer = next.copied(node.buffer, place_);
  *this = std::move(next);
}

Subtrees::StateBuffer Subtrees::copied(const StateBuffer& buffer, Place from) const {
  if (!buffer) return nullptr;
  const StateBuffer copy = pool_->take();
  gpu::copy_between(place_, copy.get(), from, buffer.get(),
                    static_cast<std::size_t>(joiner_->buffer_bytes()));
  return copy;
}

void Subtrees::add_rows(int64 rows, const Fill& fill) {
  if (rows > kMaxPositions / std::max<int64>(form_->row_length, 1) - stop_) {
    fail(value, rows, " rows of ", form_->row_length, " positions follow row ", stop_,
         "; expected at most 2^62 positions in all");
  }
  const int64 origin = stop_ * form_->row_length;
  const std::size_t boundary = nodes_.size();
  stop_ += rows;
  std::vector<Subtree> subtrees;
  int64 first = 0;
  for (const int64 length : subtree_lengths(origin, stop_ * form_->row_length)) {
    nodes_.push_back({origin + first, length, pool_->take()});
    subtrees.push_back({first, length, nodes_.back().buffer.get()});
    first += length;
  }
  if (form_->outputs > 0 && !subtrees.empty()) fill(subtrees, origin);
  join_around(boundary);
}

// Each side has its largest subtrees, so only those that share a larger one across the boundary are
// left to join. They are the siblings on one path up the tree.
void Subtrees::join_around(std::size_t boundary) {
  if (boundary == 0 || boundary == nodes_.size()) return;
  const auto begin = nodes_.begin();
  auto left = begin + static_cast<std::ptrdiff_t>(boundary);
  auto right = left + 1;
  Chain chain{};
  add_link(chain, left->buffer.get(), left->length, false);
  for (int64 length = left->length;; length *= 2) {
    const bool is_on_left = is_right_child(left->first, length);
    if (is_on_left ? left == begin : right == nodes_.end()) break;
    const Node& sibling = is_on_left ? left[-1] : *right;
    if (sibling.length != length) break;
    add_link(chain, sibling.buffer.get(), length, is_on_left);
    is_on_left ? --left : ++right;
  }
  if (chain.count == 1) return;
  *left = joined(chain, left->first);
  nodes_.erase(left + 1, right);
}

Subtrees::Node Subtrees::joined(const Chain& chain, int64 first) const {
  Node node{first, 0, pool_->take()};
  for (int64 link = 0; link < chain.count; ++link) node.length += chain.links[link].length;
  const DefaultFloatEnvironment environment;
  if (node.buffer) joiner_->join(chain, node.buffer.get(), place_);
  return node;
}

// Right children come first, and grow; then left children, which shrink. Each group is joined from
// its small end, as the whole tree would be with the other positions left out.
void Subtrees::use_whole(const std::function<void(const char*)>& use) const {
  const auto peak = std::ranges::find_if_not(
      nodes_, [](const Node& node) { return is_right_child(node.first, node.length); });
  const auto fold = [&](auto small, const auto& end, bool is_on_left) {
    if (small + 1 == end) return *small;
    Chain chain{};
    for (; small != end; ++small) add_link(chain, small->buffer.get(), small->length, is_on_left);
    return joined(chain, nodes_.front().first);
  };
  std::vector<Node> shrinking(peak, nodes_.end());
  if (peak != nodes_.begin())
    shrinking.insert(shrinking.begin(), fold(nodes_.begin(), peak, false));
  const StateBuffer whole =
      shrinking.empty() ? nullptr : fold(shrinking.rbegin(), shrinking.rend(), true).buffer;
  const DefaultFloatEnvironment environment;
  use(whole.get());
}

void Subtrees::read_each(const std::function<void(const Subtree&)>& read) const {
  if (nodes_.empty()) return;
  Subtrees on_cpu = *this;
  on_cpu.move_to({});
  for (const Node& node : on_cpu.nodes_) read({node.first, node.length, node.buffer.get()});
}

Subtrees Subtrees::over(std::int64_t start, std::int64_t stop, const Fill& fill) const {
  Subtrees other(settings_, axes_, start);
  other.form_ = form_;
  other.joiner_ = joiner_;
  if (place_.device == Device::cpu()) other.pool_ = pool_;
  other.move_to({});
  other.add_rows(stop - start, fill);
  return other;
}

}  // namespace axfold::detail
