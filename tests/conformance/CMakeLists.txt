add_library(opserve_conformance STATIC array.cc fixture.cc roi_requests.cc runner.cc verify.cc)
target_link_libraries(opserve_conformance PUBLIC opserve_engine opserve_kernels opserve_reference
                                                 GTest::gtest)

opserve_add_test(conformance_test
  SOURCES activation_test.cc batch_test.cc hard_cases_test.cc harness_test.cc roi_pool_test.cc
          softmax_test.cc types_test.cc
  LIBRARIES opserve_conformance)

find_library(ARMNN_LIBRARY armnn REQUIRED)
opserve_add_test(armnn_test SOURCES armnn_test.cc LIBRARIES opserve_conformance ${ARMNN_LIBRARY})

# It takes minutes on many cores, so it is a command and not a test.
find_package(CLI11 REQUIRED)
add_executable(activation_sweep activation_sweep.cc)
target_link_libraries(activation_sweep PRIVATE opserve_conformance CLI11::CLI11)
