#include "stand_in.hpp"

#include <stdexcept>

namespace bpfpmu::test {
namespace {

double known_value(const Json& entry, const std::string& name) {
  if (entry["value"].is_null()) throw std::runtime_error(name + ": " + entry.dump());
  return entry["value"];
}

}  // namespace

void StandIn::write_pmu(const std::string& path, const std::string& content) const {
  files_.write("bus/event_source/devices/" + path, content + "\n");
}

StandIn StandIn::sandy_bridge_ep(bool powercap) {
  const SysfsFiles files = sandy_bridge_ep_sysfs({.sockets = 1, .cores = 2});
  return {powercap ? with_powercap(files, 1) : files, kSandyBridgeEpId};
}

Words StandIn::with(const Words& arguments) const {
  Words all{"--sysfs", files_.path()};
  if (!cpu_id_.empty()) all.insert(all.end(), {"--cpuid", cpu_id_});
  all.insert(all.end(), arguments.begin(), arguments.end());
  return all;
}

JsonRows StandIn::stat(const Words& arguments) const {
  Words all = with(arguments);
  all.insert(all.begin(), {"stat", "--format", "json", "-d", "400ms"});
  const Outcome outcome = run_bpfpmu(all);
  if (outcome.status != 0) throw std::runtime_error(outcome.err);
  return parse_rows(outcome.out);
}

double metric_of(const Json& row, const std::string& name) {
  return known_value(row.at("metrics").at(name), name);
}

double event_of(const Json& row, const std::string& name) {
  return known_value(row.at("events").at(name), name);
}

double rate_of(const Json& row, const std::string& name) {
  return event_of(row, name) / row["seconds"].get<double>();
}

}  // namespace bpfpmu::test
