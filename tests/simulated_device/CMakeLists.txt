cmake_minimum_required(VERSION 3.25)
project(simulated_device LANGUAGES CXX)

find_package(cudacourse REQUIRED)

add_executable(simulated_device main.cpp device.cpp)
target_link_libraries(simulated_device PRIVATE cudacourse::cudacourse)
