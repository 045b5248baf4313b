#pragma once

// What the text of one cell means.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace recmeter::client {

// `text` without spaces, tabs and no-break spaces at its ends.
std::string_view Trimmed(std::string_view text);

// With each %XX as its byte. A malformed one stays.
std::string PercentDecoded(std::string text);

// Whether `cell` is a number with either decimal mark.
bool IsNumber(std::string_view cell);

// For text from the command line, which has a decimal point.
std::optional<double> FiniteNumber(std::string_view text);

// Reads the numbers of one file, which has one decimal mark throughout.
class NumberParser {
 public:
  // `usual_mark` is what the format suggests, until a cell shows otherwise. `unit` is "line" or "row".
  NumberParser(char usual_mark, const char* unit) : usual_mark_(usual_mark), unit_(unit) {}

  // The short way for a plain number. If it returns false, call Parse.
  bool TryParse(std::string_view cell, double& value) const;

  // The nearest float64. True and false are 1 and 0; an empty cell and spellings of "missing" are NaN.
  absl::StatusOr<double> Parse(std::string_view cell, int64_t line);

  // An error if the only cells with a mark have been like 1,234, where it may separate thousands. Call it before
  // using the values.
  absl::Status CheckUnambiguous() const;

 private:
  char usual_mark_;
  const char* unit_;
  char mark_ = 0;  // Until a cell has one.
  std::string first_marked_cell_;
  std::string first_marked_line_;
  bool ambiguous_ = false;
};

// Whether `cell` is a spelling of "missing", such as NA, null or nan.
bool SaysMissing(std::string_view cell);

// All 64 bits of an integer, or else a hash of the text that is the same in every process. A number that has already
// lost digits, such as 6.55E+18, is refused.
absl::StatusOr<uint64_t> ParseKey(std::string_view cell);

// Whether `key`, which ParseKey gave for `cell`, is a hash.
bool IsTextKey(std::string_view cell, uint64_t key);

// What the slice of such a cell is called. `cell` is UTF-8.
std::string SegmentName(std::string_view cell);

}  // namespace recmeter::client
