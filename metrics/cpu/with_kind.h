#pragma once

#include <type_traits>

#include "metrics/row.h"

namespace recmeter::cpu {

// Calls `work` with the kind as a constant, which a loop over rows needs to be vectorised.
template <typename Work>
auto WithKind(TaskKind kind, const Work& work) {
  using enum TaskKind;
  switch (kind) {
    case kProbability:
      return work(std::integral_constant<TaskKind, kProbability>());
    case kLogit:
      return work(std::integral_constant<TaskKind, kLogit>());
    case kScore:
      return work(std::integral_constant<TaskKind, kScore>());
    case kRegression:
      return work(std::integral_constant<TaskKind, kRegression>());
    case kMulticlass:
      return work(std::integral_constant<TaskKind, kMulticlass>());
    case kMultilabel:
      break;
  }
  return work(std::integral_constant<TaskKind, kMultilabel>());
}

}  // namespace recmeter::cpu
