# Fails if OBJECTS, compiled for the instruction set TARGET_NAME, define a function that the linker
# could also give to callers on another.
execute_process(COMMAND ${NM} --defined-only --extern-only ${OBJECTS}
                OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " [TW] [^\n]+" functions "${symbols}")
if(NOT functions)
  message(FATAL_ERROR "no functions found in ${OBJECTS}")
endif()

# As mangled: the target's own namespace, Highway's for it, and Clang's exception stub.
list(FILTER functions EXCLUDE REGEX "[0-9]${TARGET_NAME}|N_AVX|__clang_call_terminate")
if(functions)
  list(JOIN functions "\n" lines)
  message(FATAL_ERROR "compiled for ${TARGET_NAME}, but shared with other targets:\n${lines}")
endif()
