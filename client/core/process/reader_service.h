#pragma once

#include "client/core/daemons.h"
#include "client/core/process/trainer_link.h"

namespace recmeter::client {

// Passes a request of Python's Client on: the RPC that its "call" names, with its "request".
Answer ForwardCall(const Daemons& connection, const Json& request);

}  // namespace recmeter::client
