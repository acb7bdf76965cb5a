# Fails unless SOURCE gives one error for each of its "// says: " comments, with those words.
execute_process(COMMAND ${COMPILER} -std=c++20 -fsyntax-only -I${INCLUDE} -x c++ ${SOURCE}
                ERROR_VARIABLE output)
string(REPLACE ";" "," output "${output}")
string(REGEX REPLACE "[][]" "" output "${output}")  # brackets would join a list's items
string(REGEX MATCHALL "error: [^\n]*" errors "${output}")
file(READ ${SOURCE} source)
string(REGEX MATCHALL "// says: [^\n]*" comments "${source}")

foreach(comment IN LISTS comments)
  string(REPLACE "// says: " "" words "${comment}")
  string(FIND "${errors}" "${words}" place)
  if(place EQUAL -1)
    message(SEND_ERROR "no error says \"${words}\"")
  endif()
endforeach()
list(LENGTH errors given)
list(LENGTH comments expected)
if(NOT given EQUAL expected)
  message(FATAL_ERROR "${given} errors, and not ${expected}:\n${output}")
endif()
