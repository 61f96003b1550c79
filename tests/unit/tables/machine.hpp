// A CPU that is not at hand: it is planned for, given made-up counts, and evaluated.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/table.hpp"
#include "plan/request.hpp"

namespace bpfpmu::test {

constexpr const char* kJaketown = "GenuineIntel-6-2D-7";
constexpr const char* kSkylakeSp = "GenuineIntel-6-55-4";
constexpr const char* kIcelakeSp = "GenuineIntel-6-6A-6";
constexpr const char* kSapphireRapids = "GenuineIntel-6-8F-8";
constexpr const char* kGraniteRapids = "GenuineIntel-6-AD-1";
constexpr const char* kSierraForest = "GenuineIntel-6-AF-3";
constexpr const char* kZen2 = "AuthenticAMD-23-31-0";
constexpr const char* kZen3 = "AuthenticAMD-25-1-1";
constexpr const char* kZen4 = "AuthenticAMD-25-11-1";
constexpr const char* kZen5 = "AuthenticAMD-26-2-1";
constexpr const char* kNeoverseN1 = "0x00000000413fd0c1";
constexpr const char* kNeoverseN2 = "0x00000000410fd493";
constexpr const char* kNeoverseV1 = "0x00000000411fd401";
constexpr const char* kNeoverseV2 = "0x00000000410fd4f0";
constexpr const char* kA64fx = "0x00000000461f0010";
constexpr const char* kAmpereOneX = "0x00000000c00fac40";

// By event, spelled as in a formula but without escapes, in any letter case.
using Counts = std::map<std::string, double>;
using Constants = std::map<std::string, double>;

// Empty if Linux's tree was not fetched.
std::string linux_tree();
// A tree that knows no CPU.
std::string empty_linux_tree();

// Without Linux's tree, and with nothing read from this machine's sysfs.
plan::Request request_for(const std::string& cpu_id, const std::string& metrics,
                          const Constants& constants = {});

struct Shown {
  SchemaRef schema;
  TableRow row;

  [[nodiscard]] const Value& value(const std::string& metric) const;
  // Throws the reason if it is missing.
  [[nodiscard]] double operator[](const std::string& metric) const;
};

// A cgroup that spent `cpu_seconds` on CPUs in an interval of one second. Events that are not in
// `counts` were not counted.
Shown container_row(const plan::Request& request, const Counts& counts, double cpu_seconds = 1);

// The total of counts that were taken elsewhere and have no times of their own.
Shown imported_total(const plan::Request& request, const Counts& counts, double seconds = 1);

}  // namespace bpfpmu::test
