find_package(civetweb REQUIRED)

add_library(opserve_test_server STATIC server_process.cc)
target_link_libraries(opserve_test_server PRIVATE civetweb::civetweb fmt::fmt)
add_dependencies(opserve_test_server opserved)

opserve_add_test(server_test
  SOURCES caller.cc pipelines_test.cc protocol_test.cc serving_test.cc startup_test.cc
  LIBRARIES opserve_reference opserve_server opserve_test_server)
