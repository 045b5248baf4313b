#include "client/core/trainer/text.h"

#include <clocale>
#include <cstdlib>
#include <cwchar>
#include <locale>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace recmeter::client {
namespace {

// Removes the first character of `text`. If that is not UTF-8, removes one byte and returns nothing.
std::optional<char32_t> TakeCharacter(std::string_view& text) {
  static const auto& kUtf8 = std::use_facet<std::codecvt<char32_t, char, std::mbstate_t>>(std::locale::classic());
  std::mbstate_t state{};
  char32_t code = 0;
  char32_t* code_end = nullptr;
  const char* text_end = nullptr;
  kUtf8.in(state, text.data(), text.data() + text.size(), text_end, &code, &code + 1, code_end);
  const bool valid = code_end != &code && (code < 0xD800 || code > 0xDFFF);  // Older libraries let surrogates through.
  text.remove_prefix(valid ? text_end - text.data() : 1);
  return valid ? std::optional(code) : std::nullopt;
}

bool SteersTerminal(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string Variable(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool IsUtf8(std::string_view text) {
  while (!text.empty()) {
    if (!TakeCharacter(text)) return false;
  }
  return true;
}

absl::Status CheckUtf8(std::string_view what, std::string_view text) {
  if (IsUtf8(text)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat("the %s %s is not UTF-8 text", what, Quoted(text)));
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
