# Each NAME.cpp is the program bench_NAME, built only on request (scripts/bench NAME).
# An optional NAME.cmake sees the program's name in `target`.
add_custom_target(benchmarks)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  set(target bench_${name})
  add_executable(${target} EXCLUDE_FROM_ALL ${source})
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O2>)
  target_link_libraries(${target} PRIVATE test_support ${modules})
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF
                                             RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(${target} bpfpmu)
  add_dependencies(benchmarks ${target})
  include(${CMAKE_CURRENT_SOURCE_DIR}/${name}.cmake OPTIONAL)
endforeach()
