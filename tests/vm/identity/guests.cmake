vm_guest(v1 ARCH amd64 KERNELS 6.1 CGROUPS v1 FILTER OnlyV1.*)
vm_guest(hybrid ARCH amd64 KERNELS 6.12 CGROUPS hybrid FILTER Hybrid.*)
vm_guest(podman ARCH amd64 KERNELS 6.12 FILTER Namespaces.*:Podman.* TIMEOUT 240
         MEMORY 2048 PACKAGES podman crun catatonit)
vm_guest(docker ARCH amd64 KERNELS 6.1 FILTER Docker.* TIMEOUT 300 MEMORY 2048 PACKAGES docker.io)
