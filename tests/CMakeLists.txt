find_package(GTest REQUIRED)
include(GoogleTest)

# A short way to see what a test needs: every library module, and the helpers in support/.
get_property(modules GLOBAL PROPERTY BPFPMU_MODULES)
list(REMOVE_ITEM modules bpfpmu_cli)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC bpfpmu_base GTest::gmock nlohmann_json::nlohmann_json)
set_source_files_properties(support/paths.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_DEFINITIONS "SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";BINARY_DIR=\"${PROJECT_BINARY_DIR}\"")

# Test code is not worth optimising, and the build is much shorter without.
add_compile_options(-O0)
target_compile_options(test_support PRIVATE -O0)

# Each folder tests/<tier>/<area> is one program, <tier>_<area>, with its tests labelled <tier>.
# The folder may hold an extra.cmake, which sees the program's name in `target`.
function(bpfpmu_test_tier tier)
  add_custom_target(${tier}_tests)
  file(GLOB sources CONFIGURE_DEPENDS ${tier}/*/*_test.cpp)
  list(TRANSFORM sources REPLACE ".*/([^/]+)/[^/]+$" "\\1" OUTPUT_VARIABLE areas)
  list(REMOVE_DUPLICATES areas)
  foreach(area IN LISTS areas)
    set(target ${tier}_${area})
    file(GLOB area_sources CONFIGURE_DEPENDS ${tier}/${area}/*.cpp)
    add_executable(${target} ${area_sources})
    target_link_libraries(${target} PRIVATE test_support ${modules})
    add_dependencies(${target} bpfpmu)
    add_dependencies(${tier}_tests ${target})
    include(${tier}/${area}/extra.cmake OPTIONAL)
    gtest_discover_tests(${target} TEST_PREFIX ${tier}. DISCOVERY_MODE PRE_TEST
                         PROPERTIES LABELS ${tier} TIMEOUT 180)
  endforeach()
endfunction()

bpfpmu_test_tier(unit)
bpfpmu_test_tier(live)

foreach(folder vm bench fuzz)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
