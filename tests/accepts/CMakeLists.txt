cmake_minimum_required(VERSION 3.25)
project(accepts LANGUAGES CXX)

find_package(cudacourse REQUIRED)

add_executable(accepts main.cpp)
target_link_libraries(accepts PRIVATE cudacourse::cudacourse)
