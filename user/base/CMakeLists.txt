bpfpmu_module(LINKS ${CMAKE_DL_LIBS})
