bpfpmu_module(USES model plan)
