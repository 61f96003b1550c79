bpfpmu_module(USES analysis http identity live output store LINKS Threads::Threads)
