#pragma once

// The names of task kinds, taken from the protocol: TASK_KIND_LOGIT is "logit".

#include <map>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"
#include "recmeter/v1/run.pb.h"

namespace recmeter::client {

inline std::string KindName(v1::TaskKind kind) {
  if (!v1::TaskKind_IsValid(kind)) return "unknown";
  return absl::AsciiStrToLower(v1::TaskKind_Name(kind).substr(std::string_view("TASK_KIND_").size()));
}

// Such a task has AUC, curves and slices.
inline bool IsRanked(v1::TaskKind kind) { return kind <= v1::TASK_KIND_SCORE; }

inline std::map<std::string, v1::TaskKind> KindsByName() {
  std::map<std::string, v1::TaskKind> kinds;
  for (int kind = v1::TASK_KIND_PROBABILITY; kind <= v1::TaskKind_MAX; ++kind) {
    kinds[KindName(static_cast<v1::TaskKind>(kind))] = static_cast<v1::TaskKind>(kind);
  }
  return kinds;
}

}  // namespace recmeter::client
