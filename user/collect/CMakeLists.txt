bpfpmu_module(USES model)
# Its headers show libbpf's handles and the ABI header to the modules that load BPF of their own.
target_link_libraries(bpfpmu_collect PUBLIC PkgConfig::libbpf)
target_include_directories(bpfpmu_collect PUBLIC ${PROJECT_SOURCE_DIR}/bpf)
bpfpmu_skeleton(collect count)
bpfpmu_skeleton(collect waiting)
