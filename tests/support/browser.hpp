// Runs a script in a page, in headless Chromium with no network.
#pragma once

#include <string>

namespace bpfpmu::test {

// Loads the HTML or SVG file at `path`, runs `body` there as the body of a function, and gives its
// result as JSON. Throws if the script does, or if there is no `chromium` on PATH.
std::string run_in_browser(const std::string& path, const std::string& body);

}  // namespace bpfpmu::test
