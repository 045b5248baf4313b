#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace grpc {
class Service;
}

namespace recmeter::server {

class Gate;
class History;
class Registry;
class TransportMemory;
enum class Detail : uint8_t;
struct Snapshot;

// The handlers of recmeter.v1.RecmeterService. The arguments outlive them.
std::unique_ptr<grpc::Service> CreateService(Registry& registry, History& history, TransportMemory& memory, Gate& gate);

// A snapshot as the history stores it and GetHistory reads it.
std::string EncodeForHistory(const Snapshot& snapshot, Detail detail);

}  // namespace recmeter::server
