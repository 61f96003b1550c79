// A shared library that is loaded at its first use. It is for those that few runs need, and that
// take megabytes just by being linked. cmake/install.cmake and scripts/vm name each one too.
#pragma once

namespace bpfpmu {

class LateLibrary {
 public:
  // Throws an Error that names the Debian `package`. The library is never unloaded.
  LateLibrary(const char* soname, const char* package);

  [[nodiscard]] void* find(const char* symbol) const;

 private:
  void* handle_;
  const char* package_;
};

}  // namespace bpfpmu

// The library's own `function`, with the type that its header declares.
#define BPFPMU_LATE(library, function) \
  reinterpret_cast<decltype(&(function))>((library).find(#function))
