# The targets are plain functions. The unit tier runs them on their seeds, and scripts/fuzz under
# libFuzzer.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX /main.cpp$)
add_library(fuzz_targets OBJECT ${sources})
target_include_directories(fuzz_targets PUBLIC ${PROJECT_SOURCE_DIR}/user)
target_link_libraries(fuzz_targets PUBLIC test_support zstd)

if(BPFPMU_FUZZ)
  # The linker takes the standard library's templates from here, for the modules too.
  target_compile_options(fuzz_targets PRIVATE -O1)
  # Of serve and report it takes single files, which spares building all that those modules use.
  set(parsers serve/config_file.cpp serve/control.cpp report/time_range.cpp)
  list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/user/)
  set(used http identity import output store symbols)
  list(TRANSFORM used PREPEND bpfpmu_)
  add_executable(fuzzer main.cpp ${parsers})
  target_link_libraries(fuzzer PRIVATE fuzz_targets ${used})
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()
