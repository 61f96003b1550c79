// The events of Source::Scheduler, and the neighbours behind waiting, from bpf/waiting.bpf.c.
#pragma once

#include <memory>

#include "collect/owners.hpp"
#include "collect/probe.hpp"
#include "model/hierarchy.hpp"

namespace bpfpmu::collect {

// Null if the Schema has no such event, and then nothing is loaded. `owners` must have been
// started; it and `schema` must outlive the probe.
std::unique_ptr<Probe> make_scheduler_probe(const Schema& schema, const Hierarchy& hierarchy,
                                            Owners& owners);

}  // namespace bpfpmu::collect
