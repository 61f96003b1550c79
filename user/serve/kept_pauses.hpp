// Pauses that outlast a daemon. `pause` and `resume` keep them in the control folder, whether or
// not a daemon runs, and a daemon reads them as it starts. None outlasts a reboot.
#pragma once

#include <set>
#include <string>

namespace bpfpmu::serve {

// Gives 0 or the errno, which is EEXIST if this tag has a pause already.
int keep_pause(const std::string& folder, const std::string& tag);
void forget_pause(const std::string& folder, const std::string& tag);
void forget_all_pauses(const std::string& folder);

// The tags of the pauses that root or this user has kept.
std::set<std::string> kept_pauses(const std::string& folder);

}  // namespace bpfpmu::serve
