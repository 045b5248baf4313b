#include "client/files/text_buffer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "client/core/trainer/status_macros.h"
#include "client/files/decoding.h"

namespace recmeter::client {
namespace {

constexpr size_t kReadBytes = size_t{128} << 10;  // Stays in the cache until it is parsed.
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr std::string_view kNoBreakSpace = "\xc2\xa0";

}  // namespace

absl::Status LineError(int64_t line, std::string_view problem) {
  return absl::InvalidArgumentError(absl::StrFormat("line %d: %s", line, problem));
}

std::string_view Trimmed(std::string_view text) {
  while (!text.empty()) {
    if (text.front() == ' ' || text.front() == '\t') {
      text.remove_prefix(1);
    } else if (text.back() == ' ' || text.back() == '\t') {
      text.remove_suffix(1);
    } else if (text.starts_with(kNoBreakSpace)) {
      text.remove_prefix(kNoBreakSpace.size());
    } else if (text.ends_with(kNoBreakSpace)) {
      text.remove_suffix(kNoBreakSpace.size());
    } else {
      break;
    }
  }
  return text;
}

TextBuffer::TextBuffer(std::unique_ptr<ByteSource> source) : source_(std::move(source)) {}

absl::StatusOr<TextBuffer> TextBuffer::Open(std::unique_ptr<ByteSource> source) {
  CLIENT_ASSIGN_OR_RETURN(decoded, DecodeText(std::move(source)));
  TextBuffer text(std::move(decoded));
  while (true) {
    if (text.unread().starts_with(kByteOrderMark)) {
      text.Consume(kByteOrderMark.size(), 0);
    } else if (text.unread().size() < kByteOrderMark.size() && !text.ended_) {
      CLIENT_RETURN_IF_ERROR(text.ReadMore());
    } else {
      return text;
    }
  }
}

absl::Status TextBuffer::ReadMore() {
  if (end_ - begin_ >= kMostBytes) {
    return LineError(line_, "the row is over 4 MiB long; is a quote left open, or are the line ends missing?");
  }
  std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
  end_ -= std::exchange(begin_, 0);
  buffer_.resize(std::max(buffer_.size(), end_ + kReadBytes + 1));
  const absl::StatusOr<size_t> bytes = source_->Read({buffer_.data() + end_, kReadBytes});
  end_ += bytes.value_or(0);
  buffer_[end_] = '\n';
  if (!bytes.ok()) return LineError(line_, std::string(bytes.status().message()));
  ended_ = *bytes == 0;
  return absl::OkStatus();
}

absl::StatusOr<std::string> TextBuffer::FirstMarks() {
  std::string marks;
  for (size_t at = 0; marks.size() < 2; ++at) {
    if (at == unread().size() && !ended_) {
      CLIENT_RETURN_IF_ERROR(ReadMore());
    }
    if (at == unread().size()) break;
    if (!absl::ascii_isspace(unread()[at])) marks += unread()[at];
  }
  return marks;
}

}  // namespace recmeter::client
