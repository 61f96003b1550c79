# The programs that the profiler's tests sample, in <build>/tests/profiled: each of app and
# libshop.so with frame pointers (fp) and without (nofp).
if(NOT TARGET profiled)
  add_custom_target(profiled)
  set(profiled_flags_fp -fno-omit-frame-pointer)
  set(profiled_flags_nofp -fomit-frame-pointer)
  # Cross builds get no run paths from CMake, which also mangles a $ in a link option.
  set(origin_flag ${PROJECT_BINARY_DIR}/tests/profiled/origin.rsp)
  file(WRITE ${origin_flag} "-Wl,-rpath,$ORIGIN")
  foreach(build fp nofp)
    add_library(profiled_library_${build} SHARED ${CMAKE_CURRENT_LIST_DIR}/library.cpp)
    add_executable(profiled_${build} ${CMAKE_CURRENT_LIST_DIR}/app.cpp)
    target_link_libraries(profiled_${build} PRIVATE profiled_library_${build})
    target_link_options(profiled_${build} PRIVATE -pie @${origin_flag})
    set_target_properties(profiled_library_${build} PROPERTIES OUTPUT_NAME shop)
    set_target_properties(profiled_${build} PROPERTIES OUTPUT_NAME app SKIP_BUILD_RPATH ON)
    foreach(part profiled_${build} profiled_library_${build})
      target_compile_options(${part} PRIVATE -O2 -fno-optimize-sibling-calls -fno-stack-protector
                                             -fno-sanitize=all ${profiled_flags_${build}})
      target_link_options(${part} PRIVATE -fno-sanitize=all LINKER:--build-id,--as-needed)
      set_target_properties(${part} PROPERTIES UNITY_BUILD OFF POSITION_INDEPENDENT_CODE ON
        RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/profiled/${build}
        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/profiled/${build})
    endforeach()
    add_dependencies(profiled profiled_${build})
  endforeach()
endif()
add_dependencies(${target} profiled)
