cmake_minimum_required(VERSION 3.25)
project(fetching_example LANGUAGES CXX)

include(FetchContent)
FetchContent_Declare(opserve GIT_REPOSITORY ${OPSERVE_URL} GIT_TAG ${OPSERVE_COMMIT})
FetchContent_MakeAvailable(opserve)

add_executable(softmax_example main.cc)
target_link_libraries(softmax_example PRIVATE opserve::client)
