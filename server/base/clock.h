#pragma once

#include "proto/ring/clock.h"

namespace recmeter::server {

using ring::Clock;
using ring::Duration;
using ring::kNever;
using ring::Time;

}  // namespace recmeter::server
