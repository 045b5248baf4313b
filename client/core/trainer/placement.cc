#include "client/core/trainer/placement.h"

#include <algorithm>
#include <functional>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace recmeter::client {

std::vector<std::string> SplitAddresses(std::string_view list) {
  std::vector<std::string> addresses;
  for (const absl::string_view piece : absl::StrSplit(std::string(list), ',', absl::SkipWhitespace())) {
    const std::string address(absl::StripAsciiWhitespace(piece));
    if (std::ranges::count(addresses, address) == 0) addresses.push_back(address);
  }
  return addresses;
}

std::vector<uint32_t> PlaceTasks(std::span<const std::string> together, size_t daemons) {
  std::vector<std::vector<size_t>> groups;
  std::map<std::string_view, size_t> group_of;
  std::vector<size_t> loose;
  for (size_t task = 0; task < together.size(); ++task) {
    if (together[task].empty()) {
      loose.push_back(task);
      continue;
    }
    const auto [entry, is_new] = group_of.try_emplace(together[task], groups.size());
    (is_new ? groups.emplace_back() : groups[entry->second]).push_back(task);
  }
  std::ranges::stable_sort(groups, std::greater(), [](const auto& group) { return group.size(); });

  std::vector<size_t> sizes(std::max<size_t>(daemons, 1));
  const auto add_to_smallest = [&](size_t tasks) {
    const auto smallest = std::ranges::min_element(sizes);
    *smallest += tasks;
    return static_cast<uint32_t>(smallest - sizes.begin());
  };
  std::vector<uint32_t> parts(together.size());
  for (const std::vector<size_t>& group : groups) {
    const uint32_t part = add_to_smallest(group.size());
    for (const size_t task : group) parts[task] = part;
  }
  // Neighbours stay neighbours, so that a part of a [tasks, rows] array takes one copy.
  std::vector<uint32_t> places(loose.size());
  std::ranges::generate(places, [&] { return add_to_smallest(1); });
  std::ranges::sort(places);
  for (size_t index = 0; index < loose.size(); ++index) parts[loose[index]] = places[index];
  return parts;
}

}  // namespace recmeter::client
