target_link_libraries(${target} PRIVATE zstd)
