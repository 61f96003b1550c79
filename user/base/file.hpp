// Whole-file reads with a size limit.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace bpfpmu {

// A file that the user named, which may be a pipe. Throws if it is unreadable or too large.
std::string read_file(const std::string& path, std::size_t max_bytes);

// A regular file that may well be absent, such as a sysfs attribute, without surrounding white
// space. Gives nothing if it is unreadable, too large or not regular, and never waits on a FIFO.
std::optional<std::string> read_attribute(const std::string& path,
                                          std::size_t max_bytes = std::size_t{1} << 20U);

// The sorted names in a directory; none if it cannot be read.
std::vector<std::string> list_directory(const std::string& path);

// Writes all of `bytes`. Gives 0 or the errno.
int write_all(int fd, std::string_view bytes);

}  // namespace bpfpmu
