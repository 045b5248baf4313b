#pragma once

#include <string>

#include "google/protobuf/message.h"

namespace recmeter {

// JSON as Python reads it with the least work. Every field is there under its name, as null if it could be set and is
// not. Integers are numbers, an enum's value is its name in lower case without the prefix, and a Duration its seconds.
// A MetricValue is its number or the reason why it has none, and a list of them an object by name. It may hold NaN and
// Infinity.
std::string ToJson(const google::protobuf::Message& message);

}  // namespace recmeter
