add_library(kernel_timer MODULE kernel_timer.cc)
target_link_libraries(kernel_timer PRIVATE opserve_engine)
add_library(armnn_peer MODULE armnn_peer.cc)
target_include_directories(armnn_peer PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(armnn_peer PRIVATE armnn)
set_target_properties(kernel_timer armnn_peer PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
