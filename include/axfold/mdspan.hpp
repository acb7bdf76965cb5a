// Views of std::mdspan, and of anything shaped like it. It includes no implementation of one.
#pragma once

#include <cstddef>
#include <type_traits>
#include <utility>

#include "axfold/error.hpp"
#include "axfold/view.hpp"

namespace axfold {
namespace detail {

template <class T>
concept Mdspan = requires(const T& span) {
  typename T::element_type;
  typename T::reference;
  T::rank();
  span.data_handle();
  span.mapping();
  span.is_strided();
};

// That of the span's own library, whichever that is.
template <template <class...> class Span, class T, class Extents, class Layout, class Accessor>
typename Span<T, Extents, Layout>::accessor_type default_accessor_of(
    const Span<T, Extents, Layout, Accessor>& span);

// One that converts to the default, as std::aligned_accessor does, has the same elements. One that
// is derived from it converts whatever it reads.
template <class Accessor, class Default>
concept ReadsAs = std::is_same_v<Accessor, Default> || (std::is_convertible_v<Accessor, Default> &&
                                                        !std::is_base_of_v<Default, Accessor>);

template <class Span>
concept HasOwnAccessor =
    (requires { typename Span::accessor_type; } || requires(const Span& span) { span.accessor(); }) &&
    !requires(const Span& span) {
      requires ReadsAs<typename Span::accessor_type, decltype(detail::default_accessor_of(span))>;
    };

}  // namespace detail

// Any strided layout, with the span's axis numbers.
template <detail::Mdspan Span>
View view_of(const Span& span, Device device = Device::cpu()) {
  using Element = typename Span::element_type;
  static_assert(
      std::is_convertible_v<decltype(span.data_handle()), Element*> &&
          std::is_same_v<typename Span::reference, Element&> && !detail::HasOwnAccessor<Span>,
      "axfold: a View reads plain memory, and cannot call the mdspan's own accessor; use the "
      "default accessor with a strided layout, or fold over an IteratorView");
  if (!span.is_strided()) {
    throw Error(Error::Kind::value,
                "view_of: the mdspan's layout has no strides; expected a strided one");
  }
  return [&]<std::size_t... kAxis>(std::index_sequence<kAxis...>) {
    Element* data = span.data_handle();
    // A layout may start anywhere after the handle.
    if (((span.extent(kAxis) != 0) && ...)) data += span.mapping()((0 * kAxis)...);
    return View(data, Dims{span.extent(kAxis)...}, Dims{span.stride(kAxis)...}, device);
  }(std::make_index_sequence<Span::rank()>{});
}

}  // namespace axfold
