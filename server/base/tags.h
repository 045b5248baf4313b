#pragma once

#include <cstddef>
#include <map>
#include <string>

namespace recmeter::server {

// A run's tags by name, each a serialized recmeter.v1.Tag. Only server/rpc looks inside one.
using Tags = std::map<std::string, std::string>;

inline constexpr size_t kMostTags = 1'024;

}  // namespace recmeter::server
