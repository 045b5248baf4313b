#pragma once

// What the reports in JSON are made with.

#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>

#include "nlohmann/json.hpp"
#include "recmeter/v1/snapshot.pb.h"

namespace recmeter::client {

using Json = nlohmann::ordered_json;

// One line of ASCII with its newline, each double in the fewest digits that give it back.
std::string JsonLine(const Json& json);

inline Json OrNull(std::optional<double> number) { return number ? Json(*number) : Json(); }
inline Json NullIfEmpty(const std::string& text) { return text.empty() ? Json() : Json(text); }
double SecondsOf(const google::protobuf::Duration& duration);

// The name of a message's field, or a key with its value.
struct JsonEntry {
  JsonEntry(const char* field) : key(field), is_field(true) {}  // NOLINT(google-explicit-constructor)
  JsonEntry(const char* name, Json json) : key(name), value(std::move(json)) {}

  const char* key;
  bool is_field = false;
  mutable Json value;  // ObjectOf takes it.
};

// A field may be a number, a bool, a text, a Timestamp, a MetricValue, or a list of MetricValues, which becomes an
// object by name. One that is unset or undefined is null, and the entry "undefined" gets the reasons.
Json ObjectOf(const google::protobuf::Message& message, std::initializer_list<JsonEntry> entries);

template <typename Range, typename Convert = std::identity>
Json ArrayOf(const Range& items, Convert convert = {}) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(std::invoke(convert, item));
  return array;
}

// For items whose names differ. Looking for each name first would be slow among thousands.
template <typename Range, typename Convert>
Json ByName(const Range& items, Convert convert) {
  Json::object_t object;
  object.reserve(items.size());
  for (const auto& item : items) object.emplace_back(item.name(), convert(item));
  return object;
}

// What an evaluation is, without its values.
Json EvaluationFacts(const v1::Snapshot& result);
Json EvaluationIdJson(const v1::EvaluationId& id);

}  // namespace recmeter::client
