// Stands in for linking libpfm4, whose tables take 2 MB to relocate.
#include <perfmon/pfmlib.h>

#include "base/late_library.hpp"

namespace {

const bpfpmu::LateLibrary& libpfm() {
  static const bpfpmu::LateLibrary kLibrary("libpfm.so.4", "libpfm4");
  return kLibrary;
}

}  // namespace

pfm_err_t pfm_initialize() { return BPFPMU_LATE(libpfm(), pfm_initialize)(); }

pfm_err_t pfm_get_pmu_info(pfm_pmu_t pmu, pfm_pmu_info_t* output) {
  return BPFPMU_LATE(libpfm(), pfm_get_pmu_info)(pmu, output);
}

pfm_err_t pfm_get_event_info(int idx, pfm_os_t os, pfm_event_info_t* output) {
  return BPFPMU_LATE(libpfm(), pfm_get_event_info)(idx, os, output);
}

pfm_err_t pfm_get_os_event_encoding(const char* str, int dfl_plm, pfm_os_t os, void* args) {
  return BPFPMU_LATE(libpfm(), pfm_get_os_event_encoding)(str, dfl_plm, os, args);
}
