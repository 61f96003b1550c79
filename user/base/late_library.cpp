#include "base/late_library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include "base/error.hpp"

namespace bpfpmu {
namespace {

void* loaded(void* address, const char* package) {
  if (address != nullptr) return address;
  throw Error(fmt::format("cannot load {}", ::dlerror()),
              fmt::format("Install that library. Its Debian package is {}.", package));
}

}  // namespace

LateLibrary::LateLibrary(const char* soname, const char* package)
    : handle_(loaded(::dlopen(soname, RTLD_NOW), package)), package_(package) {}

void* LateLibrary::find(const char* symbol) const {
  return loaded(::dlsym(handle_, symbol), package_);
}

}  // namespace bpfpmu
