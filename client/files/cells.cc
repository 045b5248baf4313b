#include "client/files/cells.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "client/core/trainer/text.h"
#include "client/files/errors.h"
#include "fast_float/fast_float.h"

namespace recmeter::client {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr size_t kMostSegmentNameBytes = 200;

std::optional<double> ParseWithMark(std::string_view cell, char mark) {
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  const char* const end = cell.data() + cell.size();
  double value = 0;
  const auto result = fast_float::from_chars_advanced(
      cell.data(), end, value, fast_float::parse_options(fast_float::chars_format::general, mark));
  // Out of range leaves infinity or zero, which is the nearest float64.
  if (result.ec == std::errc::invalid_argument || result.ptr != end) return std::nullopt;
  return value;
}

std::optional<double> ParseWord(std::string_view cell) {
  const auto is = [&](const char* word) { return absl::EqualsIgnoreCase({cell.data(), cell.size()}, word); };
  if (is("true") || is("yes") || is("t")) return 1.0;
  if (is("false") || is("no") || is("f")) return 0.0;
  if (SaysMissing(cell)) return std::numeric_limits<double>::quiet_NaN();
  return std::nullopt;
}

bool IsDigits(std::string_view text) { return !text.empty() && std::ranges::all_of(text, absl::ascii_isdigit); }

bool MayGroupThousands(std::string_view cell, char mark) {
  if (cell.starts_with('-') || cell.starts_with('+')) cell.remove_prefix(1);
  const size_t at = cell.find(mark);
  return at >= 1 && at <= 3 && cell[0] != '0' && cell.size() == at + 4 && IsDigits(cell.substr(at + 1));
}

// Such as 1,234.5 or 1'234 or, with any of three spaces, 1 234.
bool GroupsThousands(std::string_view cell) {
  if (cell.starts_with('-')) cell.remove_prefix(1);
  const std::string plain = absl::StrReplaceAll(
      {cell.data(), cell.size()}, {{".", ","}, {"'", ","}, {" ", ","}, {"\xc2\xa0", ","}, {"\xe2\x80\xaf", ","}});
  const size_t at = plain.find(',');
  return at != kNone && MayGroupThousands(std::string_view(plain).substr(0, plain.find(',', at + 1)), ',') &&
         plain.find_first_not_of("0123456789,") == kNone;
}

// Only the usual spelling of an integer: 007 and 7 may be different users.
std::optional<uint64_t> ParseInteger(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative) text.remove_prefix(1);
  if (text.starts_with('0') && text.size() > 1) return std::nullopt;
  uint64_t magnitude = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), magnitude);
  if (error != std::errc() || stop != text.data() + text.size()) return std::nullopt;
  if (negative && magnitude > uint64_t{1} << 63) return std::nullopt;
  return negative ? 0 - magnitude : magnitude;
}

// FNV-1a.
uint64_t HashText(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : text) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

absl::Status RoundedKey(std::string_view cell) {
  return Refusal("%s is a key that was rounded to a float, which merges groups; export the column as integers or text",
                 Quoted(cell));
}

}  // namespace

