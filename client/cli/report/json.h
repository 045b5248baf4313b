#pragma once

// What the reports in JSON are made with.

#include <optional>
#include <string>

#include "nlohmann/json.hpp"
#include "recmeter/v1/snapshot.pb.h"

namespace recmeter::client {

using Json = nlohmann::ordered_json;

// One line of ASCII, each double in the fewest digits that give it back.
std::string Dump(const Json& json);

Json OrNull(bool present, double number);
Json OrNull(std::optional<double> number);

// For a key that `object` lacks. Looking for it first would be slow among thousands.
void Append(Json& object, const std::string& key, Json value);

// Null if it is undefined, and then `reasons` gets the reason under `key`.
Json NumberOf(const v1::MetricValue& value, const std::string& key, Json& reasons);

}  // namespace recmeter::client
