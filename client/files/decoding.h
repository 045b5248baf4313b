#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "client/files/byte_source.h"

namespace recmeter::client {

// The text in `source`, with gzip undone and UTF-16 turned into UTF-8. The first bytes decide, never a file's name.
// Content that is not text is refused, with a way to convert it. Damage is an error of the Read that reaches it.
absl::StatusOr<std::unique_ptr<ByteSource>> DecodeText(std::unique_ptr<ByteSource> source);

}  // namespace recmeter::client
