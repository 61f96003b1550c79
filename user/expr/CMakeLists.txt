bpfpmu_module(USES base)
