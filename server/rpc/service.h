#pragma once

#include <memory>

namespace grpc {
class Service;
}

namespace recmeter::server {

class Gate;
class History;
class Registry;
class TransportMemory;

// The handlers of recmeter.v1.RecmeterService. The arguments outlive them.
std::unique_ptr<grpc::Service> CreateService(Registry& registry, History& history, TransportMemory& memory, Gate& gate);

}  // namespace recmeter::server
