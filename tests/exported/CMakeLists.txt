cmake_minimum_required(VERSION 3.25)
project(exported LANGUAGES CXX)

find_package(cudacourse REQUIRED)

add_executable(exported main.cpp)
target_link_libraries(exported PRIVATE cudacourse::cudacourse)
