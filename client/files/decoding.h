#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "client/files/byte_source.h"

namespace recmeter::client {

// The text in `source` as UTF-8, with any compression undone and without a byte order mark. `encoding` is a name that
// iconv knows. If it is empty, UTF-16 is known by its mark, and other bytes stay as they are. Damage is an error of the
// Peek that reaches it.
absl::StatusOr<std::unique_ptr<ByteSource>> DecodeText(std::unique_ptr<ByteSource> source, std::string encoding);

}  // namespace recmeter::client
