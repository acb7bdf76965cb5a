# cmake -DROOT=<include directory> -DHEADERS=<paths under it> -DOUTPUT=<file> -P embed_headers.cmake
set(names "")
set(texts "")
foreach(header IN LISTS HEADERS)
  file(READ "${ROOT}/${header}" text)
  string(APPEND names "    \"${header}\",\n")
  string(APPEND texts "R\"axfold_header(${text})axfold_header\",\n")
endforeach()
string(SHA256 digest "${names}${texts}")

file(WRITE "${OUTPUT}" "// Written by embed_headers.cmake.
#include \"gpu/driver/embedded_headers.hpp\"

namespace axfold::detail::gpu {

constexpr const char* kNames[] = {
${names}};

constexpr const char* kTexts[] = {
${texts}};

EmbeddedHeaders embedded_headers() { return {kNames, kTexts, \"${digest}\"}; }

}  // namespace axfold::detail::gpu
")
