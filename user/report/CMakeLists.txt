bpfpmu_module(USES analysis output plan store)
