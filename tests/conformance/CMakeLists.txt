add_library(opserve_conformance STATIC array.cc fixture.cc roi_requests.cc runner.cc verify.cc)
target_link_libraries(opserve_conformance PUBLIC opserve_engine opserve_kernels opserve_reference
                                                 GTest::gtest)

find_package(rapidcheck REQUIRED)
opserve_add_test(conformance_test IN_PARTS
  SOURCES activation_test.cc batch_test.cc bilinear_test.cc chain_test.cc hard_cases_test.cc
          harness_test.cc property_test.cc roi_pool_test.cc selection_test.cc softmax_test.cc
          types_test.cc detection_calls.cc detection_refusal_test.cc detection_test.cc
          cpu_strategies_test.cc gpu_strategies_test.cc
  LIBRARIES opserve_conformance rapidcheck)

# The parts run side by side, the slowest first. Further arguments are NAME=VALUE, for drivers.
function(add_conformance_part part cost filter)
  add_test(NAME conformance_${part} COMMAND conformance_test --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(conformance_${part} PROPERTIES
    COST ${cost} ENVIRONMENT "${ARGN}" FAIL_REGULAR_EXPRESSION " 0 tests from")
endfunction()

# PoCL's time goes into compiling, on one thread. These halves have few programs in common.
set(selecting *Selection*/opencl:Chain*/opencl:Properties*/opencl:GpuStrategies*/opencl)
add_conformance_part(opencl_selecting 6 ${selecting})
add_conformance_part(opencl_other 5 */opencl-${selecting}:EveryKernel.*)
add_conformance_part(gles 4 */gles)
add_conformance_part(gles_fragment_on_es30 3 */gles_fragment MESA_GLES_VERSION_OVERRIDE=3.0)
add_conformance_part(cpu 2 -*/opencl:*/gles:*/gles_fragment)
add_conformance_part(gles_without_extensions 1 Batches.*Activations*/gles*:Batches.Hundreds*/gles*
  "MESA_EXTENSION_OVERRIDE=-GL_EXT_buffer_storage -GL_EXT_disjoint_timer_query")

# Every kernel under a race detector, which is also the test of the smallest groups.
find_program(OCLGRIND oclgrind REQUIRED)
add_test(NAME conformance_races COMMAND ${OCLGRIND} --data-races --max-wgsize 64 --compute-units 1
         $<TARGET_FILE:conformance_test> --gtest_brief=1 --gtest_filter=EveryKernel.*)
set_tests_properties(conformance_races PROPERTIES COST 3
  FAIL_REGULAR_EXPRESSION " 0 tests from;data race;Invalid ;divergence")

find_library(ARMNN_LIBRARY armnn REQUIRED)
opserve_add_test(armnn_test SOURCES armnn_test.cc LIBRARIES opserve_conformance ${ARMNN_LIBRARY})

# It takes minutes on many cores, so it is a command and not a test.
find_package(CLI11 REQUIRED)
add_executable(activation_sweep activation_sweep.cc)
target_link_libraries(activation_sweep PRIVATE opserve_conformance CLI11::CLI11)
