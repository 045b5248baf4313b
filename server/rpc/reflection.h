#pragma once

#include <memory>

#include "server/base/counters.h"

namespace grpc {
class Service;
}

namespace recmeter::server {

// gRPC's standard reflection service. gRPC's own implementation parses its requests without a bound on their cost.
std::unique_ptr<grpc::Service> CreateReflection(ErrorCounts& failures);

}  // namespace recmeter::server
