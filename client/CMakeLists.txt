find_package(OpenSSL REQUIRED)

add_library(opserve_client STATIC
  address.cc client.cc credentials.cc infer_messages.cc lane.cc messages.cc ordered_calls.cc pipe.cc
  region.cc replica.cc replica_set.cc tensor_view.cc transport.cc unary_call.cc)
add_library(opserve::client ALIAS opserve_client)
target_compile_features(opserve_client PUBLIC cxx_std_20)
target_include_directories(opserve_client PUBLIC
                           $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(opserve_client
                      PUBLIC opserve_data_type absl::status absl::statusor absl::time
                      PRIVATE opserve_proto absl::random_random absl::strings fmt::fmt
                              OpenSSL::Crypto Threads::Threads)
# So that a caller can link them into a shared library.
set_target_properties(opserve_client opserve_proto PROPERTIES POSITION_INDEPENDENT_CODE ON)

# find_package(opserve)
include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/opserve)
foreach(name client proto data_type)
  set_target_properties(opserve_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS opserve_${name} EXPORT opserve-targets COMPONENT client
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endforeach()
install(DIRECTORY include/ ${PROJECT_SOURCE_DIR}/proto/include/ TYPE INCLUDE COMPONENT client)
install(EXPORT opserve-targets NAMESPACE opserve:: DESTINATION ${package_dir} COMPONENT client)
write_basic_package_version_file(opserve-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES opserve-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/opserve-config-version.cmake
        DESTINATION ${package_dir} COMPONENT client)

# A project that embeds the library needs neither the programs nor their dependencies.
if(NOT PROJECT_IS_TOP_LEVEL AND NOT OPSERVE_BUILD_TESTS)
  return()
endif()

find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)

# Tensors to and from files and text.
add_library(opserve_formats STATIC cli/elements.cc cli/file.cc cli/json.cc cli/npy.cc
                                   cli/npy_header.cc cli/npz.cc cli/terminal.cc)
target_link_libraries(opserve_formats PUBLIC opserve::client absl::strings fmt::fmt
                                      PRIVATE absl::cleanup nlohmann_json::nlohmann_json
                                              PkgConfig::libzip)

# Puts a load on a server, and measures it.
add_library(opserve_load STATIC cli/load.cc cli/tally.cc cli/workload.cc)
target_link_libraries(opserve_load PUBLIC opserve_formats)

add_executable(opserve cli/main.cc cli/bench_command.cc cli/call_command.cc cli/info_commands.cc
                       cli/request_arguments.cc)
target_compile_definitions(opserve PRIVATE OPSERVE_VERSION="${PROJECT_VERSION}")
target_link_libraries(opserve PRIVATE opserve_load absl::synchronization CLI11::CLI11
                                      nlohmann_json::nlohmann_json)
install(TARGETS opserve COMPONENT client)

add_executable(opserve-resnet-example examples/resnet/main.cc)
target_link_libraries(opserve-resnet-example PRIVATE opserve_formats absl::flags absl::flags_parse
                                                     absl::flags_usage)
