#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/files/text_buffer.h"

namespace recmeter::client {

// Cuts delimited text into records of cells. Lines end in LF, CRLF or CR. A cell in double quotes may hold delimiters,
// line ends and doubled quotes. Spaces around a cell are dropped, so as a delimiter any number of them is one.
class RecordReader {
 public:
  enum class Outcome : uint8_t { kRecord, kEnd, kTextAfterQuote, kOpenQuote, kUnreadable };

  explicit RecordReader(ByteSource& text) : text_(text) {}

  // Splits the current record without moving on, so that another delimiter can be tried.
  Outcome Split(char delimiter);
  // The error for an outcome of the last Split, if it is one.
  absl::Status Explain(Outcome outcome) const;
  // The result of the last Split, valid until the next.
  std::span<const std::string_view> cells() const { return {cells_.data(), cell_count_}; }
  // Moves past the record that Split has just found.
  void Advance() { text_.Consume(record_bytes_, record_lines_); }
  // The line on which the current record starts, counted from 1.
  int64_t line() const { return text_.line(); }
  // Whether the record that Split has just found has a line end inside quotes.
  bool spans_lines() const { return record_lines_ > 1; }
  bool starts_with_quote() const { return text_.unread().starts_with('"'); }

  // Whether the last Split met \" inside quotes. That ends the cell or, after SwitchEscapes, is a quote.
  bool has_backslash_before_quote() const { return has_backslash_before_quote_; }
  void SwitchEscapes() { backslash_escapes_ = !backslash_escapes_; }

 private:
  // kEnd means that the record goes on past the text that has arrived.
  Outcome SplitBuffered(char delimiter);
  // Reads the cell whose opening quote is at `at`. Returns the place after its closing quote, or null for none.
  const char* TakeQuotedCell(const char* at, const char* end, std::string_view& cell);

  TextBuffer text_;
  absl::Status read_error_;
  std::vector<std::string_view> cells_;  // Never shrinks.
  size_t cell_count_ = 0;
  std::deque<std::string> unescaped_;
  size_t record_bytes_ = 0;
  int64_t record_lines_ = 0;
  bool backslash_escapes_ = false;
  bool has_backslash_before_quote_ = false;
};

}  // namespace recmeter::client
