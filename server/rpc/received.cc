#include "server/rpc/received.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include "absl/strings/str_cat.h"

namespace recmeter::server {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;
using Wire = google::protobuf::internal::WireFormatLite;

// 64 for each of the most tasks, which is more than any batch has.
constexpr int64_t kMaxFields = 1 << 18;

struct FieldCount {
  int64_t all = 0;  // Each byte of a packed list counts as one.
  bool any_unknown = false;
};

// Counts up to the limit of `input`, stepping over text and columns without reading them. False if the bytes are not
// a message or have too many fields. No message contains its own type, so the recursion is shallow.
bool CountFields(CodedInputStream& input, const Descriptor& type, FieldCount& count) {
  while (input.BytesUntilLimit() > 0) {
    if (++count.all > kMaxFields) return false;
    const uint32_t tag = input.ReadTag();
    const Wire::WireType wire_type = Wire::GetTagWireType(tag);
    const FieldDescriptor* const field = type.FindFieldByNumber(Wire::GetTagFieldNumber(tag));
    if (field == nullptr || wire_type != Wire::WireTypeForFieldType(static_cast<Wire::FieldType>(field->type()))) {
      count.any_unknown = true;
    }
    if (wire_type != Wire::WIRETYPE_LENGTH_DELIMITED) {
      // proto3 has no groups, and skipping one would leave its fields uncounted.
      if (wire_type == Wire::WIRETYPE_START_GROUP || !Wire::SkipField(&input, tag)) return false;
      continue;
    }
    int bytes = 0;
    if (!input.ReadVarintSizeAsInt(&bytes) || bytes > input.BytesUntilLimit()) return false;
    if (field != nullptr && field->message_type() != nullptr) {
      const CodedInputStream::Limit outer = input.PushLimit(bytes);
      if (!CountFields(input, *field->message_type(), count)) return false;
      input.PopLimit(outer);
    } else {
      if (field != nullptr && field->is_packable()) count.all += bytes;
      if (!input.Skip(bytes)) return false;
    }
  }
  return count.all <= kMaxFields;
}

bool CountFields(grpc::ByteBuffer& bytes, const Descriptor& type, FieldCount& count) {
  grpc::ProtoBufferReader reader(&bytes);
  CodedInputStream input(&reader);
  static_cast<void>(input.PushLimit(static_cast<int>(bytes.Length())));
  return CountFields(input, type, count);
}

}  // namespace

absl::Status ParseWithinBounds(grpc::ByteBuffer& bytes, google::protobuf::Message& message) {
  if (!bytes.Valid()) return absl::InvalidArgumentError("the call has no message");
  FieldCount count;
  if (CountFields(bytes, *message.GetDescriptor(), count)) {
    if (grpc::ProtoBufferReader reader(&bytes); message.ParseFromZeroCopyStream(&reader)) {
      if (count.any_unknown) message.DiscardUnknownFields();
      return absl::OkStatus();
    }
  }
  if (count.all > kMaxFields) {
    return absl::InvalidArgumentError(absl::StrCat("a message has more than ", kMaxFields, " fields"));
  }
  return absl::InvalidArgumentError(absl::StrCat("a message is not valid Protobuf for ", message.GetTypeName()));
}

}  // namespace recmeter::server
