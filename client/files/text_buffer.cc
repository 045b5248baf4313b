#include "client/files/text_buffer.h"

#include <utility>

#include "client/files/errors.h"

namespace recmeter::client {

absl::Status TextBuffer::ReadMore() {
  if (unread().size() >= kMostBytes) {
    return LineError(line_, "the row is over 4 MiB long; is a quote left open, or are the line ends missing?");
  }
  const absl::StatusOr<std::string_view> bytes = source_.Peek();
  if (!bytes.ok()) return LineError(line_, std::string(bytes.status().message()));
  buffer_.erase(0, std::exchange(begin_, 0));
  buffer_.insert(buffer_.size() - 1, *bytes);
  source_.Take(bytes->size());
  ended_ = bytes->empty();
  return absl::OkStatus();
}

}  // namespace recmeter::client
