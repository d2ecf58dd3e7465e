find_package(civetweb REQUIRED)
find_package(CLI11 REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(spdlog REQUIRED)

add_library(opserve_server STATIC
  address.cc call_queue.cc flags.cc http_server.cc infer.cc infer_request.cc metrics.cc
  model_names.cc pipelines.cc queries.cc rpc_server.cc statistics.cc stream_call.cc warm_up.cc)
target_compile_definitions(opserve_server PUBLIC OPSERVE_VERSION="${PROJECT_VERSION}")
target_link_libraries(opserve_server
  PUBLIC opserve_engine opserve_proto absl::flat_hash_map absl::node_hash_map absl::statusor
         fmt::fmt prometheus-cpp::core
  PRIVATE absl::strings civetweb::civetweb CLI11::CLI11 gRPC::grpc++_reflection)

add_executable(opserved main.cc)
target_link_libraries(opserved PRIVATE opserve_server absl::synchronization spdlog::spdlog)
