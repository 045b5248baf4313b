#include "server/base/names.h"

#include "absl/strings/str_cat.h"

namespace recmeter::server {

absl::Status CheckName(const std::string& what, std::string_view name, const Limits& limits) {
  if (name.empty()) return absl::InvalidArgumentError(what + " is empty");
  if (std::ssize(name) > limits.name_bytes) {
    return LimitError(absl::StrCat(what, " has ", name.size(), " bytes"), "name_bytes", limits.name_bytes);
  }
  return absl::OkStatus();
}

size_t CharacterBytes(std::string_view text) {
  const auto byte = [&](size_t i) { return i < text.size() ? static_cast<unsigned char>(text[i]) : 0; };
  const int lead = byte(0);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  // The second byte rules out overlong forms, surrogates and all beyond U+10FFFF.
  const int least = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const int most = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  if (byte(1) < least || byte(1) > most) return 0;
  const size_t bytes = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  for (size_t i = 2; i < bytes; ++i) {
    if ((byte(i) & 0xC0) != 0x80) return 0;
  }
  return bytes;
}

bool IsUtf8(std::string_view text) {
  for (size_t bytes = 0; !text.empty(); text.remove_prefix(bytes)) {
    bytes = CharacterBytes(text);
    if (bytes == 0) return false;
  }
  return true;
}

absl::Status RunIsGone(const std::string& name, const std::string& id) {
  return absl::NotFoundError(absl::StrCat("run ", Quote(name), " with id ", Quote(id), " is gone"));
}

}  // namespace recmeter::server
