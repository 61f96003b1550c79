// Starts `bpfpmu serve` on loopback, and reads what it exports.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "support/process.hpp"
#include "support/temp_dir.hpp"

namespace bpfpmu::test {

using LabelMap = std::map<std::string, std::string>;

// A page in Prometheus's text format.
class Scrape {
 public:
  explicit Scrape(const std::string& text);

  // The series of this name that have at least these labels.
  [[nodiscard]] std::vector<double> values(const std::string& name,
                                           const LabelMap& labels = {}) const;
  // Nothing if there is no such series.
  [[nodiscard]] std::optional<double> sum(const std::string& name,
                                          const LabelMap& labels = {}) const;
  [[nodiscard]] std::size_t size() const { return samples_.size(); }

 private:
  struct Sample {
    std::string name;
    LabelMap labels;
    double value = 0;
  };
  std::vector<Sample> samples_;
};

// `address` is "127.0.0.1:PORT". Empty if nothing listens there.
Fd connect_to(const std::string& address);
// Sends `request`, and gives all that comes until the server closes the connection.
std::string http_exchange(const std::string& address, const std::string& request);
// The body; empty if nothing listens there.
std::string http_get(const std::string& address, const std::string& path,
                     const std::string& headers = "");

// On a free port, with a control folder of its own. Throws if it does not come up.
class ServeProcess {
 public:
  explicit ServeProcess(Words arguments, const std::function<void()>& before_exec = {});

  [[nodiscard]] Process& process() { return *process_; }
  [[nodiscard]] const std::string& address() const { return address_; }
  [[nodiscard]] const std::string& control_folder() const { return folder_.path(); }
  [[nodiscard]] Scrape scrape() const { return Scrape(http_get(address_, "/metrics")); }
  // `bpfpmu pause` or `bpfpmu resume`, for this daemon only.
  [[nodiscard]] Outcome order(Words words) const;

 private:
  TempDir folder_;
  std::optional<Process> process_;
  std::string address_;
};

}  // namespace bpfpmu::test
