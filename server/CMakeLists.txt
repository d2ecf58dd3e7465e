find_package(civetweb REQUIRED)
find_package(CLI11 REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(spdlog REQUIRED)

add_library(opserve_server STATIC
  address.cc bus_guard.cc call.cc call_queue.cc flags.cc forecast.cc heap.cc http_server.cc infer.cc log.cc methods.cc
  metrics.cc model_names.cc pipelines.cc plan.cc plan_cache.cc queries.cc reception.cc response.cc
  rpc_server.cc shared_memory.cc shared_tensors.cc tallies.cc tls.cc tokens.cc typed_contents.cc
  porters.cc turnstile.cc upkeep.cc warden.cc warm_up.cc)
target_compile_definitions(opserve_server PUBLIC OPSERVE_VERSION="${PROJECT_VERSION}")
target_link_libraries(opserve_server
  PUBLIC opserve_engine opserve_proto absl::flat_hash_map absl::flat_hash_set absl::statusor
         fmt::fmt prometheus-cpp::core
  PRIVATE absl::strings absl::time civetweb::civetweb CLI11::CLI11 nlohmann_json::nlohmann_json OpenSSL::SSL spdlog::spdlog)
# A current gRPC and Abseil deprecate calls here whose replacements Debian 12's lack.
set_source_files_properties(reception.cc tls.cc PROPERTIES COMPILE_OPTIONS -Wno-deprecated-declarations)

add_executable(opserved main.cc)
target_link_libraries(opserved PRIVATE opserve_server absl::synchronization)
