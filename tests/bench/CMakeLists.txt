add_library(kernel_timer MODULE kernel_timer.cc)
target_link_libraries(kernel_timer PRIVATE opserve_engine)
add_library(armnn_peer MODULE armnn_peer.cc)
target_include_directories(armnn_peer PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(armnn_peer PRIVATE armnn)
set_target_properties(kernel_timer armnn_peer PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

add_executable(echo_server echo.cc echo_server.cc)
target_link_libraries(echo_server PRIVATE opserve_engine opserve_proto absl::flat_hash_map
                                          absl::flat_hash_set absl::synchronization fmt::fmt)
