#pragma once

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"

namespace recmeter {

// The folders of the control groups whose limits on `controller`, such as "cpu", bind this process: its own group and
// the ancestors that it can see, in either version of cgroups. `root` stands for "/".
inline std::vector<std::filesystem::path> ControlGroupFolders(const std::string& controller,
                                                              const std::filesystem::path& root = "/") {
  using Words = std::vector<std::string>;
  const auto names_controller = [&](const std::string& list) {
    const Words names = absl::StrSplit(list, ',');
    return std::ranges::count(names, controller) > 0;
  };
  std::map<std::string, std::filesystem::path> own_groups;  // By the type of file system.
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // "ID:CONTROLLERS:GROUP". Version 2 names no controller.
    const Words fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() == 3 && fields[1].empty()) own_groups["cgroup2"] = fields[2];
    if (fields.size() == 3 && names_controller(fields[1])) own_groups["cgroup"] = fields[2];
  }
  std::vector<std::filesystem::path> folders;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    // "ID PARENT DEVICE GROUP FOLDER ... - TYPE SOURCE OPTIONS". A container mounts only its own part of the tree.
    const Words fields = absl::StrSplit(line, ' ');
    if (fields.size() < 10) continue;
    const auto group = own_groups.find(fields[fields.size() - 3]);
    if (group == own_groups.end() || (group->first == "cgroup" && !names_controller(fields.back()))) continue;
    folders.push_back(root / std::filesystem::path(fields[4]).relative_path());
    for (const std::filesystem::path& name : group->second.lexically_relative(fields[3])) {
      if (name == "." || name == "..") break;
      folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

}  // namespace recmeter