std::string_view Trimmed(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xc2\xa0";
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

std::string PercentDecoded(std::string text) {
  for (size_t at = text.find('%'); at != kNone && at + 3 <= text.size(); at = text.find('%', at + 1)) {
    uint8_t byte = 0;
    const char* const end = text.data() + at + 3;
    if (std::from_chars(end - 2, end, byte, 16).ptr == end) text.replace(at, 3, 1, static_cast<char>(byte));
  }
  return text;
}

bool IsNumber(std::string_view cell) { return ParseWithMark(cell, '.') || ParseWithMark(cell, ','); }

std::optional<double> FiniteNumber(std::string_view text) {
  const std::optional<double> number = ParseWithMark(text, '.');
  return number && std::isfinite(*number) ? number : std::nullopt;
}

bool SaysMissing(std::string_view cell) {
  static constexpr const char* kSpellings[] = {"na", "nan", "n/a", "#n/a", "<na>", "null", "none", "\\n"};
  if (cell.empty()) return true;
  if (cell.size() > 4 || absl::ascii_isdigit(cell[0])) return false;
  const auto is = [&](const char* word) { return absl::EqualsIgnoreCase({cell.data(), cell.size()}, word); };
  return std::ranges::any_of(kSpellings, is);
}

bool NumberParser::TryParse(std::string_view cell, double& value) const {
  if (cell.size() == 1) {
    value = cell[0] - '0';
    return absl::ascii_isdigit(cell[0]);
  }
  if (mark_ == 0 || ambiguous_) return false;
  const char* const end = cell.data() + cell.size();
  const fast_float::parse_options options(fast_float::chars_format::general, mark_);
  const auto result = fast_float::from_chars_advanced(cell.data(), end, value, options);
  return result.ec == std::errc() && result.ptr == end;
}

absl::StatusOr<double> NumberParser::Parse(std::string_view cell, int64_t line) {
  const char mark = cell.find(',') != kNone ? ',' : '.';
  const std::optional<double> value = ParseWithMark(cell, mark);
  if (!value) {
    if (const std::optional<double> meaning = ParseWord(cell)) return *meaning;
    if (GroupsThousands(cell)) {
      return Refusal("%s has thousands separators; write it without", Quoted(cell));
    }
    return Refusal("%s is not a number; write it as in 0.25 or 1e-3, or leave the cell empty to mark the row invalid",
                   Quoted(cell));
  }
  if (cell.find(mark) == kNone) return *value;
  if (mark_ == 0) {
    mark_ = mark;
    first_marked_cell_ = cell;
    first_marked_line_ = absl::StrFormat("%s %d", unit_, line);
    ambiguous_ = mark != usual_mark_;
  }
  if (mark != mark_) {
    return Refusal("%s has a \"%c\" where %s has a \"%c\" (%s); use one decimal mark and no thousands separators",
                   Quoted(cell), mark, first_marked_line_, mark_, Quoted(first_marked_cell_));
  }
  ambiguous_ = ambiguous_ && MayGroupThousands(cell, mark);
  return *value;
}

absl::Status NumberParser::CheckUnambiguous() const {
  if (!ambiguous_) return absl::OkStatus();
  return Refusal(
      "%s: the \"%c\" in %s may mark decimals or thousands; mark decimals with \"%c\" and leave thousands unmarked",
      first_marked_line_, mark_, Quoted(first_marked_cell_), usual_mark_);
}

absl::StatusOr<uint64_t> ParseKey(std::string_view cell) {
  if (const std::optional<uint64_t> integer = ParseInteger(cell)) return *integer;
  // pandas writes a column of integers as floats once it has a gap.
  const size_t mark = cell.find_first_of(".,");
  if (mark != kNone && cell.substr(mark + 1) == "0") {
    if (const std::optional<uint64_t> integer = ParseInteger(cell.substr(0, mark))) {
      const uint64_t magnitude = cell.starts_with('-') ? 0 - *integer : *integer;
      if (magnitude >= uint64_t{1} << std::numeric_limits<double>::digits) return RoundedKey(cell);
      return *integer;
    }
  }
  // Without a mark or a sign, 12e345 is more likely hexadecimal.
  const bool scientific = cell.find_first_of("eE") != kNone && cell.find_first_of(".,+") != kNone;
  if (!scientific || !IsNumber(cell)) return HashText(cell);
  // NumPy's savetxt writes every number with more digits than a float64 has.
  const double value = FiniteNumber(cell).value_or(0.5);
  const bool exact = cell.find_first_of("eE") > 18 && std::abs(value) < 0x1p53 && value == std::trunc(value);
  return exact ? absl::StatusOr<uint64_t>(static_cast<int64_t>(value)) : RoundedKey(cell);
}

bool IsTextKey(std::string_view cell, uint64_t key) { return key == HashText(cell); }

std::string SegmentName(std::string_view cell) {
  std::string name(cell.empty() ? "(empty)" : cell);
  if (name.size() <= kMostSegmentNameBytes) return name;
  size_t end = kMostSegmentNameBytes;
  while ((name[end] & 0xC0) == 0x80) --end;
  return name.substr(0, end) + "...";
}

}  // namespace recmeter::client
