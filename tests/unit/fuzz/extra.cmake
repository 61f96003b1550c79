target_link_libraries(${target} PRIVATE fuzz_targets)
