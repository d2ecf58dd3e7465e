find_package(GTest REQUIRED)

# A GoogleTest program, run whole as one CTest test so that drivers build each kernel once. With
# IN_PARTS, the caller registers its parts instead.
function(opserve_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "IN_PARTS" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  if(NOT arg_IN_PARTS)
    add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  endif()
endfunction()

add_subdirectory(reference)
add_subdirectory(unit)
add_subdirectory(conformance)
add_subdirectory(client)
add_subdirectory(server)
add_subdirectory(faults)
add_subdirectory(fuzz EXCLUDE_FROM_ALL)
add_subdirectory(bench)
