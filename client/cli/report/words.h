#pragma once

// Single values as text.

#include <string>
#include <string_view>

#include "client/cli/report/reading.h"

namespace recmeter::client {

// `decimals` decimals, or an exponent for an extreme number. A count has commas. Needs a number.
std::string NumberText(const Value& value, int decimals = 6);

// Whether the reason for an undefined value is a fault of the input, as opposed to "one class". Those name their cure.
bool IsFault(std::string_view reason);

// Such a reason without its cure.
std::string CauseOf(std::string_view reason);

// A difference, with its sign.
std::string SignedText(double number);

// The fewest digits that give `number` back.
std::string ExactText(double number);

// Three digits and a unit, such as "1.25M".
std::string RoughCount(double count);

// At most two units, such as "0.4s", "42s" or "3h05m".
std::string RoughDuration(absl::Duration duration);

// Such as "2026-01-31T09:30:00.250Z".
std::string TimeText(absl::Time time);

// In whole seconds or, below one, milliseconds.
std::string DurationText(const google::protobuf::Duration& duration);

// Such as "cpu" or "gpu:0".
std::string BackendName(const v1::RunInfo& run);

}  // namespace recmeter::client
