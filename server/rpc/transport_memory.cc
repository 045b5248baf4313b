#include "server/rpc/transport_memory.h"

#include <algorithm>

namespace recmeter::server {
namespace {

// What the calls with a single request share.
constexpr int64_t kSharedMessages = 2;
constexpr int64_t kSharedBytes = int64_t{64} << 20;
// Beside a message: gRPC's widest flow-control window of 32 MiB, which fills while reads are delayed, and its buffers.
constexpr int64_t kStreamBytes = int64_t{40} << 20;
constexpr int64_t kConnectionBytes = int64_t{128} << 10;
// The read buffers that a connection keeps once it has carried batches.
constexpr int64_t kLingeringBytes = int64_t{8} << 20;

}  // namespace

TransportMemory::TransportMemory(int64_t message_bytes) : message_bytes_(message_bytes) { AddStreams(0); }

void TransportMemory::MakeRoomForConnections(int64_t connections) {
  const std::lock_guard lock(mu_);
  connections_ = std::max(connections_, connections);
  Resize();
}

void TransportMemory::AddStreams(int64_t more) {
  const std::lock_guard lock(mu_);
  streams_ += more;
  streams_ever_ += std::max<int64_t>(more, 0);
  Resize();
}

void TransportMemory::Resize() {
  quota_.Resize(static_cast<size_t>(kSharedMessages * message_bytes_ + kSharedBytes +
                                    streams_ * (message_bytes_ + kStreamBytes) + connections_ * kConnectionBytes +
                                    std::min(streams_ever_, connections_) * kLingeringBytes));
}

}  // namespace recmeter::server
