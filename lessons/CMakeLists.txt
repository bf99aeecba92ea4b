# A program for each file. From an archive, it takes only the launchers that it calls.
add_library(lesson_launchers STATIC $<TARGET_OBJECTS:cudacourse_kernels>)
set_target_properties(lesson_launchers PROPERTIES LINKER_LANGUAGE CUDA)

file(GLOB lesson_sources CONFIGURE_DEPENDS *.cu)
add_custom_target(lessons)
foreach(source IN LISTS lesson_sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(lesson_${name} ${source})
  set_target_properties(lesson_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lessons)
  target_compile_definitions(lesson_${name} PRIVATE CUDACOURSE_WITH_CUDA)
  target_include_directories(lesson_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(lesson_${name} PRIVATE $<TARGET_PROPERTY:cudacourse_kernels,COMPILE_OPTIONS>)
  target_link_libraries(lesson_${name} PRIVATE lesson_launchers)
  add_dependencies(lessons lesson_${name})
endforeach()

# Without these, that lesson only says what it needs.
find_package(OpenGL QUIET COMPONENTS OpenGL EGL)
if(OpenGL_OpenGL_FOUND AND OpenGL_EGL_FOUND)
  target_compile_definitions(lesson_opengl PRIVATE LESSON_HAS_EGL)
  target_link_libraries(lesson_opengl PRIVATE OpenGL::OpenGL OpenGL::EGL)
endif()
