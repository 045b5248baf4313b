#include "client/files/record_reader.h"

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "client/files/cells.h"
#include "client/files/errors.h"

namespace recmeter::client {
namespace {

bool IsVisibleAscii(char byte) { return static_cast<signed char>(byte) > ' '; }

}  // namespace

RecordReader::Outcome RecordReader::Split(char delimiter) {
  while (!text_.unread().empty() || !text_.ended()) {
    const Outcome outcome = SplitBuffered(delimiter);
    if (outcome != Outcome::kEnd) return outcome;
    if (text_.ended()) return Outcome::kOpenQuote;
    read_error_ = text_.ReadMore();
    if (!read_error_.ok()) return Outcome::kUnreadable;
  }
  return Outcome::kEnd;
}

absl::Status RecordReader::Explain(Outcome outcome) const {
  switch (outcome) {
    case Outcome::kTextAfterQuote:
      return LineError(line(), "text follows a closing quote; inside quotes, write a quote as \"\"");
    case Outcome::kOpenQuote:
      return LineError(line(), "a quote is never closed");
    case Outcome::kUnreadable:
      return read_error_;
    default:
      return absl::OkStatus();
  }
}

RecordReader::Outcome RecordReader::SplitBuffered(char delimiter) {
  if (!unescaped_.empty()) unescaped_.clear();
  record_lines_ = 1;
  has_backslash_before_quote_ = false;
  const auto ends_cell = [delimiter](char byte) { return byte == delimiter || byte == '\n' || byte == '\r'; };
  const std::string_view text = text_.unread();
  const char* const end = text.data() + text.size();
  const char* at = text.data();
  size_t count = 0;
  for (;; ++at) {
    if (count == cells_.size()) cells_.resize(2 * count + 1);
    std::string_view& cell = cells_[count++];
    while (*at == ' ') ++at;
    if (*at == '"') {
      at = TakeQuotedCell(at, end, cell);
      if (at == nullptr) return Outcome::kEnd;
      while (*at == ' ' && delimiter != ' ') ++at;
      if (!ends_cell(*at)) return Outcome::kTextAfterQuote;
    } else {
      const char* const start = at;
      while (!ends_cell(*at)) ++at;
      const bool tight = at == start || (IsVisibleAscii(*start) && IsVisibleAscii(at[-1]));
      cell = tight ? std::string_view(start, at) : Trimmed({start, at});
    }
    if (*at != delimiter) break;
  }
  // A carriage return at the end of the buffer may be the first half of a line end.
  if (!text_.ended() && (at == end || (*at == '\r' && at + 1 == end))) return Outcome::kEnd;
  const size_t line_end_bytes = *at == '\r' && at[1] == '\n' ? 2 : 1;
  record_bytes_ = std::min(text.size(), static_cast<size_t>(at - text.data()) + line_end_bytes);
  cell_count_ = count;
  return Outcome::kRecord;
}

const char* RecordReader::TakeQuotedCell(const char* at, const char* end, std::string_view& cell) {
  const char* const start = ++at;
  bool has_quotes = false;
  for (; at < end; ++at) {
    if (*at == '\n' || (*at == '\r' && at[1] != '\n')) ++record_lines_;
    if (*at != '"' && *at != '\\') continue;
    if (*at == '\\') {
      has_backslash_before_quote_ |= at[1] == '"';
      if (backslash_escapes_ && (at[1] == '"' || at[1] == '\\')) has_quotes |= *++at == '"';
      continue;
    }
    if (at[1] == '"') {
      has_quotes = true;
      ++at;
      continue;
    }
    std::string_view text(start, at);
    if (has_quotes) {
      const char* const escaped = backslash_escapes_ ? "\\\"" : "\"\"";
      text =
          unescaped_.emplace_back(absl::StrReplaceAll({text.data(), text.size()}, {{escaped, "\""}, {"\"\"", "\""}}));
    }
    cell = Trimmed(text);
    return at + 1;
  }
  return nullptr;
}

}  // namespace recmeter::client
