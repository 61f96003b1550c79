#include "plan/target.hpp"

#include <linux/perf_event.h>

#include <algorithm>

namespace bpfpmu::plan {

std::optional<std::uint64_t> Part::plain_code() const {
  if (pmu == nullptr || identity.type == PERF_TYPE_HARDWARE ||
      identity.type == PERF_TYPE_HW_CACHE) {
    return std::nullopt;
  }
  for (const char* filter : {"cmask", "inv", "edge"}) {
    if (pmu->extract(filter, identity) != 0) return std::nullopt;
  }
  return pmu->extract("event", identity) | pmu->extract("umask", identity) << 8U;
}

// Atom cores have ordinary events of the same names, so the encoding decides.
bool Part::is_slots() const {
  return on_core() && plain_code() == 0x400 && pmu->attribute("events/slots");
}

bool Part::needs_slots() const {
  return on_core() && (plain_code().value_or(0) & ~0x0f00U) == 0x8000 &&
         pmu->attribute("events/slots");
}

bool Target::counts_sibling_threads() const {
  return std::ranges::any_of(parts, [](const Part& part) {
    return part.on_core() && part.pmu->extract("any", part.identity) != 0;
  });
}

bool Target::is_tsc() const {
  if (parts.size() != 1 || parts[0].pmu == nullptr || parts[0].pmu->name() != "msr") return false;
  return parts[0].plain_code() == 0;
}

}  // namespace bpfpmu::plan
