bpfpmu_module(USES catalog expr output plan)
