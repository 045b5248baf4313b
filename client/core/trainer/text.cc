#include "client/core/trainer/text.h"

#include <bit>
#include <clocale>
#include <cwchar>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace recmeter::client {
namespace {

// Removes the first character of `text`. If that is not UTF-8, removes one byte and returns nothing.
std::optional<char32_t> TakeCharacter(std::string_view& text) {
  const std::string_view start = text;
  text.remove_prefix(1);
  const auto lead = static_cast<uint8_t>(start[0]);
  const size_t bytes = std::countl_one(lead);
  if (bytes == 0) return lead;
  if (bytes == 1 || bytes > 4 || bytes > start.size()) return std::nullopt;
  char32_t code = lead & (0x7F >> bytes);
  for (const char next : start.substr(1, bytes - 1)) {
    if ((next & 0xC0) != 0x80) return std::nullopt;
    code = code << 6 | (next & 0x3F);
  }
  constexpr char32_t kLeast[] = {0, 0, 0x80, 0x800, 0x10000};
  if (code < kLeast[bytes] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) return std::nullopt;
  text.remove_prefix(bytes - 1);
  return code;
}

bool SteersTerminal(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

absl::Status CheckUtf8(std::string_view what, std::string_view text) {
  for (std::string_view rest = text; !rest.empty();) {
    if (!TakeCharacter(rest)) {
      return absl::InvalidArgumentError(absl::StrFormat("the %s %s is not UTF-8 text", what, Quoted(text)));
    }
  }
  return absl::OkStatus();
}

std::string Printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const char* start = text.data();
    const std::optional<char32_t> code = TakeCharacter(text);
    const std::string_view bytes(start, text.data());
    if (code && !SteersTerminal(*code)) {
      result += bytes;
    } else {
      for (const char byte : bytes) absl::StrAppendFormat(&result, "\\x%02x", static_cast<uint8_t>(byte));
    }
  }
  return result;
}

std::string Quoted(std::string_view text) {
  constexpr size_t kMostBytes = 200;
  return absl::StrCat("\"", Printable(text.substr(0, kMostBytes)), text.size() > kMostBytes ? "...\"" : "\"");
}

size_t DisplayWidth(std::string_view text) {
  static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t previous = uselocale(kUtf8);
  size_t width = 0;
  while (!text.empty()) {
    const int cells = wcwidth(static_cast<wchar_t>(TakeCharacter(text).value_or('?')));
    width += cells < 0 ? 1 : cells;
  }
  uselocale(previous);
  return width;
}

std::string WithCommas(int64_t number) {
  std::string text = std::to_string(number);
  const size_t first_digit = number < 0 ? 1 : 0;
  for (size_t end = text.size(); end > first_digit + 3; end -= 3) text.insert(end - 3, 1, ',');
  return text;
}

std::string Counted(int64_t number, std::string_view noun) {
  return absl::StrFormat("%s %s%s", WithCommas(number), noun, number == 1 ? "" : "s");
}

}  // namespace recmeter::client
