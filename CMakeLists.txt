cmake_minimum_required(VERSION 3.25)
project(opserve VERSION 0.1.0 LANGUAGES C CXX)

option(OPSERVE_BUILD_SERVER "Build the server, and not only the client" ${PROJECT_IS_TOP_LEVEL})
option(OPSERVE_BUILD_TESTS "Build the tests and benchmarks" ${OPSERVE_BUILD_SERVER})
option(OPSERVE_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers
                    $<$<BOOL:${OPSERVE_WERROR}>:-Werror>)
# GCC raises these two falsely, inside std::variant and std::string.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized;-Wno-restrict>")
include_directories(${PROJECT_SOURCE_DIR})
include(GNUInstallDirs)

find_package(absl REQUIRED)
find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(proto)
add_subdirectory(client)
if(OPSERVE_BUILD_SERVER)
  add_subdirectory(kernels)
  add_subdirectory(engine)
  add_subdirectory(server)
endif()
if(OPSERVE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
