cmake_minimum_required(VERSION 3.25)
project(cudacourse_example LANGUAGES CXX)

find_package(cudacourse REQUIRED)

add_executable(example main.cpp)
target_link_libraries(example PRIVATE cudacourse::cudacourse)

add_executable(wave wave.cpp)
target_link_libraries(wave PRIVATE cudacourse::cudacourse)

add_executable(accelerate accelerate.cpp)
target_link_libraries(accelerate PRIVATE cudacourse::cudacourse)
