// The headers that kernels may include. embed_headers.cmake writes the definitions.
#pragma once

#include <span>

namespace axfold::detail::gpu {

struct EmbeddedHeaders {
  std::span<const char* const> names;  // as written in an #include
  std::span<const char* const> texts;
  const char* digest;  // of all names and texts
};

EmbeddedHeaders embedded_headers();

}  // namespace axfold::detail::gpu
