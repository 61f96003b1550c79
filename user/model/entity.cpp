#include "model/entity.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>

namespace bpfpmu {
namespace {

// People paste paths from the file system, with the mount point in front or a slash behind.
std::string as_cgroup_path(std::string_view pattern) {
  for (const std::string_view mount : {"/sys/fs/cgroup/unified", "/sys/fs/cgroup"}) {
    if (!is_within(pattern, mount)) continue;
    pattern.remove_prefix(mount.size());
    break;
  }
  while (pattern.ends_with('/')) pattern.remove_suffix(1);
  return (pattern.starts_with('/') ? "" : "/") + std::string(pattern);
}

// A pattern also takes in what lies below its match, so "shop" has "shop/checkout/app".
bool covers(const std::string& pattern, const std::string& name) {
  return !name.empty() && (is_within(name, pattern) ||
                           ::fnmatch(pattern.c_str(), name.c_str(), FNM_LEADING_DIR) == 0);
}

}  // namespace

bool matches(const Cgroup& cgroup, std::string_view pattern) {
  if (covers(as_cgroup_path(pattern), cgroup.path)) return true;
  if (pattern.starts_with('/')) return false;

  constexpr std::size_t kShortestId = 12;
  const std::string name(pattern);
  const auto label_matches = [&](const Labels::value_type& label) {
    const auto& [key, value] = label;
    if (key == "container_id") return name.size() >= kShortestId && value.starts_with(name);
    return (key == "container" || key == "pod" || key == "unit" || key == "job") &&
           covers(name, value);
  };
  const std::array names{&cgroup.name, &cgroup.container.name, &cgroup.pod.name, &cgroup.job.name};
  return std::ranges::any_of(names, [&](const std::string* one) { return covers(name, *one); }) ||
         std::ranges::any_of(cgroup.labels, label_matches);
}

}  // namespace bpfpmu
