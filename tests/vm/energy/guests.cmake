vm_guest(a64fx ARCH arm64 KERNELS 6.1 CPU a64fx SMP 2)
