find_package(civetweb REQUIRED)

add_library(opserve_test_server STATIC server_process.cc)
target_link_libraries(opserve_test_server PRIVATE civetweb::civetweb fmt::fmt)
add_dependencies(opserve_test_server opserved)

add_library(opserve_test_callers STATIC caller.cc random_work.cc)
target_link_libraries(opserve_test_callers PUBLIC opserve_proto opserve_reference absl::statusor
                                                  fmt::fmt GTest::gmock)

opserve_add_test(server_test
  SOURCES overload_test.cc pipelines_test.cc protocol_test.cc serving_test.cc shared_memory_test.cc startup_test.cc
  LIBRARIES opserve_server opserve_test_callers opserve_test_server)
target_compile_options(server_test PRIVATE -O0)

add_executable(soak soak.cc)
target_link_libraries(soak PRIVATE opserve::client opserve_test_callers opserve_test_server)
add_test(NAME soak COMMAND soak 3 --backend=cpu)
