// The inputs and outputs of a fold.
#pragma once

#include <array>
#include <iterator>
#include <memory>
#include <type_traits>
#include <utility>

#include "axfold/detail/functor/access.hpp"
#include "axfold/detail/functor/plan.hpp"
#include "axfold/view.hpp"

namespace axfold {

namespace detail {

struct Eraser {
  template <class AnyView>
  static const ErasedView& erased(const AnyView& view) {
    return view.erased_;
  }
};

}  // namespace detail

// A View of any trivially copyable type, known at compile time. T is const for read-only data.
template <class T>
class TypedView {
  static_assert(
      std::is_trivially_copyable_v<T>,
      "axfold: a view's elements must be trivially copyable; others need an IteratorView");

 public:
  // Contiguous, in row-major order.
  TypedView(T* data, const Dims& shape, Device device = Device::cpu())
      : erased_(detail::ErasedView::of_memory(data, sizeof(T), shape, device)) {}

  // With strides in elements.
  TypedView(T* data, const Dims& shape, const Dims& strides, Device device = Device::cpu())
      : erased_(detail::ErasedView::of_memory(data, sizeof(T), shape, strides, device)) {}

  // Throws unless the view's type is T, and it is writable or T is const. Keeps an Array alive.
  explicit TypedView(const View& view)
      : erased_(detail::ErasedView::of_view(view, dtype_of<T>, !std::is_const_v<T>)) {}

  [[nodiscard]] T* data() const { return static_cast<T*>(const_cast<void*>(erased_.bytes.data())); }
  [[nodiscard]] Device device() const { return erased_.bytes.device(); }
  [[nodiscard]] const Dims& shape() const { return erased_.bytes.shape(); }
  [[nodiscard]] const Dims& byte_strides() const { return erased_.bytes.byte_strides(); }

 private:
  friend struct detail::Eraser;

  detail::ErasedView erased_;
};

namespace detail {

// Looser than std::random_access_iterator, which iterators with proxy references may fail.
template <class Iterator>
concept Indexable =
    requires(const Iterator& first, typename std::iterator_traits<Iterator>::difference_type n) {
      *(first + n);
    };

// These are read as memory, which is faster, and lets overlap be refused.
template <class Iterator>
concept PointsToBytes =
    std::contiguous_iterator<Iterator> && std::is_trivially_copyable_v<std::iter_value_t<Iterator>>;

template <class Iterator>
ErasedView erase_iterator(const Iterator& first, const Dims& shape, Device device) {
  if constexpr (PointsToBytes<Iterator>) {
    return Eraser::erased(TypedView(std::to_address(first), shape, device));
  } else {
    return ErasedView::of_iterator(shape, device);
  }
}

template <class Iterator>
auto iterator_access(const Iterator& first) {
  if constexpr (PointsToBytes<Iterator>) {
    using Access = MemoryAccess<std::remove_reference_t<std::iter_reference_t<Iterator>>>;
    return Access{reinterpret_cast<decltype(Access::data)>(std::to_address(first))};
  } else {
    return IteratorAccess<Iterator>{first};
  }
}

}  // namespace detail

// The elements from a random-access iterator on, in row-major order.
template <class Iterator>
class IteratorView {
  static_assert(detail::Indexable<Iterator>, "axfold: the iterator must be random-access");

 public:
  // NOLINTNEXTLINE(performance-unnecessary-value-param): so that an array decays to a pointer
  IteratorView(Iterator first, const Dims& shape, Device device)
      : first_(std::move(first)), erased_(detail::erase_iterator(first_, shape, device)) {}

  // On the CPU. Other iterators, such as Thrust's, may well point to a GPU.
  IteratorView(Iterator first, const Dims& shape)
      : IteratorView(std::move(first), shape, Device::cpu()) {
    static_assert(std::contiguous_iterator<Iterator>,
                  "axfold: an iterator that is not contiguous needs its device, such as "
                  "Device::cpu() or Device::cuda()");
  }

  [[nodiscard]] const Iterator& begin() const { return first_; }
  [[nodiscard]] Device device() const { return erased_.bytes.device(); }
  [[nodiscard]] const Dims& shape() const { return erased_.bytes.shape(); }

 private:
  friend struct detail::Eraser;

  Iterator first_;
  detail::ErasedView erased_;
};

namespace detail {

template <class T>
MemoryAccess<const T> reader_of(const TypedView<T>& view) {
  return {reinterpret_cast<const char*>(view.data())};
}

template <class Iterator>
auto reader_of(const IteratorView<Iterator>& view) {
  return detail::iterator_access(view.begin());
}

template <class T>
concept Readable = requires(const T& view) { detail::reader_of(view); };

template <class T>
using ReaderOf = decltype(detail::reader_of(std::declval<const T&>()));

template <class SourceType>
struct Fused {
  SourceType mapped;
  std::array<ErasedView, SourceType::kOperands> views;
};

}  // namespace detail

// An input whose elements are function(a, b, ...), computed as they are read. The views broadcast
// against each other, as in NumPy.
template <class Function, class... Views>
auto fuse(Function function, const Views&... views) {
  using detail::ReaderOf;
  if constexpr (!(detail::Readable<Views> && ...)) {
    static_assert((detail::Readable<Views> && ...),
                  "axfold: fuse takes a function, then TypedViews or IteratorViews");
  } else if constexpr (!std::is_invocable_v<const Function&,
                                            const typename ReaderOf<Views>::Element&...>) {
    static_assert(sizeof(Function) == 0,
                  "axfold: the fused function must be const, and take one element of each view");
  } else {
    static_assert(sizeof...(Views) >= 1 && sizeof...(Views) <= detail::kMaxFusedViews,
                  "axfold: fuse takes 1 to 8 views");
    using Inputs = detail::MappedInputsOf<Function, ReaderOf<Views>...>;
    return detail::Fused<Inputs>{{{detail::reader_of(views)}..., function},
                                 {detail::Eraser::erased(views)...}};
  }
}

}  // namespace axfold
