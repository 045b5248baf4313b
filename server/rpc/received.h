#pragma once

// A client's message, parsed only if that takes little more memory than its bytes do.
//
// Parsed, an empty field of two bytes takes up to a hundred. gRPC's own parsing has no bound on that, and reports a
// message that it cannot parse as the end of its stream, or as a method that is not implemented.

#include <google/protobuf/message.h>
#include <grpcpp/impl/serialization_traits.h>
#include <grpcpp/support/byte_buffer.h>

#include <cstdint>

#include "absl/status/status.h"

namespace recmeter::server {

template <typename Message>
struct Received {
  absl::Status status;  // INVALID_ARGUMENT if there is no usable `message`.
  Message message;      // Without the fields that this release does not know.
  int64_t wire_bytes = 0;
};

absl::Status ParseWithinBounds(grpc::ByteBuffer& bytes, google::protobuf::Message& message);

}  // namespace recmeter::server

template <typename Message>
class grpc::SerializationTraits<recmeter::server::Received<Message>> {
 public:
  // Always succeeds, so that the handler sees what went wrong.
  static Status Deserialize(ByteBuffer* bytes, recmeter::server::Received<Message>* received) {
    received->wire_bytes = static_cast<int64_t>(bytes->Length());
    received->status = recmeter::server::ParseWithinBounds(*bytes, received->message);
    bytes->Clear();
    return Status::OK;
  }
};
