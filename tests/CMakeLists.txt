find_package(GTest REQUIRED)

# A GoogleTest program, run whole as one CTest test so that drivers build each kernel once.
function(opserve_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

add_subdirectory(reference)
add_subdirectory(unit)
add_subdirectory(conformance)
add_subdirectory(client)
add_subdirectory(server)
add_subdirectory(bench)
