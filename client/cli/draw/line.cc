#include "client/cli/draw/line.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "client/core/trainer/text.h"

namespace recmeter::client {
namespace {

int Width(std::string_view printable) { return static_cast<int>(DisplayWidth(printable)); }

std::vector<std::string_view> Characters(std::string_view printable) {
  std::vector<std::string_view> characters;
  while (!printable.empty()) {
    characters.push_back(printable.substr(0, std::max(1, std::countl_one(static_cast<uint8_t>(printable[0])))));
    printable.remove_prefix(characters.back().size());
  }
  return characters;
}

// The bytes of the leading characters that fit in `width` cells.
template <typename Iterator>
size_t BytesWithin(Iterator character, Iterator end, int width) {
  size_t bytes = 0;
  for (; character != end && (width -= Width(*character)) >= 0; ++character) bytes += character->size();
  return bytes;
}

std::string_view AsciiFor(std::string_view character) {
  constexpr std::pair<std::string_view, std::string_view> kSymbols[] = {
      {"─", "-"}, {"│", "|"}, {"┤", "+"}, {"└", "+"}, {"┬", "+"}, {"▸", ">"}, {"…", "~"},
      {"·", "|"}, {"●", "*"}, {"↑", "^"}, {"↓", "v"}, {"←", "<"}, {"→", ">"}};
  for (const auto& [symbol, ascii] : kSymbols) {
    if (character == symbol) return ascii;
  }
  const bool braille = character.size() == 3 && character[0] == '\xE2' && (character[1] & 0xFC) == 0xA0;
  if (!braille) return character;
  // A dotted line has one dot in a cell, and a solid one more.
  return std::popcount((character[1] & 0x03U) << 6 | (character[2] & 0x3FU)) > 1 ? "*" : ".";
}

// The terminal's own palette, which its user has made readable on their background.
const char* Code(Style style) {
  constexpr const char* kCodes[] = {"0", "2", "1", "36", "35", "32", "33", "1;31"};
  return kCodes[static_cast<int>(style)];
}

}  // namespace

Appearance Appearance::OfOutput() {
  std::string locale;
  for (const char* name : {"LC_ALL", "LC_CTYPE", "LANG"}) {
    if (locale.empty()) locale = absl::AsciiStrToLower(Variable(name));
  }
  return {.color = isatty(STDOUT_FILENO) == 1 && Variable("NO_COLOR").empty() && Variable("TERM") != "dumb",
          // Containers often set no locale, and the terminals attached to them speak UTF-8.
          .unicode = locale.empty() || absl::StrContains(locale, "utf")};
}

Size OutputSize() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_col == 0 || size.ws_row == 0) return {};
  return {.width = size.ws_col, .height = size.ws_row};
}

Line& Line::Add(std::string_view text, Style style) {
  if (text.empty()) return *this;
  const std::string printable = Printable(text);
  width_ += Width(printable);
  if (spans_.empty() || spans_.back().style != style) spans_.push_back({"", style});
  spans_.back().text += printable;
  return *this;
}

Line& Line::Add(const Line& other) {
  spans_.insert(spans_.end(), other.spans_.begin(), other.spans_.end());
  width_ += other.width_;
  return *this;
}

Line Line::Fitted(int width) const {
  if (width_ <= width) return Line(*this).Add(Repeated(" ", width - width_));
  Line cut;
  if (width <= 0) return cut;
  for (const Span& span : spans_) {
    const std::vector<std::string_view> characters = Characters(span.text);
    const size_t bytes = BytesWithin(characters.begin(), characters.end(), width - 1 - cut.width_);
    cut.Add(span.text.substr(0, bytes), span.style);
    if (bytes < span.text.size()) break;
  }
  cut.Add("…", Style::kDim);
  return cut.Add(Repeated(" ", width - cut.width_));
}

std::string Line::Render(const Appearance& appearance) const {
  std::string rendered;
  for (const Span& span : spans_) {
    const bool styled = appearance.color && span.style != Style::kPlain;
    if (styled) absl::StrAppend(&rendered, "\x1b[", Code(span.style), "m");
    if (appearance.unicode) {
      rendered += span.text;
    } else {
      for (const std::string_view character : Characters(span.text)) rendered += AsciiFor(character);
    }
    if (styled) rendered += "\x1b[0m";
  }
  absl::StripTrailingAsciiWhitespace(&rendered);
  return rendered;
}

Line Spread(const Line& left, const Line& right, int width, std::string_view fill) {
  const int room = width - right.width();
  if (room <= 0) return left.Fitted(width);
  if (left.width() >= room) return left.Fitted(room - 1).Add(" ").Add(right);
  return Line(left).Add(Repeated(fill, room - left.width()), fill == " " ? Style::kPlain : Style::kDim).Add(right);
}

std::string Abbreviated(std::string_view name, int width) {
  std::string printable = Printable(name);
  if (Width(printable) <= width) return printable;
  if (width <= 0) return "";
  const std::vector<std::string_view> characters = Characters(printable);
  const size_t head = BytesWithin(characters.begin(), characters.end(), width / 2);
  const size_t tail = BytesWithin(characters.rbegin(), characters.rend(), (width - 1) / 2);
  return absl::StrCat(printable.substr(0, head), "…", printable.substr(printable.size() - tail));
}

Lines Wrapped(std::string_view text, Style style, int width) {
  Lines lines(1);
  const std::vector<std::string> words = absl::StrSplit(Printable(text), ' ');
  for (const std::string& word : words) {
    if (lines.back().width() > 0 && lines.back().width() + 1 + Width(word) > width) lines.emplace_back();
    lines.back().Add(lines.back().width() > 0 ? " " + word : word, style);
  }
  return lines;
}

std::string Repeated(std::string_view text, int times) {
  std::string repeated;
  for (int time = 0; time < times; ++time) repeated += text;
  return repeated;
}

}  // namespace recmeter::client
