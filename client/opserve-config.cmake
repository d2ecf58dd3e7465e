# Read by find_package(opserve). Provides the target opserve::client.
include(CMakeFindDependencyMacro)
find_dependency(absl)
find_dependency(fmt)
find_dependency(OpenSSL)
find_dependency(Threads)
find_dependency(gRPC CONFIG)
include(${CMAKE_CURRENT_LIST_DIR}/opserve-targets.cmake)
