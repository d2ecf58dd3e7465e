# These link only in the `fuzz` preset. Other builds list them for the linter.
add_custom_target(fuzzers)

function(add_fuzzer name library)
  add_executable(${name}_fuzzer ${name}_fuzzer.cc ${ARGN})
  target_link_libraries(${name}_fuzzer PRIVATE ${library} fmt::fmt -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name}_fuzzer)
endfunction()

add_fuzzer(chain opserve_engine)
add_fuzzer(npy opserve_formats)
add_fuzzer(request opserve_server request_maker.cc)
add_fuzzer(wire opserve_proto)

if(NOT OPSERVE_FUZZ)
  return()
endif()

# Instrumented code is slow to compile, so the libraries leave out what no fuzzer links.
function(filter_sources library mode pattern)
  get_target_property(sources ${library} SOURCES)
  list(FILTER sources ${mode} REGEX ${pattern})
  set_target_properties(${library} PROPERTIES SOURCES "${sources}")
endfunction()

filter_sources(opserve_proto EXCLUDE "grpc\\.pb|admin|health")
filter_sources(opserve_client INCLUDE "tensor_view")
filter_sources(opserve_formats INCLUDE "elements|file|npy")
filter_sources(opserve_kernels EXCLUDE "gpu/|embedded")
filter_sources(opserve_engine EXCLUDE "device|egl|gl_|gles|gpu|opencl|pieces|program|round|trip")
filter_sources(opserve_server EXCLUDE
  "call|flags|_server|methods|pipelines|porters|queries|reception|tls|tokens|upkeep|warden|warm_up")
