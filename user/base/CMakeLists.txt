bpfpmu_module()
