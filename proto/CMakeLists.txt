add_library(opserve_data_type INTERFACE)
target_include_directories(opserve_data_type INTERFACE
                           $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

# This finds protobuf too, in the way that suits its version.
find_package(gRPC CONFIG REQUIRED)

set(generated_dir ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_dir})
foreach(schema inference admin health reflection)
  set(stem ${generated_dir}/proto/${schema})
  set(outputs ${stem}.pb.cc ${stem}.pb.h ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${generated_dir}
            --grpc_out ${generated_dir} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>
            ${CMAKE_CURRENT_SOURCE_DIR}/${schema}.proto
    DEPENDS ${schema}.proto)
  list(APPEND generated ${outputs})
endforeach()
list(FILTER generated EXCLUDE REGEX "(health|reflection)\\.grpc")  # No test needs these stubs.

add_library(opserve_proto STATIC wire_codec.cc wire_message.cc ${generated})
target_include_directories(opserve_proto SYSTEM PUBLIC $<BUILD_INTERFACE:${generated_dir}>)
target_link_libraries(opserve_proto PUBLIC opserve_data_type absl::inlined_vector gRPC::grpc++
                                           protobuf::libprotobuf)
