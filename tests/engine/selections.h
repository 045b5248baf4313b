#pragma once

// For the metrics beyond the defaults, where one engine is judged against another. tests/catalogue/ has their oracle.

#include <string>

#include "metrics/families/selection.h"
#include "metrics/totals.h"

namespace recmeter::test {

// A line for each selected value of the totals' depth in which they differ by more than the promised accuracy.
std::string Differences(const Selection& selection, const Totals& expected, const Totals& actual);

// Whether they are undefined alike, equal counts, or numbers within the promised accuracy.
bool Agree(const Value& expected, const Value& actual);

}  // namespace recmeter::test
