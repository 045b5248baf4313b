#pragma once

// What `explain` prints.

#include <string>

#include "recmeter/v1/explain.pb.h"

namespace recmeter::client {

std::string ExplanationText(const v1::ExplainChangeResponse& explanation);

std::string ExplanationJson(const std::string& run, const v1::ExplainChangeResponse& explanation);

}  // namespace recmeter::client
