add_executable(axfold_quickstart quickstart.cpp)
target_link_libraries(axfold_quickstart PRIVATE axfold::axfold axfold_flags)
set_target_properties(axfold_quickstart PROPERTIES OUTPUT_NAME quickstart)

if(AXFOLD_BUILD_TESTS)
  add_test(NAME example.quickstart COMMAND axfold_quickstart)
  set_tests_properties(example.quickstart PROPERTIES LABELS cpu)
endif()

add_executable(axfold_reducers reducers.cpp)
target_link_libraries(axfold_reducers PRIVATE axfold::axfold axfold_flags)
set_target_properties(axfold_reducers PROPERTIES OUTPUT_NAME reducers)

if(AXFOLD_BUILD_TESTS)
  add_test(NAME example.reducers COMMAND axfold_reducers)
  set_tests_properties(example.reducers PROPERTIES LABELS cpu)
endif()
