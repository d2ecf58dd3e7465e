find_package(OpenCL REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(GLES REQUIRED IMPORTED_TARGET egl glesv2)

add_library(faulty_driver SHARED faulty_driver.cc faulty_gles.cc faulty_opencl.cc)
# It finds the drivers' functions by name, so the linker sees no need for them.
target_link_libraries(faulty_driver PRIVATE -Wl,--no-as-needed OpenCL::OpenCL PkgConfig::GLES)

opserve_add_test(fault_test IN_PARTS
  SOURCES engine_faults_test.cc server_faults_test.cc ../server/caller.cc ../unit/testing.cc
  LIBRARIES faulty_driver opserve_engine opserve_proto opserve_test_server)
target_compile_definitions(fault_test PRIVATE FAULTY_DRIVER="$<TARGET_FILE:faulty_driver>")
target_compile_options(fault_test PRIVATE -O0)

foreach(backend opencl gles gles_fragment)
  add_test(NAME faults_${backend} COMMAND fault_test --gtest_brief=1 --gtest_filter=*/${backend})
  set_tests_properties(faults_${backend} PROPERTIES FAIL_REGULAR_EXPRESSION " 0 tests from")
endforeach()

add_test(NAME faults_wrappers COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_wrappers
         $<TARGET_FILE:opserve_engine> $<TARGET_FILE:faulty_driver>)
