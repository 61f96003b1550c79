#include "support/contention.hpp"

#include <unistd.h>

#include <fstream>

#include "base/file.hpp"

namespace bpfpmu::test {

double run_delay() {
  double ran = 0;
  double waited = 0;
  if (!(std::ifstream("/proc/thread-self/schedstat") >> ran >> waited)) {
    throw std::runtime_error("cannot read schedstat");
  }
  return waited;
}

void print_figure(double figure) { write_all(STDOUT_FILENO, std::to_string(figure) + "\n"); }

double nanoseconds_behind(const JsonRows& rows, const std::string& neighbour) {
  double seconds = 0;
  for (const Json& row : rows) {
    if (row.contains("neighbour") && row["neighbour"]["name"] == neighbour) {
      seconds += row["neighbour"]["seconds"].get<double>();
    }
  }
  return seconds * 1e9;
}

}  // namespace bpfpmu::test
