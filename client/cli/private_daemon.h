#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace recmeter::client {

// The recmeterd beside this program, or else the one on the PATH.
std::filesystem::path FindDaemon();

// A recmeterd for this process alone. It stops with this object, or with the process however that ends. Its warnings
// and errors go to our standard error.
class PrivateDaemon {
 public:
  // Returns once the daemon listens. Unless `listen` names an address, that is on a Unix socket without a file, whose
  // address holds in this process only.
  static absl::StatusOr<std::unique_ptr<PrivateDaemon>> Start(const std::filesystem::path& program,
                                                              const std::vector<std::string>& flags,
                                                              const std::string& listen = "");

  PrivateDaemon(const PrivateDaemon&) = delete;
  PrivateDaemon& operator=(const PrivateDaemon&) = delete;
  ~PrivateDaemon();

  const std::string& address() const { return address_; }

 private:
  PrivateDaemon() = default;

  absl::Status Spawn(std::vector<std::string> arguments, const std::filesystem::path& folder);
  absl::Status WaitForAddress();
  absl::Status TakeSocketFile(const std::filesystem::path& path);

  pid_t pid_ = -1;
  int socket_ = -1;  // The other end is the daemon's standard input and output.
  int socket_file_ = -1;
  std::string address_;
};

}  // namespace recmeter::client
