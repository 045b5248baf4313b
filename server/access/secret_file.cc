#include "server/access/secret_file.h"

#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "server/base/names.h"

namespace recmeter::server {

absl::StatusOr<SecretFile> SecretFile::Read(const std::string& flag, const std::string& path) {
  constexpr size_t kMostBytes = size_t{4} << 20;
  SecretFile secret{.label = flag + " " + Quote(path), .text = std::string(kMostBytes + 1, '\0')};
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  if (file) secret.text.resize(std::fread(secret.text.data(), 1, secret.text.size(), file.get()));
  if (!file || std::ferror(file.get()) != 0) return secret.Error(std::generic_category().message(errno));
  if (secret.text.size() > kMostBytes) return secret.Error("it is larger than 4 MiB");
  return secret;
}

absl::Status SecretFile::Error(const std::string& cause) const {
  return absl::InvalidArgumentError("cannot use " + label + ": " + cause);
}

}  // namespace recmeter::server
