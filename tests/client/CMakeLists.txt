find_package(nlohmann_json REQUIRED)

opserve_add_test(client_test
  SOURCES bench_test.cc client_test.cc credentials_test.cc fake_server.cc npy_test.cc npz_test.cc
          programs_test.cc replicas_test.cc shared_memory_test.cc stream_test.cc text_test.cc
  LIBRARIES opserve_load opserve_proto opserve_test_server nlohmann_json::nlohmann_json)
target_compile_options(client_test PRIVATE -O0)
add_dependencies(client_test opserve opserve-resnet-example opserved)

string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
target_compile_definitions(client_test PRIVATE
  OPSERVE_VERSION="${PROJECT_VERSION}"
  OPSERVE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  OPSERVE_BUILD_DIR="${PROJECT_BINARY_DIR}"
  # The example project is built as this one was, sanitizers included.
  OPSERVE_CMAKE="${CMAKE_COMMAND}"
  OPSERVE_GENERATOR="${CMAKE_GENERATOR}"
  OPSERVE_CXX="${CMAKE_CXX_COMPILER}"
  OPSERVE_CXX_FLAGS="${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${build_type}}")

# Gives that project's source a compile command, for the linter.
add_library(softmax_example OBJECT EXCLUDE_FROM_ALL
            ${PROJECT_SOURCE_DIR}/client/examples/cpp/main.cc)
target_link_libraries(softmax_example PRIVATE opserve::client)
