bpfpmu_module(USES model catalog expr)
