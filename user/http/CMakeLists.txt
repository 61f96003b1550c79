pkg_check_modules(libmicrohttpd REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.71)
pkg_check_modules(zlib REQUIRED IMPORTED_TARGET zlib)

bpfpmu_module(USES base LINKS PkgConfig::libmicrohttpd PkgConfig::zlib)
