bpfpmu_module(USES model plan collect identity analysis)
