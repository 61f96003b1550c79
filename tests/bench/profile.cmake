target_compile_options(${target} PRIVATE -fno-omit-frame-pointer -fno-optimize-sibling-calls)
