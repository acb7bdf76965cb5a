# Fails unless LIBRARY exports EXPECTED and, beside it, only names in NAMESPACE that are public.
cmake_minimum_required(VERSION 3.24)
execute_process(COMMAND ${NM} --dynamic --defined-only --demangle ${LIBRARY}
                OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)

# Inline code in the public headers calls these.
set(needed_by_headers
  throw_rank_too_high ErasedView FoldPlan gpu::DeviceScope
  "cpu::run_(segment_)?fold" "cpu::(segment_)?fold_workspace_bytes" cpu::fold_subtrees
  Subtrees ChunkForm Joiner Ranks reduce_across subtrees_of
  subtrees_for_fold check_fold_update append_to_fold merge_folds finish_fold)
list(JOIN needed_by_headers "|" needed_by_headers)

# Only names count: a public type among a private function's parameters must not excuse it.
string(REGEX REPLACE "[[(][^\n]*" "" listing "${listing}")
string(REGEX REPLACE "(^|\n)[0-9a-f]+ . ((typeinfo|typeinfo name|vtable) for )?" ";" names
       "${listing}")
string(STRIP "${names}" names)
list(FILTER names INCLUDE REGEX .)
if(NOT EXPECTED IN_LIST names)
  message(FATAL_ERROR "${EXPECTED} is not among the exports: ${names}")
endif()
list(REMOVE_ITEM names ${EXPECTED})

foreach(name IN LISTS names)
  if(NOT NAMESPACE OR NOT name MATCHES "^${NAMESPACE}::" OR name MATCHES "::Implementation"
     OR (name MATCHES "::detail::" AND NOT name MATCHES "::detail::(${needed_by_headers})($|::)"))
    message(SEND_ERROR "exported, but not public: ${name}")
  endif()
endforeach()
