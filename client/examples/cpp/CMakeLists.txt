# A project of its own, which uses an installed opserve:
#   cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && build/softmax_example
cmake_minimum_required(VERSION 3.25)
project(softmax_example LANGUAGES CXX)

find_package(opserve REQUIRED)

add_executable(softmax_example main.cc)
target_link_libraries(softmax_example PRIVATE opserve::client)
