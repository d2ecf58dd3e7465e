find_package(civetweb REQUIRED)

add_library(opserve_test_server STATIC server_process.cc)
target_link_libraries(opserve_test_server PRIVATE civetweb::civetweb fmt::fmt)
