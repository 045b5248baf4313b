#pragma once

#include <utility>

#include "absl/status/status.h"

#define CLIENT_RETURN_IF_ERROR(expression) \
  if (absl::Status failure = (expression); !failure.ok()) return failure

// Declares `name` as the value of an absl::StatusOr, or returns its error.
#define CLIENT_ASSIGN_OR_RETURN(name, expression) \
  auto name##_or = (expression);                  \
  if (!name##_or.ok()) return name##_or.status(); \
  auto& name = *name##_or
