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

absl::Status RunIsGone(const std::string& name, const std::string& id) {
  return absl::NotFoundError(absl::StrCat("run ", Quote(name), " with id ", Quote(id), " is gone"));
}

}  // namespace recmeter::server
