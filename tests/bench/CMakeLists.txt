add_library(kernel_timer MODULE kernel_timer.cc)
target_link_libraries(kernel_timer PRIVATE opserve_engine)
set_target_properties(kernel_timer PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

add_executable(call_bench call_bench.cc)
target_link_libraries(call_bench PRIVATE opserve_client opserve_test_server fmt::fmt)
